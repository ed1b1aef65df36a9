//! A run of pages with one owner.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::size_of;

use crate::geometry::pieces;
use crate::pager::{Page, Pager, Route};
use crate::{heap, Result};

/// A page table. Its pages lie anywhere in untrusted memory, and are freed when it is dropped.
pub(crate) struct Span {
    pager: Arc<Pager>,
    pages: Vec<Page>,
}

impl Span {
    pub(crate) fn new(pager: &Arc<Pager>) -> Self {
        Self { pager: Arc::clone(pager), pages: Vec::new() }
    }

    #[inline]
    pub(crate) fn pager(&self) -> &Pager {
        &self.pager
    }

    #[inline]
    pub(crate) fn pages(&self) -> &[Page] {
        &self.pages
    }

    /// Adds pages of zeros until there are `count`, or else adds none.
    pub(crate) fn grow_to(&mut self, count: usize) -> Result<()> {
        let old = self.pages.len();
        if count <= old {
            return Ok(());
        }
        self.pager().pool.check_capacity(count - old)?;
        self.resize_table(|pages| heap::reserve(pages, count - old))?;
        while self.pages.len() < count {
            match self.pager.allocate() {
                Ok(page) => self.pages.push(page),
                Err(error) => {
                    self.truncate(old);
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn truncate(&mut self, count: usize) {
        let unneeded = self.pages.drain(count.min(self.pages.len())..);
        unneeded.for_each(|page| self.pager.free(page));
        if self.pages.len() <= self.pages.capacity() / 2 {
            self.resize_table(heap::shrink);
        }
    }

    fn resize_table<T>(&mut self, resize: impl FnOnce(&mut Vec<Page>) -> T) -> T {
        let before = self.pages.capacity() * size_of::<Page>();
        let result = resize(&mut self.pages);
        self.pager.account(before, self.pages.capacity() * size_of::<Page>());
        result
    }

    #[inline]
    pub(crate) fn read(&self, offset: usize, out: &mut [u8], route: Route) -> Result<()> {
        let pager = self.pager();
        pieces(offset, out.len(), pager.geometry.page_shift).try_for_each(|(page, at, piece)| {
            pager.read(&self.pages[page], at, &mut out[piece], route)
        })
    }

    pub(crate) fn write(&self, offset: usize, bytes: &[u8], route: Route) -> Result<()> {
        let pager = self.pager();
        pieces(offset, bytes.len(), pager.geometry.page_shift).try_for_each(|(page, at, piece)| {
            pager.write(&self.pages[page], at, &bytes[piece], route)
        })
    }

    pub(crate) fn zero(&self, offset: usize, len: usize) -> Result<()> {
        pieces(offset, len, 12).try_for_each(|(_, _, piece)| {
            self.write(offset + piece.start, &[0; 1 << 12][..piece.len()], Route::Cached)
        })
    }
}

impl Drop for Span {
    fn drop(&mut self) {
        self.truncate(0);
    }
}
