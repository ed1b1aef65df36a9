//! Reading the bulk parts of a message in turn.

use core::cell::Cell;

use super::{Store, PADDING};
use crate::error::UNDECODABLE;
use crate::Result;

pub(super) struct Bulk<'a> {
    pub(super) store: &'a Store,
    /// How many bytes have been taken.
    taken: Cell<usize>,
    len: usize,
}

impl<'a> Bulk<'a> {
    /// The first `len` bytes of `store`.
    #[inline(always)]
    pub(super) fn new(store: &'a Store, len: usize) -> Self {
        Self { store, taken: Cell::new(0), len }
    }

    /// Whether the message has any.
    #[inline(always)]
    pub(super) fn exists(&self) -> bool {
        self.len != 0
    }

    #[inline(always)]
    pub(super) fn taken(&self) -> usize {
        self.taken.get()
    }

    #[inline(always)]
    pub(super) fn is_used_up(&self) -> bool {
        self.taken() == self.len
    }

    /// Takes the next part, if it has `len` bytes, and returns where it starts in the store.
    pub(super) fn take(&self, len: usize) -> Result<usize> {
        let start = self.taken().next_multiple_of(PADDING);
        self.taken.set(start.checked_add(len).filter(|&end| end <= self.len).ok_or(UNDECODABLE)?);
        Ok(start)
    }
}
