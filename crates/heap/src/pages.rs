//! Where pages come from.

use core::ptr::NonNull;

/// The bytes in a page.
pub const PAGE: usize = 4096;

/// The bit of an x86 page fault's error code that marks a jump, which no commit can serve.
#[cfg(all(any(feature = "sgx2", feature = "std"), target_arch = "x86_64"))]
pub(crate) const INSTRUCTION_FETCH: u32 = 1 << 4;

/// A source of pages for one heap. Dropping it gives the range back.
///
/// The heap calls these methods under its locks, so they must not allocate from it, touch its
/// allocations or panic. Every length is a whole number of pages, and is never 0.
///
/// # Safety
///
/// A reserved range must be aligned to [`PAGE`], belong to the heap alone, and stay where it is
/// when the source moves. A committed page must be readable and writable, and keep its contents,
/// until it is released, even if it is committed again. If `DYNAMIC`, a commit must give zeros in
/// each page that is new, or has not been written since a release that succeeded.
pub unsafe trait Pages: Send {
    /// Whether pages can be committed and released. If not, the heap is static.
    const DYNAMIC: bool = true;

    /// Reserves `len` bytes of addresses. A heap calls it once.
    fn reserve(&mut self, len: usize) -> Option<NonNull<u8>>;

    /// Makes pages usable, and returns whether all of them are.
    ///
    /// # Safety
    ///
    /// They must be whole pages of the reserved range.
    unsafe fn commit(&mut self, start: NonNull<u8>, len: usize) -> bool;

    /// Gives pages back, and returns whether all of them went. Either way, the heap commits them
    /// before it uses them again.
    ///
    /// # Safety
    ///
    /// They must be whole pages of the reserved range, and hold nothing that is in use.
    unsafe fn release(&mut self, start: NonNull<u8>, len: usize) -> bool;

    /// Reports each later fault in the range to `faults`, on the thread that made it, until the
    /// source is dropped. Returns whether it can.
    fn watch(&mut self, faults: Faults) -> bool;

    /// Called after `watch`, each time that pages are handed out which may fault.
    fn expect_faults(&mut self) {}
}

/// What a heap made of a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    /// The page is there now, so the access can be tried again.
    Served,
    /// The address is in no allocation.
    Stray,
    /// The page is allocated, but the source has none to give.
    Refused,
}

/// Where a source of [`Pages`] reports faults.
#[derive(Clone, Copy, Debug)]
pub struct Faults {
    pub(crate) pool: NonNull<()>,
    pub(crate) touch: unsafe fn(NonNull<()>, usize) -> Touch,
}

// SAFETY: it points to a pool behind a lock, and every source of pages is `Send`.
unsafe impl Send for Faults {}

impl Faults {
    /// Commits the page at `address` if it is allocated. It does not allocate.
    ///
    /// # Safety
    ///
    /// The source that was given this value must not have been dropped.
    pub unsafe fn report(self, address: usize) -> Touch {
        // SAFETY: the pool owns the source, so it is still there.
        unsafe { (self.touch)(self.pool, address) }
    }
}
