//! Tasks and timers.

pub(crate) mod runner;
pub(crate) mod task;
pub(crate) mod timer;
