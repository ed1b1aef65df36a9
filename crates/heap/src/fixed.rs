//! Pages for a heap that never grows or shrinks.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::NonNull;

use crate::{Faults, Pages, PAGE};

/// The source for an enclave without SGX2: one block from another allocator, which is never released.
#[derive(Debug)]
pub struct Fixed<'a, A: GlobalAlloc> {
    /// Borrowed, since a source moves, and an allocator may hold its memory in itself.
    allocator: &'a A,
    block: Option<(NonNull<u8>, Layout)>,
}

// SAFETY: it owns its block, and only ever frees it through an allocator that threads can share.
unsafe impl<A: GlobalAlloc + Sync> Send for Fixed<'_, A> {}

impl<'a, A: GlobalAlloc> Fixed<'a, A> {
    /// Takes the range from `allocator`, which must not be the heap itself.
    pub const fn new(allocator: &'a A) -> Self {
        Self { allocator, block: None }
    }
}

// SAFETY: the block is aligned to a page, and usable until `drop`.
unsafe impl<A: GlobalAlloc + Sync> Pages for Fixed<'_, A> {
    const DYNAMIC: bool = false;

    fn reserve(&mut self, len: usize) -> Option<NonNull<u8>> {
        let layout = Layout::from_size_align(len, PAGE).ok().filter(|_| len != 0)?;
        // SAFETY: the size is not 0.
        let start = NonNull::new(unsafe { self.allocator.alloc(layout) })?;
        self.block = Some((start, layout));
        Some(start)
    }

    unsafe fn commit(&mut self, _: NonNull<u8>, _: usize) -> bool {
        true
    }

    unsafe fn release(&mut self, _: NonNull<u8>, _: usize) -> bool {
        false
    }

    fn watch(&mut self, _: Faults) -> bool {
        false
    }
}

impl<A: GlobalAlloc> Drop for Fixed<'_, A> {
    fn drop(&mut self) {
        if let Some((start, layout)) = self.block {
            // SAFETY: `reserve` got it from this allocator, with this layout.
            unsafe { self.allocator.dealloc(start.as_ptr(), layout) }
        }
    }
}
