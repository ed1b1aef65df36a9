//! Allocations that were cut from a reservation's block, because the heap had no other room.
//!
//! Any thread may free a piece, long after the reservation has ended. The block then lives until its last
//! piece goes. Meanwhile its free room serves any thread that the inner allocator refuses, so none is lost.

use core::alloc::Layout;
use core::cell::UnsafeCell;
use core::mem::{size_of, MaybeUninit};
use core::ptr::{addr_of_mut, null_mut, NonNull};
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use spin::mutex::SpinMutex;

use super::block::{Block, UNIT};

const BUCKET_COUNT: usize = 512;
/// The pieces that start in one page share a bucket, so that a block leaves most buckets empty.
const PAGE: usize = 4096;
/// Room for the state of a few threads, since a buffer can keep part of one alive.
const LAST_RESORT_BYTES: usize = 16 << 10;

/// The unit before a piece.
struct Header {
    /// The next in its bucket.
    next: AtomicPtr<Header>,
    block: NonNull<Block>,
}

const _: () = assert!(size_of::<Header>() == UNIT);

/// The lock on the buckets, on every header, and on every block that is shared.
static STATE: SpinMutex<State> =
    SpinMutex::new(State { ended: null_mut(), has_last_resort: false });

struct State {
    /// The blocks that have outlived their reservations.
    ended: *mut Block,
    /// Whether `LAST_RESORT` has been made a block.
    has_last_resort: bool,
}

// SAFETY: the blocks in the list belong to whoever holds the lock.
unsafe impl Send for State {}

#[allow(clippy::declare_interior_mutable_const)] // It is only there to be repeated.
const EMPTY: AtomicPtr<Header> = AtomicPtr::new(null_mut());
/// A hash table of all pieces, by address.
static BUCKETS: [AtomicPtr<Header>; BUCKET_COUNT] = [EMPTY; BUCKET_COUNT];

/// A block outside the heap. It is never freed, and never in the list of ended blocks.
struct LastResort(UnsafeCell<MaybeUninit<(Block, [u8; LAST_RESORT_BYTES])>>);

// SAFETY: it is used only under the lock, as any shared block is.
unsafe impl Sync for LastResort {}

static LAST_RESORT: LastResort = LastResort(UnsafeCell::new(MaybeUninit::uninit()));

fn last_resort() -> NonNull<Block> {
    NonNull::from(&LAST_RESORT.0).cast()
}

#[inline]
fn bucket(address: usize) -> &'static AtomicPtr<Header> {
    &BUCKETS[address / PAGE % BUCKET_COUNT]
}

impl State {
    /// The link in the table that points to the header of the piece at `address`, if that is a piece.
    fn link_to(&self, address: usize) -> Option<&AtomicPtr<Header>> {
        let mut link = bucket(address);
        loop {
            let header = NonNull::new(link.load(Relaxed))?;
            if header.as_ptr() as usize + UNIT == address {
                return Some(link);
            }
            // SAFETY: a header lives for as long as it is in the table, which this thread has locked.
            link = unsafe { &header.as_ref().next };
        }
    }

    /// # Safety
    ///
    /// `block` must be shared, or reserved by this thread.
    unsafe fn cut(&mut self, block: NonNull<Block>, layout: Layout) -> Option<NonNull<u8>> {
        // SAFETY: this thread holds the lock. `take` gives room for a header, and for the piece after it.
        unsafe {
            let header = Block::take(block, layout)?.as_ptr().cast::<Header>();
            (*block.as_ptr()).is_shared = true;
            let piece = header.add(1).cast::<u8>();
            let bucket = bucket(piece as usize);
            header.write(Header { next: AtomicPtr::new(bucket.load(Relaxed)), block });
            bucket.store(header, Relaxed);
            NonNull::new(piece)
        }
    }

    /// # Safety
    ///
    /// `block` must be in the list of ended blocks.
    unsafe fn remove_ended(&mut self, block: NonNull<Block>) {
        let mut link = addr_of_mut!(self.ended);
        // SAFETY: the list holds only live blocks, and reaches `block` before its end.
        unsafe {
            while *link != block.as_ptr() {
                link = addr_of_mut!((**link).next);
            }
            *link = (*block.as_ptr()).next;
        }
    }
}

