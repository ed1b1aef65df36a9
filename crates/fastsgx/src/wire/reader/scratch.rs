//! A buffer that a thread keeps, so that decoding a long head allocates only the first time.

use alloc::vec::Vec;
use core::cell::Cell;

/// A larger buffer is freed after use.
const MAX_KEPT: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct Scratch(Cell<Vec<u8>>);

/// The buffer while it is in use. It starts empty, and goes back when this is dropped.
pub(super) struct ScratchGuard<'a> {
    pub(super) bytes: Vec<u8>,
    home: &'a Scratch,
}

impl Scratch {
    pub(super) fn take(&self) -> ScratchGuard<'_> {
        ScratchGuard { bytes: self.0.take(), home: self }
    }
}

impl Drop for ScratchGuard<'_> {
    fn drop(&mut self) {
        if self.bytes.capacity() <= MAX_KEPT {
            self.bytes.clear();
            self.home.0.set(core::mem::take(&mut self.bytes));
        }
    }
}
