//! The SGX device, which programs look for before they open the loader. These replace the two
//! functions of the C library with which Rust's `std` finds and opens a file.

use std::ffi::{c_char, c_int, c_uint, c_void, CStr};

/// # Safety
///
/// `path` must be null or a C string.
unsafe fn redirect(path: *const c_char) -> *const c_char {
    // SAFETY: the caller vouches for the string.
    let is_device = !path.is_null() && unsafe { CStr::from_ptr(path) } == c"/dev/sgx_enclave";
    if is_device && crate::is_enabled() {
        c"/dev/zero".as_ptr()
    } else {
        path
    }
}

#[no_mangle]
unsafe extern "C" fn statx(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mask: c_uint,
    found: *mut c_void,
) -> c_int {
    // SAFETY: the arguments are the caller's, for this same call.
    unsafe { libc::syscall(libc::SYS_statx, folder, redirect(path), flags, mask, found) as c_int }
}

/// In C the mode is optional. The kernel reads it only with the flags that require it.
#[no_mangle]
unsafe extern "C" fn open64(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
    // SAFETY: the arguments are the caller's, for this same call.
    unsafe { libc::syscall(libc::SYS_openat, libc::AT_FDCWD, redirect(path), flags, mode) as c_int }
}
