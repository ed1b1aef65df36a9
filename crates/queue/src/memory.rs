//! Allocating and freeing the region's blocks.

pub(crate) mod budget;
pub(crate) mod cache;
pub(crate) mod held;
pub(crate) mod pool;
pub(crate) mod stack;
pub mod window;
