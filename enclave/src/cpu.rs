//! Random bytes, reports and keys, through the SDK.

use core::mem::transmute;

use fastsgx::__private::backend::{Cpu, CpuError, KeyRequest, Report, TargetInfo, HAS_LINKS};
use sgx_types::{
    sgx_key_request_t, sgx_report_data_t, sgx_report_t, sgx_status_t, sgx_target_info_t,
};

use crate::sys::{free, malloc};

// `sgx_types` declares these as returning an enum, of which a newer SDK may know more values.
extern "C" {
    fn sgx_read_rand(out: *mut u8, len: usize) -> u32;
    fn sgx_create_report(
        target: *const sgx_target_info_t,
        data: *const sgx_report_data_t,
        report: *mut sgx_report_t,
    ) -> u32;
    fn sgx_verify_report(report: *const sgx_report_t) -> u32;
    fn sgx_get_key(request: *const sgx_key_request_t, key: *mut [u8; 16]) -> u32;

}

/// Whether the SDK's `malloc` has room for what making a report or a key takes.
///
/// The simulator does not check for itself. Without memory it aborts in `EREPORT`, and its `EGETKEY`
/// claims success with no key.
pub(crate) fn sdk_has_room() -> bool {
    // SAFETY: the block is freed once, and never used.
    unsafe {
        // Or the compiler may drop the allocation, and assume that it succeeded.
        let block = core::hint::black_box(malloc(8 << 10));
        free(block);
        !block.is_null()
    }
}

/// Makes a call of the SDK that returns an `sgx_status_t`, and is linked only if `HAS_LINKS`.
#[inline(always)]
fn attempt(call: impl FnOnce() -> u32) -> Result<(), CpuError> {
    if !HAS_LINKS {
        return Err(CpuError::Refused);
    }
    if !sdk_has_room() {
        return Err(CpuError::OutOfMemory);
    }
    match sgx_status_t::from_repr(call()) {
        Some(sgx_status_t::SGX_SUCCESS) => Ok(()),
        Some(sgx_status_t::SGX_ERROR_OUT_OF_MEMORY) => Err(CpuError::OutOfMemory),
        Some(sgx_status_t::SGX_ERROR_INVALID_CPUSVN) => Err(CpuError::LaterMicrocode),
        _ => Err(CpuError::Refused),
    }
}

/// Unless `HAS_LINKS`, it names only `sgx_read_rand`, so an enclave links none of the rest.
pub(crate) struct Sdk;

impl Cpu for Sdk {
    fn random(&self, out: &mut [u8]) -> bool {
        // SAFETY: `out` is ours to write. The SDK refuses an empty range.
        out.is_empty() || unsafe { sgx_read_rand(out.as_mut_ptr(), out.len()) } == 0
    }

    fn report(&self, target: &TargetInfo, data: &[u8; 64]) -> Result<Report, CpuError> {
        let (data, mut report) = (sgx_report_data_t { d: *data }, sgx_report_t::default());
        // SAFETY: both structures are plain integers with no padding, and all three lie on our stack.
        unsafe {
            let target = transmute::<TargetInfo, sgx_target_info_t>(*target);
            attempt(|| sgx_create_report(&target, &data, &mut report))?;
            Ok(transmute::<sgx_report_t, Report>(report))
        }
    }

    fn verify(&self, report: &Report) -> Result<(), CpuError> {
        // SAFETY: as in `report`.
        attempt(|| unsafe { sgx_verify_report(&transmute::<Report, sgx_report_t>(*report)) })
    }

    fn key(&self, request: &KeyRequest, out: &mut [u8; 16]) -> Result<(), CpuError> {
        // SAFETY: as in `report`, and `out` is ours to write.
        attempt(|| unsafe {
            sgx_get_key(&transmute::<KeyRequest, sgx_key_request_t>(*request), out)
        })
    }
}
