//! Random allocations under every policy, each of which must keep its own bytes.

use std::alloc::GlobalAlloc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use fastsgx_heap::{Commit, Policy};

use crate::rig::{started, Block, Host, MIB, ON_ALLOCATION, ON_TOUCH};

const LAZY: usize = MIB / 4;
const POLICIES: [Policy; 6] = [
    Policy::new(Commit::Static),
    ON_ALLOCATION,
    ON_ALLOCATION.batch(true).lazy_free_bytes(LAZY),
    ON_ALLOCATION.preallocate_bytes(MIB).lazy_free_bytes(LAZY),
    ON_TOUCH,
    ON_TOUCH.neighbours(8).preallocate_bytes(MIB / 2).lazy_free_bytes(LAZY),
];

/// Calls `between` after each step, and frees everything. Returns how many requests failed.
fn churn(heap: &(dyn GlobalAlloc + Sync), seed: u64, mut between: impl FnMut()) -> usize {
    let (mut random, mut failures) = (Rng::with_seed(seed), 0);
    let mut slots = Vec::from_iter((0..100).map(|_| None::<(Block, u8)>));
    for _ in 0..2000 {
        let (most, byte) = (1 << random.u32(..20), random.u8(1..));
        let (size, slot) = (random.usize(1..=most), &mut slots[random.usize(..100)]);
        let block = match slot.take() {
            Some((mut block, old)) => {
                let len = block.layout.size();
                assert!(block.holds(old, len), "seed {seed}");
                random.bool().then(|| {
                    failures += usize::from(!block.resize(size));
                    assert!(block.holds(old, len), "seed {seed}");
                    block
                })
            }
            None => {
                let align = if random.bool() { 8 } else { 1 << random.u32(..17) };
                let zeroed = random.bool();
                let block = Block::with(heap, size, align, zeroed);
                failures += usize::from(block.is_none());
                assert!(!zeroed || block.iter().all(|block| block.holds(0, size)), "seed {seed}");
                block
            }
        };
        block.iter().for_each(|block| block.fill(byte));
        *slot = block.map(|block| (block, byte));
        between();
    }
    failures
}

#[test]
fn the_counters_match_the_kernel_at_every_step_of_a_heap_that_often_runs_out() {
    for (policy, seed) in POLICIES.into_iter().zip(1..) {
        let host = Host::default();
        let heap = host.heap(2 * MIB, policy, 2 * MIB);
        heap.start().unwrap();
        let start = heap.stats().committed_bytes;
        let failures = churn(&heap, seed, || {
            assert_eq!(heap.stats().committed_bytes, host.resident(), "{policy:?}");
            assert!(heap.stats().held_bytes <= LAZY);
        });
        assert!((1..500).contains(&failures), "{failures}");
        // Running out gives back all that is held.
        assert!(Block::new(&heap, 2 * MIB).is_none());
        assert_eq!(heap.stats().committed_bytes, start, "{policy:?}");
    }
}

#[test]
fn a_host_that_refuses_at_random_corrupts_nothing() {
    for (policy, seed) in POLICIES[1..4].iter().zip(10..) {
        let (host, mut random) = (Host::default(), Rng::with_seed(seed));
        let heap = host.heap(16 * MIB, *policy, 16 * MIB);
        let failures = churn(&heap, seed, || {
            host.ration.store(random.usize(..MIB / 4), Relaxed);
            host.keeps_pages.store(random.u8(..8) == 0, Relaxed);
        });
        assert!(failures > 0 && heap.stats().refusals > 0);
    }
}

#[test]
fn threads_share_a_heap() {
    for policy in [POLICIES[2], POLICIES[5]] {
        let heap = &started(64 * MIB, policy);
        let start = heap.stats().committed_bytes;
        thread::scope(|scope| {
            for seed in 20..23 {
                scope.spawn(move || assert_eq!(churn(heap, seed, || {}), 0));
            }
        });
        assert!(Block::new(heap, 64 * MIB).is_none());
        assert_eq!(heap.stats().committed_bytes, start);
    }
}
