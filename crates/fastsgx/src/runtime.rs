//! One side, which is an enclave or the host, and the threads that work for it.

pub(crate) mod actor;
mod admission;
pub mod cpu;
pub(crate) mod deadlock;
pub(crate) mod executor;
pub(crate) mod init;
pub(crate) mod io;
mod locals;
pub(crate) mod logging;
pub(crate) mod program;
pub(crate) mod registry;
pub(crate) mod reply;
mod scheduler;
pub(crate) mod side;
pub(crate) mod thread;
pub(crate) mod worker;
