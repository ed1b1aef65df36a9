//! Running the user's futures: handlers, constructors and spawned tasks.
//!
//! A `runner` polls one future, with a `handler` context that says whose call it is. One that suspends waits
//! in `tasks` until its `waker` makes it ready. `spawn` and `timer` are what the user's code calls.

pub(crate) mod block;
pub(crate) mod handler;
mod handoff;
pub(crate) mod runner;
pub(crate) mod spawn;
pub(crate) mod tasks;
pub(crate) mod timer;
pub(crate) mod waker;
