//! What a runtime keeps track of: its enclaves, their workers, and how each ends.
//!
//! This knows a back end only as an [`Instance`](crate::instance::Instance).

pub(crate) mod callers;
mod commands;
pub(crate) mod helper;
pub(crate) mod inner;
pub(crate) mod loaded;
pub(crate) mod logs;
#[allow(unsafe_code)]
pub(crate) mod process;
pub(crate) mod shutdown;
pub(crate) mod sleepers;
pub(crate) mod threads;
