//! What the tests share: checked blocks, and a source of pages that can be made to refuse.

use std::alloc::{GlobalAlloc, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use fastsgx_heap::__private::{Faults, Pages, PAGE};
use fastsgx_heap::{Commit, Heap, Mmap, Policy};

pub const MIB: usize = 1 << 20;
pub const ON_ALLOCATION: Policy = Policy::new(Commit::OnAllocation);
pub const ON_TOUCH: Policy = Policy::new(Commit::OnTouch);

pub fn started(bytes: usize, policy: Policy) -> Heap<Mmap> {
    let heap = Heap::new(Mmap::new(), bytes, policy);
    heap.start().unwrap();
    heap
}

/// An allocation, freed when it is dropped.
pub struct Block<'a> {
    heap: &'a (dyn GlobalAlloc + Sync),
    pub start: *mut u8,
    pub layout: Layout,
}

impl<'a> Block<'a> {
    pub fn new(heap: &'a (dyn GlobalAlloc + Sync), size: usize) -> Option<Self> {
        Self::with(heap, size, 8, false)
    }

    pub fn with(
        heap: &'a (dyn GlobalAlloc + Sync),
        size: usize,
        align: usize,
        zeroed: bool,
    ) -> Option<Self> {
        let layout = Layout::from_size_align(size, align).unwrap();
        assert_ne!(size, 0);
        // SAFETY: the size is not 0.
        let start = unsafe {
            if zeroed {
                heap.alloc_zeroed(layout)
            } else {
                heap.alloc(layout)
            }
        };
        assert_eq!(start as usize % align, 0);
        (!start.is_null()).then(|| Self { heap, start, layout })
    }

    pub fn resize(&mut self, size: usize) -> bool {
        let layout = Layout::from_size_align(size, self.layout.align()).unwrap();
        // SAFETY: it is this heap's block, and the new layout is valid.
        let start = unsafe { self.heap.realloc(self.start, self.layout, size) };
        assert_eq!(start as usize % layout.align(), 0);
        if !start.is_null() {
            (self.start, self.layout) = (start, layout);
        }
        !start.is_null()
    }

    pub fn touch(&self, page: usize) {
        assert!(page * PAGE < self.layout.size());
        // SAFETY: that is inside the block.
        unsafe { self.start.add(page * PAGE).write_volatile(1) }
    }

    pub fn fill(&self, byte: u8) {
        // SAFETY: it is the whole block.
        unsafe { self.start.write_bytes(byte, self.layout.size()) };
        std::hint::black_box(self.start);
    }

    /// Whether the first `len` bytes, which have been written, are all `byte`.
    pub fn holds(&self, byte: u8, len: usize) -> bool {
        // SAFETY: they are inside the block.
        let bytes = unsafe { std::slice::from_raw_parts(self.start, len.min(self.layout.size())) };
        bytes[0] == byte && bytes[1..] == bytes[..bytes.len() - 1]
    }
}

impl Drop for Block<'_> {
    fn drop(&mut self) {
        // SAFETY: it is this heap's block.
        unsafe { self.heap.dealloc(self.start, self.layout) }
    }
}

/// What the kernel says is in memory, of `len` bytes from the page at `start`.
pub fn resident(start: usize, len: usize) -> usize {
    let mut pages = vec![0u8; len / PAGE];
    // SAFETY: it writes one byte for each page.
    assert_eq!(unsafe { libc::mincore(start as *mut _, len, pages.as_mut_ptr()) }, 0);
    pages.iter().filter(|&&page| page & 1 != 0).count() * PAGE
}

/// The side of a [`Rationed`] source that a test holds.
#[derive(Default)]
pub struct Host {
    pub base: AtomicUsize,
    pub len: AtomicUsize,
    /// Bytes that may yet be committed.
    pub ration: AtomicUsize,
    /// While set, a release fails and leaves the pages as they are.
    pub keeps_pages: AtomicBool,
}

impl Host {
    pub fn heap(&self, bytes: usize, policy: Policy, ration: usize) -> Heap<Rationed<'_>> {
        self.ration.store(ration, Relaxed);
        let committed = vec![false; bytes / PAGE];
        Heap::new(Rationed { real: Mmap::new(), committed, host: self }, bytes, policy)
    }

    pub fn resident(&self) -> usize {
        resident(self.base.load(Relaxed), self.len.load(Relaxed))
    }
}

/// Real pages, up to a ration. As with the SDK, a commit that is refused may be partly done.
pub struct Rationed<'a> {
    real: Mmap,
    committed: Vec<bool>,
    host: &'a Host,
}

impl Rationed<'_> {
    fn flags(&mut self, start: NonNull<u8>, len: usize) -> &mut [bool] {
        let first = (start.as_ptr() as usize - self.host.base.load(Relaxed)) / PAGE;
        &mut self.committed[first..][..len / PAGE]
    }
}

// SAFETY: it does no more than `Mmap`, and reports it whenever it does less.
unsafe impl Pages for Rationed<'_> {
    fn reserve(&mut self, len: usize) -> Option<NonNull<u8>> {
        let start = self.real.reserve(len)?;
        self.host.base.store(start.as_ptr() as usize, Relaxed);
        self.host.len.store(len, Relaxed);
        Some(start)
    }

    unsafe fn commit(&mut self, start: NonNull<u8>, len: usize) -> bool {
        let ration = &self.host.ration;
        let pay = || ration.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(PAGE)).is_ok();
        let flags = self.flags(start, len).iter_mut();
        let paid = flags.map_while(|flag| (*flag || pay()).then(|| *flag = true)).count() * PAGE;
        // SAFETY: these are some of the caller's pages.
        (paid == 0 || unsafe { self.real.commit(start, paid) }) && paid == len
    }

    unsafe fn release(&mut self, start: NonNull<u8>, len: usize) -> bool {
        if self.host.keeps_pages.load(Relaxed) {
            return false;
        }
        let refund =
            self.flags(start, len).iter_mut().map(std::mem::take).filter(|&was| was).count();
        self.host.ration.fetch_add(refund * PAGE, Relaxed);
        // SAFETY: these are the caller's pages.
        unsafe { self.real.release(start, len) }
    }

    fn watch(&mut self, faults: Faults) -> bool {
        self.real.watch(faults)
    }
}
