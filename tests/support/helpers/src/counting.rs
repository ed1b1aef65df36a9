//! An allocator that counts, and can run out. It sees the whole process, so a test that reads it runs in a child.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, AtomicU64, AtomicUsize, Ordering::Relaxed};

use fastsgx_host::Backend;

static ALLOCATIONS: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
/// What is left of the workers' own ration, which is negative if they have none.
static WORKERS_ROOM: AtomicIsize = AtomicIsize::new(-1);

/// The system's allocator, counted. A test binary names it as its `#[global_allocator]`.
pub struct Counting;

impl Counting {
    /// How many allocations there have been.
    pub fn allocations(&self) -> u64 {
        ALLOCATIONS.load(Relaxed)
    }

    /// How many bytes are allocated now.
    pub fn bytes(&self) -> usize {
        BYTES.load(Relaxed)
    }

    /// Lets embedded enclaves take only `bytes` more, as a signed one's `heap` does. The host's
    /// allocations count too, but are never refused. With signed enclaves this does nothing.
    pub fn ration(&self, bytes: usize) {
        // There, what a worker's thread allocates here is the host's.
        if Backend::from_env().unwrap() == Backend::Embedded {
            LIMIT.store(self.bytes() + bytes, Relaxed);
        }
    }

    /// As [`ration`](Self::ration), counting only what workers allocate and free. The room that
    /// trusted code finds is then exact, whatever the host's other threads do.
    pub fn ration_workers(&self, bytes: isize) {
        if Backend::from_env().unwrap() == Backend::Embedded {
            WORKERS_ROOM.store(bytes, Relaxed);
        }
    }
}

/// Changes the workers' room, if it is theirs to change. Returns false if there is too little.
fn change_workers_room(by: isize) -> bool {
    let change = |room: isize| Some(room.saturating_add(by)).filter(|&left| left >= 0);
    WORKERS_ROOM.load(Relaxed) < 0
        || !is_on_a_worker()
        || WORKERS_ROOM.fetch_update(Relaxed, Relaxed, change).is_ok()
}

/// Whether this thread is an enclave's worker. It does not allocate.
pub fn is_on_a_worker() -> bool {
    let mut name = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    matches!(name.strip_prefix(b"fastsgx-"), Some([b'1'..=b'9', ..]))
}

// SAFETY: a call is refused, or passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if self.bytes().saturating_add(layout.size()) > LIMIT.load(Relaxed) && is_on_a_worker() {
            return std::ptr::null_mut();
        }
        if !change_workers_room(-(layout.size() as isize)) {
            return std::ptr::null_mut();
        }
        ALLOCATIONS.fetch_add(1, Relaxed);
        BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        change_workers_room(layout.size() as isize);
        BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: `alloc` got the block from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}
