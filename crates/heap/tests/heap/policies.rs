//! What each policy commits and releases, by its stats and by the kernel's account.

use std::alloc::System;

use fastsgx_heap::__private::{Fixed, PAGE};
use fastsgx_heap::{Commit, Error, Heap, Mmap, Policy, Stats};

use crate::rig::{resident, started, Block, Host, MIB, ON_ALLOCATION, ON_TOUCH};

/// Commits, faults, releases, transitions and unbatched transitions, from `before` on.
fn since(before: Stats, heap: &Heap<Mmap>) -> [u64; 5] {
    let counts =
        |it: Stats| [it.commits, it.faults, it.releases, it.transitions, it.unbatched_transitions];
    let (old, new) = (counts(before), counts(heap.stats()));
    std::array::from_fn(|index| new[index] - old[index])
}

#[test]
fn each_policy_costs_what_the_paper_says_for_64_pages_used_and_freed() {
    for (policy, expected) in [
        (Policy::new(Commit::Static), [0; 5]),
        (ON_ALLOCATION, [64, 0, 1, 64 * 3 + 9, 64 * 3 + 9]),
        (ON_ALLOCATION.batch(true), [1, 0, 1, 4 + 9, 64 * 3 + 9]),
        (ON_ALLOCATION.preallocate_bytes(60 * PAGE), [4, 0, 1, 4 * 3 + 9, 4 * 3 + 9]),
        (ON_ALLOCATION.lazy_free_bytes(MIB), [64, 0, 0, 64 * 3, 64 * 3]),
        (ON_TOUCH, [64, 64, 1, 64 * 5 + 9, 64 * 5 + 9]),
        (ON_TOUCH.neighbours(8), [8, 8, 1, 8 * 7 + 9, 8 * (5 + 7 * 3) + 9]),
        (ON_TOUCH.neighbours(usize::MAX), [1, 1, 1, 7 + 9, 5 + 63 * 3 + 9]),
    ] {
        let heap = started(MIB, policy);
        let before = heap.stats();
        let block = Block::new(&heap, 64 * PAGE).unwrap();
        (0..64).for_each(|page| block.touch(page));
        drop(block);
        assert_eq!(since(before, &heap), expected, "{policy:?}");
    }
}

#[test]
fn a_small_block_that_comes_and_goes_at_the_edge_of_an_arena_changes_no_page() {
    let heap = started(MIB, ON_ALLOCATION);
    drop(Block::new(&heap, 2 * PAGE).unwrap());
    let before = heap.stats();
    (0..100).for_each(|_| drop(Block::new(&heap, 2 * PAGE).unwrap()));
    assert_eq!(since(before, &heap), [0; 5]);
}

#[test]
fn a_static_heap_is_resident_from_the_start_and_counts_nothing() {
    let host = Host::default();
    let heap = host.heap(MIB, Policy::new(Commit::Static), MIB);
    drop(Block::new(&heap, 1).unwrap());
    let stats = heap.stats();
    assert_eq!((host.resident(), stats.committed_bytes), (MIB, MIB));
    assert_eq!((stats.commits, stats.releases, stats.transitions), (0, 0, 0));
}

#[test]
fn without_sgx2_every_policy_is_static_and_says_so() {
    let heap = Heap::new(Fixed::new(&System), MIB, ON_TOUCH.lazy_free_bytes(PAGE));
    assert_eq!(heap.stats().commit, Commit::Static);
    Block::new(&heap, MIB / 2).unwrap().fill(7);
    assert!(Block::with(&heap, MIB / 2, 8, true).unwrap().holds(0, MIB));
    assert!(Block::new(&heap, MIB).is_none());
    assert_eq!((heap.stats().committed_bytes, heap.stats().releases), (MIB, 0));
}

