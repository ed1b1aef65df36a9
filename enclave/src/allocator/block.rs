//! The memory of one reservation, with a list of its free ranges.

use alloc::alloc::{alloc, dealloc};
use core::alloc::Layout;
use core::mem::size_of;
use core::ptr::{addr_of_mut, null_mut, NonNull};

/// Every range starts at a multiple of this, and its length is one.
pub(super) const UNIT: usize = 16;

/// The start of a block. Its room follows.
#[repr(C, align(16))]
pub(super) struct Block {
    /// The bytes of room.
    len: usize,
    /// The free ranges, lowest first. No two of them touch.
    holes: *mut Hole,
    /// Whether anything was ever taken from it. Until then, only the thread that reserved it knows it.
    pub(super) is_shared: bool,
    pub(super) is_reserved: bool,
    /// The next in the list of blocks that have outlived their reservations.
    pub(super) next: *mut Block,
}

/// The start of a free range.
struct Hole {
    len: usize,
    next: *mut Hole,
}

const _: () = assert!(size_of::<Hole>() == UNIT && size_of::<Block>() % UNIT == 0);

/// Each function's `block` must be live, and no other thread may be using it or its free ranges.
impl Block {
    fn layout(len: usize) -> Option<Layout> {
        Layout::from_size_align(len.checked_add(size_of::<Self>())?, UNIT).ok()
    }

    /// A reserved block with at least `bytes` of room, from the global allocator.
    pub(super) fn allocate(bytes: usize) -> Option<NonNull<Self>> {
        let len = bytes.max(UNIT).checked_next_multiple_of(UNIT)?;
        // SAFETY: the size is not 0, and the layout is what `init` needs.
        unsafe {
            let block = NonNull::new(alloc(Self::layout(len)?))?.cast();
            Self::init(block, len);
            Some(block)
        }
    }

    /// Makes a reserved block that is all free.
    ///
    /// # Safety
    ///
    /// `block` must be unused memory for a `Block` and `len` more bytes. `len` is a multiple of `UNIT`, not 0.
    pub(super) unsafe fn init(block: NonNull<Self>, len: usize) {
        // SAFETY: the room holds a `Hole`, and is aligned for it.
        unsafe {
            let holes = block.as_ptr().add(1).cast::<Hole>();
            holes.write(Hole { len, next: null_mut() });
            block.as_ptr().write(Self {
                len,
                holes,
                is_shared: false,
                is_reserved: true,
                next: null_mut(),
            });
        }
    }

    /// # Safety
    ///
    /// `block` must come from `allocate`, and nothing may use it or its room again.
    pub(super) unsafe fn free(block: NonNull<Self>) {
        // SAFETY: `allocate` made the same layout.
        unsafe {
            let layout = Self::layout((*block.as_ptr()).len).unwrap_unchecked();
            dealloc(block.as_ptr().cast(), layout);
        }
    }

    /// The length of the lowest free range.
    pub(super) unsafe fn first_hole(block: NonNull<Self>) -> usize {
        // SAFETY: the list holds only free ranges of the block.
        unsafe { (*block.as_ptr()).holes.as_ref().map_or(0, |hole| hole.len) }
    }

    /// Whether all of its room is free.
    pub(super) unsafe fn is_empty(block: NonNull<Self>) -> bool {
        // SAFETY: the caller vouches for `block`.
        unsafe { Self::first_hole(block) == (*block.as_ptr()).len }
    }

    /// Takes room for `layout` and for one `UNIT` before it, from the top of the lowest range that has it.
    /// Returns where that unit starts.
    pub(super) unsafe fn take(block: NonNull<Self>, layout: Layout) -> Option<NonNull<u8>> {
        let len = layout.size().next_multiple_of(UNIT);
        // SAFETY: the list holds only free ranges of the block, and every offset is within `hole`.
        unsafe {
            let mut link = addr_of_mut!((*block.as_ptr()).holes);
            loop {
                let hole = NonNull::new(*link)?.as_ptr();
                let (start, end) = (hole as usize, hole as usize + (*hole).len);
                let data = end.saturating_sub(len) & !(layout.align() - 1);
                if data < start + UNIT {
                    link = addr_of_mut!((*hole).next);
                    continue;
                }
                let (below, above) = (data - UNIT - start, end - data - len);
                match below {
                    0 => *link = (*hole).next,
                    _ => (*hole).len = below,
                }
                let taken = hole.cast::<u8>().add(below);
                Self::put_back(block, taken.add(UNIT + len), above);
                return NonNull::new(taken);
            }
        }
    }

    /// Frees `len` bytes at `start`, which must be whole units of the block's room that nothing uses.
    pub(super) unsafe fn put_back(block: NonNull<Self>, start: *mut u8, len: usize) {
        if len == 0 {
            return;
        }
        // SAFETY: the list holds only free ranges of the block, and the new one holds a `Hole`.
        unsafe {
            let (mut lower, mut higher) = (null_mut::<Hole>(), (*block.as_ptr()).holes);
            let hole = start.cast::<Hole>();
            while !higher.is_null() && higher < hole {
                (lower, higher) = (higher, (*higher).next);
            }
            hole.write(Hole { len, next: higher });
            Hole::merge_with_next(hole);
            if lower.is_null() {
                (*block.as_ptr()).holes = hole;
            } else {
                (*lower).next = hole;
                Hole::merge_with_next(lower);
            }
        }
    }
}

impl Hole {
    /// Joins `hole` with the next free range, if they touch.
    unsafe fn merge_with_next(hole: *mut Self) {
        // SAFETY: the caller names a free range. A next one that starts at its end is not null.
        unsafe {
            let next = (*hole).next;
            if hole as usize + (*hole).len == next as usize {
                hole.write(Self { len: (*hole).len + (*next).len, next: (*next).next });
            }
        }
    }
}
