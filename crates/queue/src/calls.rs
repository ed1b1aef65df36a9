//! What actors need beyond channels: mailboxes, reply cells, and getting a worker to run a call.

pub(crate) mod cell;
mod deadlock;
pub(crate) mod handshake;
pub(crate) mod lane;
pub(crate) mod mailbox;
pub(crate) mod mark;
pub(crate) mod offers;
pub(crate) mod post;
pub(crate) mod reply;
pub(crate) mod run_queue;
pub(crate) mod tasks;
pub(crate) mod tells;
pub(crate) mod worker;
