//! Workloads for `fastsgx-heap`, over real pages from `mmap`.
//!
//! A process has one global allocator and these compare several, so they call each heap directly.

#![allow(unsafe_code)]

mod store;
mod trees;

use std::alloc::{GlobalAlloc, Layout};
use std::time::{Duration, Instant};

use fastsgx_heap::{Commit, Heap, Mmap, Stats};

pub use fastsgx_heap::Policy;
pub use store::Store;
pub use trees::Trees;

/// The size of a workload's heap.
pub const HEAP: usize = 128 << 20;
/// What the refined policies pre-allocate: less than either workload keeps alive.
pub const PREALLOCATE: usize = 4 << 20;
/// What they hold by lazy free: an eighth of the heap.
pub const LAZY_FREE: usize = HEAP / 8;

/// Everything is committed at the start.
pub const STATIC: Policy = Policy::new(Commit::Static);
/// On allocation, with no refinement.
pub const NAIVE: Policy = Policy::new(Commit::OnAllocation);
/// On allocation, with its three refinements.
pub const TUNED: Policy =
    NAIVE.preallocate_bytes(PREALLOCATE).batch(true).lazy_free_bytes(LAZY_FREE);
/// On first touch, with no refinement.
pub const TOUCH: Policy = Policy::new(Commit::OnTouch);
/// On first touch, with its three refinements.
pub const TOUCH_TUNED: Policy =
    TOUCH.preallocate_bytes(PREALLOCATE).neighbours(8).lazy_free_bytes(LAZY_FREE);

/// Work on a heap of its own. It panics if the heap runs out, or if what it wrote has changed.
pub trait Workload: Sized + 'static {
    /// Builds what lives as long as the workload.
    fn new(policy: Policy) -> Self;
    /// One unit of work, which is the same under every policy.
    fn step(&mut self);
    /// Takes about 8 MiB more.
    fn grow(&mut self);
    /// Frees what the latest `grow` took.
    fn shrink(&mut self);
    /// Its heap's stats.
    fn stats(&self) -> Stats;
}

/// Steady work, a peak, and steady work again. It calls `sample` after each step.
pub fn with_a_peak<W: Workload>(policy: Policy, mut sample: impl FnMut(Stats)) -> Stats {
    let mut work = W::new(policy);
    let [steady, rise, fall]: [fn(&mut W); 3] = [|_| {}, W::grow, W::shrink];
    for (steps, change) in [(120, steady), (8, rise), (24, steady), (8, fall), (240, steady)] {
        for _ in 0..steps {
            change(&mut work);
            work.step();
            sample(work.stats());
        }
    }
    work.stats()
}

/// The time from nothing to a first allocation, written to, in a heap of 1 GiB.
pub fn start(policy: Policy) -> Duration {
    let clock = Instant::now();
    let heap = Heap::new(Mmap::new(), 1 << 30, policy);
    // SAFETY: the block is a word, and goes with its heap.
    unsafe { allocate(&heap, Layout::new::<u64>()).cast::<u64>().write_volatile(1) };
    clock.elapsed()
}

#[inline]
fn allocate(heap: &Heap<Mmap>, layout: Layout) -> *mut u8 {
    assert_ne!(layout.size(), 0);
    // SAFETY: the size is not 0.
    let block = unsafe { heap.alloc(layout) };
    assert!(!block.is_null(), "the heap ran out");
    block
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_tuning_pays<W: Workload>() {
        let mut max = 0;
        let tuned = with_a_peak::<W>(TUNED, |now| max = max.max(now.committed_bytes));
        assert!(tuned.committed_bytes < max / 2, "{} after {max}", tuned.committed_bytes);
        let naive = with_a_peak::<W>(NAIVE, drop);
        let operations = |stats: Stats| stats.commits + stats.releases;
        assert!(10 * operations(tuned) <= operations(naive), "{tuned:?}\n{naive:?}");
    }

    #[test]
    fn tuned_makes_a_tenth_of_the_page_operations_on_trees_and_shrinks_after_a_peak() {
        assert_tuning_pays::<Trees>();
    }

    #[test]
    fn tuned_makes_a_tenth_of_the_page_operations_on_a_store_and_shrinks_after_a_peak() {
        assert_tuning_pays::<Store>();
    }
}
