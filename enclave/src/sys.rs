//! What this crate uses of the SDK's C library.

use core::ffi::{c_int, c_void};

extern "C" {
    pub(crate) fn malloc(size: usize) -> *mut c_void;
    pub(crate) fn memalign(align: usize, size: usize) -> *mut c_void;
    pub(crate) fn realloc(old: *mut c_void, size: usize) -> *mut c_void;
    pub(crate) fn free(old: *mut c_void);
    pub(crate) fn abort() -> !;
    pub(crate) fn __errno_location() -> *mut c_int;
}
