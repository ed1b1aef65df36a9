//! Finding a page: in the cache, or else in untrusted memory.
//!
//! 1. A [`Page`] remembers the frame that it was last in. Eviction does not clear that, so a hit
//!    locks the frame and then checks its owner.
//! 2. To reach a page that is not cached, a thread swaps the remembered frame for `BUSY`, and checks
//!    once more that the frame does not hold it. Until it puts something back, no other thread can
//!    load the page or reach it directly.
//! 3. An evicting thread changes the frame's owner only after the write-back. So whoever finds the
//!    page gone finds its latest contents in untrusted memory.
//!
//! A thread waits only for a frame that holds the page it wants. Guards exist only for pages of one
//! [`Vector`](crate::Vector), where borrowing rules out a conflict, so every wait is for a copy or
//! a cipher on another thread.

use core::hint::spin_loop;
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use bytemuck::{cast_slice, cast_slice_mut};
use spin::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::backing::Backing;
use crate::cache::{Cache, Frame, Text};
use crate::geometry::{Geometry, Home};
use crate::pool::Pool;
use crate::Result;

// No frame has either number.
const NOWHERE: u32 = u32::MAX;
const BUSY: u32 = u32::MAX - 1;

/// An entry of a page table.
pub(crate) struct Page {
    frame: AtomicU32,
    home: Home,
}

/// How a copy reaches a page that is not in the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    /// It brings the page in, and goes directly only if that fails.
    Cached,
    Direct,
}

/// The sole right to a page that is not in the cache.
struct Absent<'a> {
    page: &'a Page,
    /// Where the page is when this is dropped.
    frame: u32,
}

impl Drop for Absent<'_> {
    fn drop(&mut self) {
        // Pairs with the acquires in `hit` and `find`.
        self.page.frame.store(self.frame, Release);
    }
}

