//! A heap that grows and shrinks: a global allocator over a reserved range, whose pages are
//! committed and released by a [`Policy`].
//!
//! The policies are those of Dhanraj and others, "Adaptive and Efficient Dynamic Memory Management
//! for Hardware Enclaves". An enclave that `cargo fastsgx` builds chooses one in its manifest, and
//! needs this crate only for [`stats`]. Any other program makes a [`Heap`] itself:
//!
//! ```
//! use fastsgx_heap::{Commit, Heap, Mmap, Policy};
//!
//! const POLICY: Policy = Policy::new(Commit::OnAllocation).batch(true).lazy_free_bytes(4 << 20);
//!
//! #[global_allocator]
//! static HEAP: Heap<Mmap> = Heap::new(Mmap::new(), 1 << 30, POLICY);
//!
//! fn main() {
//!     let peak = std::hint::black_box(vec![1u8; 32 << 20]);
//!     assert!(HEAP.stats().committed_bytes > 32 << 20);
//!     drop(peak);
//!     assert!(HEAP.stats().committed_bytes < 6 << 20);
//! }
//! ```
//!
//! | Source of pages | Feature | For |
//! |---|---|---|
//! | `Mmap` | `std` | A Linux process |
//! | `Sgx2` | `sgx2` | An enclave on SGX2. **Not yet run on hardware.** |

#![no_std]
#![allow(unsafe_code)]

#[cfg(all(feature = "sgx2", target_arch = "x86_64"))]
extern crate alloc;

mod arenas;
mod bits;
mod error;
mod fixed;
mod generated;
mod heap;
#[cfg(feature = "std")]
mod mmap;
mod pages;
mod policy;
mod pool;
mod range;
mod runs;
#[cfg(all(feature = "sgx2", target_arch = "x86_64"))]
mod sgx2;
mod stats;

pub use error::Error;
pub use generated::stats;
pub use heap::Heap;
#[cfg(feature = "std")]
pub use mmap::Mmap;
use pages::{Faults, Pages, Touch, PAGE};
pub use policy::{Commit, Policy};
#[cfg(all(feature = "sgx2", target_arch = "x86_64"))]
pub use sgx2::Sgx2;
pub use stats::Stats;

/// What generated enclave crates and our own tests use. None of it is stable: no source of pages but
/// `Mmap` has run where it is meant to, so the `Pages` trait is not yet promised.
#[doc(hidden)]
pub mod __private {
    pub use crate::fixed::Fixed;
    #[cfg(feature = "testing")]
    pub use crate::pages::{Faults, Pages, PAGE};
}
