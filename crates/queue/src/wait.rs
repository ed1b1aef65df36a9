//! Waiting: a thread spins, then yields its CPU, and then sleeps until another thread wakes it.

pub(crate) mod backoff;
pub(crate) mod deadline;
pub(crate) mod event;
pub(crate) mod poll_delay;
