//! Asking the kernel for a page in a way that it can refuse.
//!
//! The kernel adds a page when `EACCEPT` faults on it. If it will not, the fault goes to the enclave,
//! and the SDK's own `EACCEPT` has no way to survive that. So we first run one of our own, which
//! describes the page as read-only. The CPU adds every page as writable, so this one accepts nothing
//! and changes nothing, whatever the host does. If it faults, [`skip_refused`] steps over it.

use core::arch::asm;
use core::ffi::{c_int, c_void};

use super::sys::{CONTINUE_EXECUTION, CONTINUE_SEARCH};

const EACCEPT: u64 = 5;
const ENCLU_BYTES: u64 = 3;
const PAGE_FAULT: u32 = 14;
/// In place of `EACCEPT`'s status, which is a small number.
const REFUSED: u64 = u64::MAX;

/// A SECINFO.
#[repr(C, align(64))]
struct Description([u64; 8]);

static NEW_AND_READ_ONLY: Description = {
    const READABLE: u64 = 1;
    const PENDING: u64 = 1 << 3;
    const REGULAR: u64 = 2 << 8;
    Description([REGULAR | PENDING | READABLE, 0, 0, 0, 0, 0, 0, 0])
};

/// The start of the SDK's `sgx_exception_info_t`.
#[repr(C)]
pub struct Exception {
    rax: u64,
    _rcx: u64,
    rdx: u64,
    rbx: u64,
    _other_registers: [u64; 13],
    rip: u64,
    vector: u32,
}

extern "C" {
    pub fn sgx_register_exception_handler(
        is_first: c_int,
        handler: extern "C" fn(&mut Exception) -> c_int,
    ) -> *mut c_void;
    pub fn sgx_unregister_exception_handler(registration: *mut c_void) -> c_int;
}

/// Has the kernel add `page` unless it is there, and returns whether it is.
///
/// # Safety
///
/// It must be a page of the enclave. A fault on it must reach [`skip_refused`].
pub unsafe fn request(page: *mut u8) -> bool {
    let status: u64;
    // SAFETY: the instruction changes only RAX and the flags. The compiler reserves RBX, so that is
    // swapped in and out. Without `nostack`, the stack is aligned as the SDK's handler requires.
    unsafe {
        asm!(
            "xchg rbx, rsi",
            "lea rdx, [rip + 2f]",
            "2: enclu",
            "xchg rbx, rsi",
            inout("rax") EACCEPT => status,
            in("rsi") &NEW_AND_READ_ONLY,
            in("rcx") page,
            out("rdx") _,
        );
    }
    status != REFUSED
}

/// An exception handler for the SDK. It knows the instruction of [`request`] by its registers: RDX
/// holds its own address, and RBX our description.
pub extern "C" fn skip_refused(exception: &mut Exception) -> c_int {
    let description = &NEW_AND_READ_ONLY as *const Description as u64;
    let Exception { vector, rdx, rbx, rip, .. } = *exception;
    if (vector, rdx, rbx) != (PAGE_FAULT, rip, description) {
        return CONTINUE_SEARCH;
    }
    exception.rax = REFUSED;
    exception.rip += ENCLU_BYTES;
    CONTINUE_EXECUTION
}
