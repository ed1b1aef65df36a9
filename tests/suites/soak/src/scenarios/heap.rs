//! The elastic heap, over `mmap`: without SGX2, an enclave's own heap cannot change its size.

use std::alloc::{GlobalAlloc, Layout};
use std::slice;

use fastsgx_heap::{Commit, Heap, Mmap, Policy};

use super::Job;
use crate::counters::Work;
use crate::Result;

/// Enough for every thread's blocks, and so little that a leak exhausts it.
const SIZE: usize = 32 << 20;

/// One heap for each way to commit, which all threads share.
static HEAPS: [Heap<Mmap>; 2] = [
    Heap::new(
        Mmap::new(),
        SIZE,
        Policy::new(Commit::OnAllocation).batch(true).lazy_free_bytes(1 << 18),
    ),
    Heap::new(Mmap::new(), SIZE, Policy::new(Commit::OnTouch).neighbours(8)),
];

/// Allocates zeroed blocks, fills them, and frees them in another order.
pub fn churn(job: &mut Job) -> Result {
    let heap = &HEAPS[job.random.usize(..HEAPS.len())];
    let (before, mut blocks) = (heap.stats().releases, Vec::new());
    for _ in 0..16 {
        let mut bytes = job.bytes(17);
        bytes.push(1);
        let layout = Layout::from_size_align(bytes.len(), 1 << job.random.u32(..=12))?;
        // SAFETY: the size is not zero.
        let start = unsafe { heap.alloc_zeroed(layout) };
        assert!(
            !start.is_null() && start.addr() % layout.align() == 0,
            "{layout:?} is at {start:?}"
        );
        // SAFETY: the block has that many zeros, and is this thread's until it is freed.
        let block = unsafe { slice::from_raw_parts_mut(start, bytes.len()) };
        assert!(block.iter().all(|&byte| byte == 0), "a zeroed block was not");
        block.copy_from_slice(&bytes);
        blocks.push((block, layout, bytes));
    }
    job.random.shuffle(&mut blocks);
    for (block, layout, bytes) in blocks {
        assert!(*block == bytes, "a block was overwritten");
        // SAFETY: it came from this heap with this layout, and is not used again.
        unsafe { heap.dealloc(block.as_mut_ptr(), layout) };
        Work::Blocks.add(1);
    }
    Work::Releases.add((heap.stats().releases - before) as usize);
    Ok(())
}
