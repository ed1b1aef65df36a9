//! Where `talc` gets its arenas, and what becomes of an empty one.

use core::alloc::Layout;
use core::fmt;
use core::ptr::NonNull;

use talc::base::{binning::Binning, Talc, CHUNK_UNIT};
use talc::source::Source;

use crate::range::Reserved;
use crate::{Pages, PAGE};

/// One live allocation keeps this much committed.
const ARENA: usize = 128 << 10;

pub struct Arenas<P> {
    /// `None` until the heap has started.
    pub range: Option<Reserved<P>>,
    /// One empty arena of full size, which `talc` no longer knows of. Without it, allocating and
    /// freeing one block when the other arenas are full would commit and release an arena each time.
    idle: Option<NonNull<u8>>,
}

// SAFETY: it owns the idle arena, and the range is `Send`.
unsafe impl<P: Send> Send for Arenas<P> {}

impl<P: Pages> Arenas<P> {
    pub const fn new() -> Self {
        Self { range: None, idle: None }
    }

    /// Gives the idle arena to the pool, if there is one.
    pub fn free_idle(&mut self) -> Option<()> {
        let (range, idle) = (self.range?, self.idle.take()?);
        // SAFETY: it is one allocation of the pool, and nothing else refers to it.
        unsafe { range.pool().free(idle.as_ptr(), ARENA) };
        Some(())
    }
}

impl<P> fmt::Debug for Arenas<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Arenas")
    }
}

// SAFETY: neither method allocates, or takes the arenas' lock.
unsafe impl<P: Pages> Source for Arenas<P> {
    const TRACK_HEAP_END: bool = true;

    #[cold]
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        let range = talc.source.range.ok_or(())?;
        // An arena starts with a tag, and each allocation ends with one.
        let min_bytes = (layout.size() + layout.align() + 2 * CHUNK_UNIT).next_multiple_of(PAGE);
        let take = |bytes| Some((range.pool().allocate(bytes, PAGE)?.start, bytes));
        let idle = talc.source.idle.take().map(|start| (start, ARENA));
        let (start, bytes) = idle.or_else(|| take(ARENA)).or_else(|| take(min_bytes)).ok_or(())?;
        // SAFETY: the pages are `talc`'s alone until `resize` takes them back.
        unsafe { talc.claim(start.as_ptr(), bytes) }.map(drop).ok_or(())
    }

    #[inline]
    unsafe fn resize(&mut self, unused: *mut u8, end: *mut u8, is_empty: bool) -> *mut u8 {
        let (Some(range), true) = (self.range, is_empty) else { return end };
        // In an empty arena, `unused` points into the first page. Returning it as the new end makes
        // `talc` drop the arena. The range's first page holds `talc`'s lists, so it is never empty.
        let mut start = unused.wrapping_sub(unused as usize % PAGE);
        let bytes = end as usize - start as usize;
        if bytes == ARENA {
            // Keep this arena and free the older one, which may be left over from a peak.
            match core::mem::replace(&mut self.idle, NonNull::new(start)) {
                Some(older) => start = older.as_ptr(),
                None => return unused,
            }
        }
        // SAFETY: it is one allocation of the pool, which `talc` no longer uses.
        unsafe { range.pool().free(start, bytes) };
        unused
    }
}
