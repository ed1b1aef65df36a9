//! A reserved range, with its pool at its own start.
//!
//! The pool is there because a fault handler needs its address, and a heap may move; and because a
//! global allocator has nowhere else to put tables whose size it learns at run time.

use core::alloc::Layout;
use core::ptr::NonNull;
use core::slice;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use crate::bits::{Bits, WORD};
use crate::pool::{Pool, Sets};
use crate::runs::{Node, Runs};
use crate::{Commit, Error, Faults, Pages, Policy, Touch, PAGE};

const MIN_BYTES: u64 = 256 << 10;
const MAX_BYTES: u64 = 1 << 40;

/// The first page is for `talc`'s lists. The pool and its sets follow, and then the pages to allocate.
pub struct Reserved<P> {
    base: NonNull<u8>,
    pool: NonNull<SpinMutex<Pool<P>>>,
}

impl<P> Clone for Reserved<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Reserved<P> {}

// SAFETY: the pool is behind a lock, and owns the range that its pointers refer to.
unsafe impl<P: Send> Send for Reserved<P> {}
// SAFETY: as above.
unsafe impl<P: Send> Sync for Reserved<P> {}

impl<P: Pages> Reserved<P> {
    pub fn new(mut source: P, bytes: usize, policy: Policy) -> Result<Self, Error> {
        if !(MIN_BYTES..=MAX_BYTES).contains(&(bytes as u64)) {
            return Err(Error::Size);
        }
        let len = bytes.div_ceil(PAGE);
        let words = len.div_ceil(WORD);
        let nodes = Runs::nodes_for(words);
        let (end, [pool_at, words_at, nodes_at]) = Self::plan(words, nodes).ok_or(Error::Size)?;
        let first = end.div_ceil(PAGE);
        if first >= len {
            return Err(Error::Size);
        }
        let floor = match policy.commit {
            Commit::Static => len,
            _ => len.min(first + policy.preallocate.div_ceil(PAGE)),
        };

        let base = source.reserve(len * PAGE).ok_or(Error::Reserve)?;
        // SAFETY: they are the first pages of a new range.
        if !unsafe { source.commit(base, floor * PAGE) } {
            return Err(Error::Commit);
        }
        // SAFETY: the plan's parts are aligned, disjoint and committed, and zeros are valid words
        // and nodes. The slices live in the pool, which `destroy` ends along with the range.
        let range = unsafe {
            let at = |offset| base.as_ptr().add(offset);
            at(words_at).write_bytes(0, end - words_at);
            let bits =
                |n| slice::from_raw_parts_mut(at(words_at).cast::<u64>().add(n * words), words);
            let tree =
                |n| slice::from_raw_parts_mut(at(nodes_at).cast::<Node>().add(n * nodes), nodes);
            let sets = Sets {
                free: Runs::new(bits(0), tree(0)),
                ready: Runs::new(bits(1), tree(1)),
                committed: Bits(bits(2)),
            };
            let pool = NonNull::new_unchecked(at(pool_at).cast::<SpinMutex<Pool<P>>>());
            let value = Pool::new(source, base, [first, floor, len], policy, sets);
            pool.as_ptr().write(SpinMutex::new(value));
            Self { base, pool }
        };
        let faults = Faults { pool: range.pool.cast(), touch: Self::touch };
        if policy.commit == Commit::OnTouch && !range.pool().source.watch(faults) {
            // SAFETY: there is no other copy.
            unsafe { range.destroy() };
            return Err(Error::Faults);
        }
        Ok(range)
    }

    /// Where the bookkeeping ends, and the offsets of the pool, three bitmaps and two trees.
    fn plan(words: usize, nodes: usize) -> Option<(usize, [usize; 3])> {
        let first_page = Layout::new::<[u8; PAGE]>();
        let (plan, pool) = first_page.extend(Layout::new::<SpinMutex<Pool<P>>>()).ok()?;
        let (plan, words) = plan.extend(Layout::array::<u64>(3 * words).ok()?).ok()?;
        let (plan, nodes) = plan.extend(Layout::array::<Node>(2 * nodes).ok()?).ok()?;
        (plan.align() <= PAGE).then_some((plan.size(), [pool, words, nodes]))
    }

    unsafe fn touch(pool: NonNull<()>, address: usize) -> Touch {
        // SAFETY: `new` paired this function with a pool of this type, which the caller vouches for.
        unsafe { pool.cast::<SpinMutex<Pool<P>>>().as_ref() }.lock().touch(address)
    }

    pub fn pool(&self) -> SpinMutexGuard<'_, Pool<P>> {
        // SAFETY: `new` wrote it, and no copy is used after `destroy`.
        unsafe { self.pool.as_ref() }.lock()
    }

    /// A committed page that the pool never touches.
    pub fn first_page(&self) -> *mut u8 {
        self.base.as_ptr()
    }

    /// Drops the source, and with it the range.
    ///
    /// # Safety
    ///
    /// No copy of this value, and no allocation, may be used again.
    pub unsafe fn destroy(self) {
        // SAFETY: this is the last use. The source moves out first, since it unmaps where it was.
        let source = unsafe { self.pool.as_ptr().read() }.into_inner().source;
        drop(source);
    }
}
