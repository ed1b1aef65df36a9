//! The tests that can share a process.

mod bad_input;
mod batches;
mod buffers;
mod crowds;
mod filters;
mod hostile;
mod lifecycle;
mod messages;
mod reclaim;
mod routing;
mod shutdown;
mod stats;
mod waiting;
