//! Running out of addresses or of pages, and a host that will not take pages back.

use std::sync::atomic::Ordering::Relaxed;

use fastsgx_heap::__private::PAGE;

use crate::rig::{started, Block, Host, MIB, ON_ALLOCATION, ON_TOUCH};

#[test]
fn held_pages_are_given_back_to_pay_for_a_commit() {
    for policy in [ON_ALLOCATION, ON_ALLOCATION.batch(true), ON_TOUCH, ON_TOUCH.neighbours(64)] {
        let host = Host::default();
        let heap = host.heap(16 * MIB, policy.lazy_free_bytes(8 * MIB), 3 * MIB);
        let [gap, wall] = [MIB, 16 * PAGE].map(|size| Block::new(&heap, size).unwrap());
        gap.fill(1);
        wall.fill(2);
        drop(gap);
        assert_eq!(heap.stats().held_bytes, MIB);

        let block = Block::new(&heap, 5 * MIB / 2).unwrap();
        block.fill(3);
        assert_eq!((heap.stats().held_bytes, heap.stats().refusals), (0, 1));
        assert!(block.holds(3, usize::MAX) && wall.holds(2, usize::MAX));
    }
}

#[test]
fn running_out_fails_one_allocation_and_holds_nothing_back() {
    // The first is short of pages, and the second of addresses.
    for (bytes, ration) in [(16 * MIB, 3 * MIB), (3 * MIB, 16 * MIB)] {
        for policy in [ON_ALLOCATION, ON_ALLOCATION.batch(true)] {
            let host = Host::default();
            let heap = host.heap(bytes, policy.lazy_free_bytes(8 * MIB), ration);
            let mut kept = Block::new(&heap, MIB).unwrap();
            kept.fill(1);
            let before = host.resident();
            drop(Block::new(&heap, MIB));

            assert!(Block::new(&heap, 2 * MIB).is_none() && !kept.resize(3 * MIB));
            assert!(Block::new(&heap, isize::MAX as usize - 7).is_none());
            assert!(Block::with(&heap, 1, 1 << 62, false).is_none());
            assert_eq!((heap.stats().held_bytes, host.resident()), (0, before));
            assert!(kept.holds(1, MIB) && Block::new(&heap, MIB).is_some());
        }
    }
}

#[test]
fn small_blocks_fill_the_smallest_heap_and_leave_it_whole() {
    let heap = started(256 << 10, ON_ALLOCATION);
    let room = (256 << 10) - heap.stats().committed_bytes;
    let blocks = Vec::from_iter(std::iter::from_fn(|| Block::new(&heap, 56)));
    assert!(blocks.len() * 64 > room * 98 / 100, "{}", blocks.len());
    drop(blocks);
    assert!(Block::new(&heap, room).is_some());
}

#[test]
fn a_large_block_grows_over_the_empty_arena_when_nothing_else_is_left() {
    let heap = started(MIB, ON_ALLOCATION);
    let room = MIB - heap.stats().committed_bytes;
    let mut block = Block::new(&heap, MIB / 2).unwrap();
    drop(Block::new(&heap, 2 * PAGE).unwrap());
    assert!(block.resize(room));
}

#[test]
fn pages_that_the_host_would_not_take_never_pass_for_zeros() {
    for policy in [ON_ALLOCATION, ON_TOUCH] {
        let host = Host::default();
        let heap = host.heap(MIB, policy, MIB);
        host.keeps_pages.store(true, Relaxed);
        Block::new(&heap, 64 * PAGE).unwrap().fill(9);
        assert_eq!(heap.stats().refusals, 1);
        assert!(Block::with(&heap, 64 * PAGE, 8, true).unwrap().holds(0, usize::MAX));
    }
}

#[test]
fn a_fault_whose_neighbours_are_refused_loses_no_page_and_leaks_no_bytes() {
    let host = Host::default();
    let heap = host.heap(MIB, ON_TOUCH.neighbours(16), MIB);
    let block = Block::new(&heap, 16 * PAGE).unwrap();
    host.ration.store(4 * PAGE, Relaxed);
    block.touch(0);
    // Another thread could have written to these while the fault was being served.
    assert_eq!(crate::rig::resident(block.start as usize, 16 * PAGE), 4 * PAGE);
    block.touch(3);
    drop(block);
    host.ration.store(MIB, Relaxed);
    assert!(Block::with(&heap, 16 * PAGE, 8, true).unwrap().holds(0, usize::MAX));
}
