//! The heap, over real pages. These tests also run on one: it is their global allocator.

#![allow(unsafe_code)]

mod faults;
mod model;
mod policies;
mod refusals;
mod rig;
#[cfg(target_arch = "x86_64")]
mod sgx2;

use fastsgx_heap::{Commit, Heap, Mmap, Policy};

const POLICY: Policy = Policy::new(Commit::OnAllocation).batch(true).lazy_free_bytes(1 << 20);

#[global_allocator]
static HEAP: Heap<Mmap> = Heap::new(Mmap::new(), 1 << 30, POLICY);

#[test]
fn a_collection_that_cannot_grow_gets_an_error_and_keeps_its_contents() {
    let mut words = Vec::from_iter(0..100_000u64);
    assert!(HEAP.stats().committed_bytes > 800_000);
    assert!(words.try_reserve(1 << 27).is_err());
    assert!(words.into_iter().eq(0..100_000));
}