enum Found<'a, G> {
    Cached(&'a Frame, G),
    Absent(Absent<'a>),
}

pub(crate) struct Pager {
    pub(crate) geometry: Geometry,
    pub(crate) cache: Cache,
    pub(crate) backing: Backing,
    pub(crate) pool: Pool,
    /// The heap that page tables and slabs take.
    table_bytes: AtomicUsize,
}

impl Pager {
    pub(crate) fn new(geometry: Geometry, cache: Cache, backing: Backing, pool: Pool) -> Self {
        Self { geometry, cache, backing, pool, table_bytes: AtomicUsize::new(0) }
    }

    /// Records that a page table or a slab took `before` bytes of the heap, and now takes `after`.
    pub(crate) fn account(&self, before: usize, after: usize) {
        if before != after {
            self.table_bytes.fetch_add(after.wrapping_sub(before), Relaxed);
        }
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.table_bytes.load(Relaxed)
    }

    pub(crate) fn allocate(&self) -> Result<Page> {
        Ok(Page { frame: AtomicU32::new(NOWHERE), home: self.pool.take(&self.backing)? })
    }

    pub(crate) fn free(&self, page: Page) {
        self.cache.discard(page.frame.into_inner() as usize, page.home);
        self.pool.give(&self.backing, page.home);
    }

    #[inline(always)]
    fn hit<'a, G>(
        &'a self,
        page: &Page,
        lock: impl Fn(&'a RwLock<Text>) -> Option<G>,
    ) -> Option<(&'a Frame, G)> {
        let frame = self.cache.frame(page.frame.load(Acquire) as usize)?;
        let text = lock(&frame.text)?;
        frame.holds(page.home).then(|| {
            self.cache.touch(frame);
            (frame, text)
        })
    }

    fn find<'a, G>(
        &'a self,
        page: &'a Page,
        lock: impl Fn(&'a RwLock<Text>) -> Option<G>,
    ) -> Found<'a, G> {
        loop {
            let last = page.frame.load(Acquire);
            let cached = || self.cache.frame(last as usize).is_some_and(|it| it.holds(page.home));
            if cached() {
                if let Some((frame, text)) = self.hit(page, &lock) {
                    return Found::Cached(frame, text);
                }
            } else if last != BUSY
                && page.frame.compare_exchange(last, BUSY, Acquire, Relaxed).is_ok()
            {
                let mut absent = Absent { page, frame: last };
                // Another thread may have brought it back into the very same frame.
                if !cached() {
                    absent.frame = NOWHERE;
                    return Found::Absent(absent);
                }
            }
            spin_loop();
        }
    }

    /// Brings a page into the cache. If it is `doomed` to be overwritten, it is not read.
    fn bring(
        &self,
        absent: &mut Absent<'_>,
        doomed: bool,
    ) -> Result<(&Frame, RwLockWriteGuard<'_, Text>)> {
        let (number, frame, mut text) = self.cache.claim(&self.backing)?;
        if !doomed {
            if let Err(error) = self.backing.load(absent.page.home, 0, cast_slice_mut(&mut text)) {
                drop(text);
                self.cache.release(number);
                return Err(error);
            }
        }
        frame.assign(absent.page.home);
        absent.frame = number as u32;
        Ok((frame, text))
    }

    #[inline(always)]
    pub(crate) fn pin<'a>(&'a self, page: &'a Page) -> Result<RwLockReadGuard<'a, Text>> {
        match self.hit(page, RwLock::try_read) {
            Some((_, text)) => Ok(text),
            None => self.pin_slowly(page),
        }
    }

    #[cold]
    fn pin_slowly<'a>(&'a self, page: &'a Page) -> Result<RwLockReadGuard<'a, Text>> {
        match self.find(page, RwLock::try_read) {
            Found::Cached(_, text) => Ok(text),
            Found::Absent(mut absent) => Ok(self.bring(&mut absent, false)?.1.downgrade()),
        }
    }

    /// Pins a page in order to change these `bytes` of it.
    pub(crate) fn pin_mut<'a>(
        &'a self,
        page: &'a Page,
        bytes: Range<usize>,
    ) -> Result<RwLockWriteGuard<'a, Text>> {
        let (frame, text) = match self.find(page, RwLock::try_write) {
            Found::Cached(frame, text) => (frame, text),
            Found::Absent(mut absent) => self.bring(&mut absent, false)?,
        };
        frame.soil(self.geometry.units_of(bytes));
        Ok(text)
    }

    #[inline(always)]
    pub(crate) fn read(&self, page: &Page, at: usize, out: &mut [u8], route: Route) -> Result<()> {
        let Some((_, text)) = self.hit(page, RwLock::try_read) else {
            return self.read_slowly(page, at, out, route);
        };
        copy_out(&text, at, out);
        Ok(())
    }

    #[cold]
    fn read_slowly(&self, page: &Page, at: usize, out: &mut [u8], route: Route) -> Result<()> {
        match self.find(page, RwLock::try_read) {
            Found::Cached(_, text) => copy_out(&text, at, out),
            Found::Absent(mut absent) => {
                match (route == Route::Cached).then(|| self.bring(&mut absent, false)) {
                    Some(Ok((_, text))) => copy_out(&text, at, out),
                    _ => self.backing.read(page.home, at, out)?,
                }
            }
        }
        Ok(())
    }

    pub(crate) fn write(&self, page: &Page, at: usize, bytes: &[u8], route: Route) -> Result<()> {
        let (frame, mut text) = match self.find(page, RwLock::try_write) {
            Found::Cached(frame, text) => (frame, text),
            Found::Absent(mut absent) => {
                let doomed = bytes.len() == self.geometry.page_bytes();
                match (route == Route::Cached).then(|| self.bring(&mut absent, doomed)) {
                    Some(Ok(brought)) => brought,
                    _ => return self.backing.write(page.home, at, bytes),
                }
            }
        };
        let range = at..at + bytes.len();
        frame.soil(self.geometry.units_of(range.clone()));
        cast_slice_mut(&mut text)[range].copy_from_slice(bytes);
        Ok(())
    }
}

#[inline(always)]
fn copy_out(text: &Text, at: usize, out: &mut [u8]) {
    out.copy_from_slice(&cast_slice(text)[at..][..out.len()]);
}
