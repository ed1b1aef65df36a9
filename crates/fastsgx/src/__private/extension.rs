//! What every extension may need: the heap's checks, and random bytes.

pub use crate::runtime::cpu::random;

/// Allocating without a panic when the heap is full.
pub mod heap {
    pub use crate::heap::{boxed, check_room, filled, has_room, pinned};
}