#[test]
fn on_touch_commits_only_what_is_touched_even_of_a_zeroed_block() {
    let heap = started(1 << 30, ON_TOUCH.neighbours(4));
    let block = Block::with(&heap, 512 * MIB, 8, true).unwrap();
    let last = 512 * MIB / PAGE - 1;
    // Neighbours stop at a committed page, and at a free one.
    [100, 98, last].into_iter().for_each(|page| block.touch(page));
    assert_eq!(resident(block.start as usize, 513 * MIB), (4 + 2 + 1) * PAGE);
    assert_eq!(heap.stats().faults, 3);
}

#[test]
fn lazy_free_holds_up_to_its_threshold_and_is_used_before_a_lower_gap() {
    let heap = started(16 * MIB, ON_ALLOCATION.batch(true).lazy_free_bytes(MIB));
    let [low, _wall, high] = [(); 3].map(|()| Block::new(&heap, 2 * MIB).unwrap());
    drop(low);
    assert_eq!((heap.stats().held_bytes, heap.stats().pages_released), (MIB, 256));
    // This takes the held half, and leaves the released half as the lowest gap.
    let _first = Block::new(&heap, MIB).unwrap();
    let (place, before) = (high.start, heap.stats());
    drop(high);
    assert_eq!(Block::new(&heap, MIB).unwrap().start, place);
    assert_eq!(since(before, &heap), [0, 0, 1, 9, 9]);
}

#[test]
fn resident_memory_falls_after_a_peak_though_its_last_allocation_lives() {
    for policy in [ON_ALLOCATION.batch(true), ON_TOUCH.neighbours(16)] {
        let host = Host::default();
        let heap =
            host.heap(64 * MIB, policy.preallocate_bytes(MIB).lazy_free_bytes(MIB), 64 * MIB);
        let mut peak = Vec::from_iter((0..16_000).map(|_| Block::new(&heap, 1000).unwrap()));
        peak.iter().for_each(|block| block.fill(1));
        assert!(host.resident() > 15 * MIB);
        let _survivor = peak.pop();
        drop(peak);
        assert!((2 * MIB..2 * MIB + 384 * 1024).contains(&host.resident()), "{}", host.resident());
        assert_eq!(host.resident(), heap.stats().committed_bytes);
    }
}

#[test]
fn a_large_block_grows_and_shrinks_where_it_is() {
    let heap = started(16 * MIB, ON_ALLOCATION.batch(true));
    let mut block = Block::new(&heap, MIB).unwrap();
    let (place, before) = (block.start, heap.stats().committed_bytes);
    assert!(block.resize(15 * MIB) && block.start == place);
    assert!(!block.resize(16 * MIB));
    assert!(block.resize(MIB / 2) && block.start == place);
    assert_eq!(heap.stats().committed_bytes, before - MIB / 2);
}

#[test]
fn the_bookkeeping_is_under_a_two_thousandth_of_a_large_heap() {
    for bytes in [1 << 30, (1 << 30) + PAGE, 16 << 30] {
        let bookkeeping = started(bytes, ON_ALLOCATION).stats().committed_bytes;
        assert!(bookkeeping < bytes / 2000, "{bookkeeping} of {bytes}");
    }
}

#[test]
fn a_heap_that_cannot_start_says_why_and_fails_each_allocation() {
    let host = Host::default();
    for (bytes, error) in [(0, Error::Size), (255 << 10, Error::Size), (MIB, Error::Commit)] {
        let heap = host.heap(bytes, ON_ALLOCATION.preallocate_bytes(usize::MAX), MIB / 2);
        assert!(Block::new(&heap, 1).is_none() && Block::new(&heap, 64 << 10).is_none());
        assert_eq!(heap.start(), Err(error));
    }
    assert_eq!(Heap::new(Mmap::new(), usize::MAX, ON_TOUCH).start(), Err(Error::Size));
    let parent = started(MIB, ON_ALLOCATION);
    assert_eq!(Heap::new(Fixed::new(&parent), 2 * MIB, ON_TOUCH).start(), Err(Error::Reserve));
}
