//! The allocator, the panic handler and the check of a pointer, on the SDK's libraries.

use core::alloc::{GlobalAlloc, Layout};
use core::ffi::c_void;

extern "C" {
    fn memalign(align: usize, size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
    fn sgx_is_outside_enclave(start: *const u8, len: usize) -> i32;
}

/// The check that a `[user_check]` pointer needs.
pub fn is_outside(start: *const u8, len: usize) -> bool {
    // SAFETY: it only compares addresses.
    !start.is_null() && unsafe { sgx_is_outside_enclave(start, len) } == 1
}

struct Heap;

#[global_allocator]
static HEAP: Heap = Heap;

// SAFETY: the SDK's allocator is thread-safe, and returns null or a block as asked for.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: a layout's alignment is a power of two.
        unsafe { memalign(layout.align(), layout.size()).cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller got `block` from `alloc`.
        unsafe { free(block.cast()) }
    }
}

/// Only the enclave's build aborts. The workspace's may have `std`, and its handler.
#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    extern "C" {
        fn abort() -> !;
    }
    // SAFETY: it takes nothing.
    unsafe { abort() }
}
