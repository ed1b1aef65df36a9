//! Pages from Linux, made to behave like an enclave's.

mod signal;

use core::ptr::{null_mut, NonNull};
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_NORESERVE, MAP_PRIVATE, PROT_NONE};

use crate::{Faults, Pages, PAGE};

/// Pages from `mmap`, `mprotect` and `madvise`, on Linux with 4 KiB pages.
///
/// As in an enclave, a committed page is resident, touching any other faults, and there are no huge
/// pages. The timings are not SGX2's: compare policies by their [`Stats`](crate::Stats).
///
/// [`Commit::OnTouch`](crate::Commit::OnTouch) installs a handler for `SIGSEGV`, which passes other
/// faults on to the one before it. At most 64 such heaps exist at once. A system call that is given
/// an untouched page fails with `EFAULT`.
///
/// ```
/// use fastsgx_heap::{Commit, Heap, Mmap, Policy};
///
/// #[global_allocator]
/// static HEAP: Heap<Mmap> = Heap::new(Mmap::new(), 1 << 30, Policy::new(Commit::OnTouch));
///
/// fn main() {
///     let words = std::thread::spawn(|| Vec::from_iter(0..100_000u64)).join().unwrap();
///     assert!(words.into_iter().eq(0..100_000) && HEAP.stats().faults > 100);
/// }
/// ```
#[derive(Debug, Default)]
pub struct Mmap {
    range: Option<(NonNull<u8>, usize)>,
}

// SAFETY: it owns its mapping, which any thread may change.
unsafe impl Send for Mmap {}

impl Mmap {
    /// A source that has mapped nothing yet.
    pub const fn new() -> Self {
        Self { range: None }
    }
}

// SAFETY: the mapping is private and anonymous, so a new or discarded page reads as zeros.
unsafe impl Pages for Mmap {
    fn reserve(&mut self, len: usize) -> Option<NonNull<u8>> {
        // SAFETY: it only reads a constant.
        if unsafe { libc::sysconf(libc::_SC_PAGESIZE) } != PAGE as libc::c_long {
            return None;
        }
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { libc::mmap(null_mut(), len, PROT_NONE, flags, -1, 0) };
        let start = NonNull::new(start).filter(|_| start != MAP_FAILED)?;
        // SAFETY: this is advice on our own mapping. A kernel without huge pages refuses it.
        unsafe { libc::madvise(start.as_ptr(), len, libc::MADV_NOHUGEPAGE) };
        self.range = Some((start.cast(), len));
        Some(start.cast())
    }

    unsafe fn commit(&mut self, start: NonNull<u8>, len: usize) -> bool {
        let start = start.as_ptr();
        // SAFETY: the caller names pages of our mapping, and they are writable when written.
        unsafe {
            if libc::mprotect(start.cast(), len, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return false;
            }
            if libc::madvise(start.cast(), len, libc::MADV_POPULATE_WRITE) == 0 {
                return true;
            }
            // Before Linux 5.14, write to each page. Another thread may be using it already.
            let is_unknown = *libc::__errno_location() == libc::EINVAL;
            if is_unknown {
                for offset in (0..len).step_by(PAGE) {
                    let byte = &*start.add(offset).cast::<AtomicU8>();
                    byte.compare_exchange(0, 0, Relaxed, Relaxed).ok();
                }
            }
            is_unknown
        }
    }

    unsafe fn release(&mut self, start: NonNull<u8>, len: usize) -> bool {
        let start = start.as_ptr().cast();
        // SAFETY: the caller names unused pages of our mapping.
        unsafe {
            libc::madvise(start, len, libc::MADV_DONTNEED) == 0
                && libc::mprotect(start, len, PROT_NONE) == 0
        }
    }

    fn watch(&mut self, faults: Faults) -> bool {
        self.range.is_some_and(|(start, len)| signal::watch(start.as_ptr() as usize, len, faults))
    }

    fn expect_faults(&mut self) {
        signal::install();
    }
}

impl Drop for Mmap {
    fn drop(&mut self) {
        if let Some((start, len)) = self.range {
            signal::forget(start.as_ptr() as usize);
            // SAFETY: it is our own mapping, and its heap has gone.
            unsafe { libc::munmap(start.as_ptr().cast(), len) };
        }
    }
}
