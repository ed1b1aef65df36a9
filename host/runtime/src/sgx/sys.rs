//! The C types that `sgx_types` lacks, or declares only for linking. A test checks each against
//! the SDK's headers and `sgx_edger8r`'s output.
//!
//! A status is a `u32`, because a newer loader can return one that `sgx_status_t` does not list.

use std::ffi::{c_char, c_int, c_void};

use sgx_types::{sgx_enclave_id_t, sgx_launch_token_t, sgx_misc_attribute_t};

/// `sgx_create_enclave`.
pub type CreateEnclave = unsafe extern "C" fn(
    *const c_char,
    c_int,
    *mut sgx_launch_token_t,
    *mut c_int,
    *mut sgx_enclave_id_t,
    *mut sgx_misc_attribute_t,
) -> u32;

/// `sgx_destroy_enclave`.
pub type DestroyEnclave = unsafe extern "C" fn(sgx_enclave_id_t) -> u32;

/// `sgx_ecall`.
pub type Ecall = unsafe extern "C" fn(sgx_enclave_id_t, c_int, *const c_void, *mut c_void) -> u32;

/// The untrusted proxy `fastsgx_ecall`.
pub type EcallProxy = unsafe extern "C" fn(sgx_enclave_id_t, *mut u64) -> u32;

/// `ms_fastsgx_ecall_t`.
#[repr(C)]
pub struct EcallArguments {
    /// The frame.
    pub frame: *mut u64,
}

/// `ms_fastsgx_ocall_t`.
#[repr(C)]
pub struct OcallArguments {
    /// The frame.
    pub frame: *mut u64,
    /// A panic's text, or null.
    pub text: *const u8,
    /// The length of the text.
    pub len: usize,
}

/// The ocall table of an enclave whose EDL is `fastsgx.edl` alone.
#[repr(C)]
pub struct OcallTable {
    /// How many bridges follow.
    pub count: usize,
    /// The bridge to `fastsgx_ocall`.
    pub bridges: [unsafe extern "C" fn(*mut c_void) -> u32; 1],
}
