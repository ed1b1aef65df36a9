//! The allocator and the panic handler of an enclave that `cargo fastsgx` links.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_void;
use core::panic::PanicInfo;

use sgx_types::{sgx_self_report, SGX_FLAGS_DEBUG};

extern "C" {
    fn malloc(size: usize) -> *mut c_void;
    fn memalign(align: usize, size: usize) -> *mut c_void;
    fn realloc(old: *mut c_void, size: usize) -> *mut c_void;
    fn free(old: *mut c_void);
    fn abort() -> !;
}

/// What the SDK's `malloc` aligns to.
const MALLOC_ALIGN: usize = 16;

/// The SDK's heap.
pub struct Heap;

// SAFETY: the SDK's allocator is thread-safe, and returns null or a block of the size asked for.
// Only `memalign` is trusted with an alignment above its own.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: any size is allowed, and a layout's alignment is a power of two.
        unsafe {
            match layout.align() <= MALLOC_ALIGN {
                true => malloc(layout.size()).cast(),
                false => memalign(layout.align(), layout.size()).cast(),
            }
        }
    }

    unsafe fn dealloc(&self, old: *mut u8, _: Layout) {
        // SAFETY: the caller got `old` from this allocator.
        unsafe { free(old.cast()) }
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller got `old` from this allocator with `layout`, and vouches for `size`.
        unsafe {
            if layout.align() <= MALLOC_ALIGN {
                return realloc(old.cast(), size).cast();
            }
            let new: *mut u8 = memalign(layout.align(), size).cast();
            if !new.is_null() {
                new.copy_from_nonoverlapping(old, layout.size().min(size));
                free(old.cast());
            }
            new
        }
    }
}

/// The panic handler. The text leaves only a debug enclave, unless the author has opted in.
pub fn panic(info: &PanicInfo<'_>, reveal: bool) -> ! {
    // SAFETY: the SDK returns null, or the enclave's own report, which it keeps for good.
    let report = unsafe { sgx_self_report().as_ref() };
    let debug = report.is_some_and(|report| report.body.attributes.flags & SGX_FLAGS_DEBUG != 0);
    crate::on_panic((reveal || debug).then_some(info as _));
    // SAFETY: it takes nothing. Only a heap too small to attach with gets this far.
    unsafe { abort() }
}

/// The whole of a generated enclave crate, or all but its allocator.
#[doc(hidden)]
#[macro_export]
macro_rules! standalone {
    ($trusted:ident, stack: $stack:literal, reveal_panics: $reveal:literal) => {
        $crate::standalone!($trusted, stack: $stack, reveal_panics: $reveal, without_allocator);

        #[global_allocator]
        static HEAP: $crate::standalone::Heap = $crate::standalone::Heap;
    };
    ($trusted:ident, stack: $stack:literal, reveal_panics: $reveal:literal, without_allocator) => {
        $crate::__entry!($crate::Program { stack: $stack, ..$trusted::__FASTSGX_PROGRAM });

        #[panic_handler]
        fn panic(info: &::core::panic::PanicInfo<'_>) -> ! {
            $crate::standalone::panic(info, $reveal)
        }
    };
}