/// Cuts a piece from a block.
///
/// # Safety
///
/// This thread must have reserved `block`.
pub(super) unsafe fn cut(block: NonNull<Block>, layout: Layout) -> Option<NonNull<u8>> {
    // SAFETY: the caller vouches for `block`.
    unsafe { STATE.lock().cut(block, layout) }
}

/// Cuts a piece from any block that has outlived its reservation.
pub(super) fn cut_from_ended(layout: Layout) -> Option<NonNull<u8>> {
    let mut state = STATE.lock();
    let mut next = state.ended;
    loop {
        let block = NonNull::new(next)?;
        // SAFETY: the list holds only live blocks, which are shared.
        unsafe {
            if let Some(piece) = state.cut(block, layout) {
                return Some(piece);
            }
            next = (*block.as_ptr()).next;
        }
    }
}

/// Whether a live allocation is a piece. Unless the heap has been full, this is one load.
#[inline]
pub(super) fn is_piece(allocation: *mut u8) -> bool {
    #[cold]
    fn is_listed(address: usize) -> bool {
        STATE.lock().link_to(address).is_some()
    }
    // A piece was put in its bucket before any thread got its address, and the bucket has not been empty
    // since. So this load needs no ordering of its own.
    !bucket(allocation as usize).load(Relaxed).is_null() && is_listed(allocation as usize)
}

/// Frees a piece, and its block if that is then unused.
///
/// # Safety
///
/// `piece` must be a piece of `size` bytes, which nothing uses any more.
#[cold]
pub(super) unsafe fn free(piece: *mut u8, size: usize) {
    let mut state = STATE.lock();
    let Some(link) = state.link_to(piece as usize) else { return };
    let header = link.load(Relaxed);
    // SAFETY: this thread holds the lock. The header and the piece are the range that `take` gave, less
    // what `shrink` put back.
    unsafe {
        let block = (*header).block;
        link.store((*header).next.load(Relaxed), Relaxed);
        Block::put_back(block, header.cast(), UNIT + size.next_multiple_of(UNIT));
        if !(*block.as_ptr()).is_reserved && block != last_resort() && Block::is_empty(block) {
            state.remove_ended(block);
            // The block may itself be a piece.
            drop(state);
            Block::free(block);
        }
    }
}

/// Frees the end of a piece.
///
/// # Safety
///
/// `piece` must be a piece of `old` bytes, of which only the first `new` are used from now on.
#[cold]
pub(super) unsafe fn shrink(piece: *mut u8, old: usize, new: usize) {
    let state = STATE.lock();
    let Some(header) = state.link_to(piece as usize).map(|link| link.load(Relaxed)) else { return };
    let [old, new] = [old, new].map(|size| size.next_multiple_of(UNIT));
    // SAFETY: this thread holds the lock, and the range is whole units of the piece.
    unsafe { Block::put_back((*header).block, header.cast::<u8>().add(UNIT + new), old - new) }
}

/// Reserves the block that is outside the heap, if no other thread has and it has `bytes` free.
pub(super) fn reserve_last_resort(bytes: usize) -> Option<NonNull<Block>> {
    let (mut state, block) = (STATE.lock(), last_resort());
    // SAFETY: this thread holds the lock. The static is large enough, and is unused until `init`.
    unsafe {
        if !core::mem::replace(&mut state.has_last_resort, true) {
            Block::init(block, LAST_RESORT_BYTES);
            ((*block.as_ptr()).is_shared, (*block.as_ptr()).is_reserved) = (true, false);
        }
        let is_available = !(*block.as_ptr()).is_reserved && Block::first_hole(block) >= bytes;
        (*block.as_ptr()).is_reserved |= is_available;
        is_available.then_some(block)
    }
}

/// Frees a block, or leaves that to its last piece.
///
/// # Safety
///
/// This thread must have reserved `block`, and must not use it again.
pub(super) unsafe fn end_reservation(block: NonNull<Block>) {
    // SAFETY: while a block is reserved only its thread writes `is_shared`. The rest of a shared block is
    // used under the lock.
    unsafe {
        if (*block.as_ptr()).is_shared {
            let mut state = STATE.lock();
            (*block.as_ptr()).is_reserved = false;
            if block == last_resort() {
                return;
            }
            if !Block::is_empty(block) {
                (*block.as_ptr()).next = core::mem::replace(&mut state.ended, block.as_ptr());
                return;
            }
        }
        Block::free(block);
    }
}
