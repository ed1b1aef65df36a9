//! What every extension may need: reservations of the heap, and random bytes.

pub use crate::runtime::cpu::random;

/// Allocating without a panic when the heap is full.
pub mod heap {
    pub use crate::heap::{boxed, filled, has_room, pinned, reserve, reserve_to_keep};
}
