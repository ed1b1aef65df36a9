//! What only the host does with the region.

mod io;
pub(crate) mod monitor;
mod reclaim;
mod teardown;
pub(crate) mod threads;
pub(crate) mod wait_lists;
