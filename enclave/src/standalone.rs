//! The allocator and the panic handler of an enclave that `cargo fastsgx` links.

use core::alloc::{GlobalAlloc, Layout};

use core::panic::PanicInfo;

use sgx_types::{sgx_self_report, SGX_FLAGS_DEBUG};

use crate::sys::{abort, free, malloc, memalign, realloc};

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

/// Whether this is known to be a debug enclave.
static DEBUG: spin::Once<bool> = spin::Once::new();

/// Runs before each ecall. The panic handler cannot find this out for itself, because the simulator
/// allocates to make a report, and the panic may be for want of memory.
pub fn note_debug_flag() {
    if !DEBUG.is_completed() && crate::cpu::sdk_has_room() {
        DEBUG.call_once(|| {
            // SAFETY: the SDK returns null, or the enclave's own report, which it keeps for good.
            let report = unsafe { sgx_self_report().as_ref() };
            report.is_some_and(|report| report.body.attributes.flags & SGX_FLAGS_DEBUG != 0)
        });
    }
}

/// The panic handler. The text leaves only a debug enclave, unless the author has opted in.
pub fn panic(info: &PanicInfo<'_>, reveal: bool) -> ! {
    // Without `std`, a failed allocation is a panic, and the only one in that file of the library.
    let out_of_memory =
        info.location().is_some_and(|at| at.file().ends_with("library/alloc/src/alloc.rs"));
    let reveal = reveal || DEBUG.get() == Some(&true);
    crate::panic::end_enclave(out_of_memory, reveal.then_some(info as _));
    // SAFETY: it takes nothing. Only a thread that came in by another ecall gets this far.
    unsafe { abort() }
}

/// The whole of a generated enclave crate, or all but its allocator.
#[doc(hidden)]
#[macro_export]
macro_rules! standalone {
    ($trusted:ident, stack: $stack:literal, reveal_panics: $reveal:literal) => {
        $crate::standalone!($trusted, stack: $stack, reveal_panics: $reveal, without_allocator);

        #[global_allocator]
        static HEAP: $crate::ReservingAllocator<$crate::standalone::Heap> =
            $crate::ReservingAllocator::new($crate::standalone::Heap);
    };
    ($trusted:ident, stack: $stack:literal, reveal_panics: $reveal:literal, without_allocator) => {
        $crate::__entry!({
            $crate::standalone::note_debug_flag();
            $crate::Program { stack: $stack, ..$trusted::__FASTSGX_PROGRAM }
        });

        #[panic_handler]
        fn panic(info: &::core::panic::PanicInfo<'_>) -> ! {
            $crate::standalone::panic(info, $reveal)
        }
    };
}
