//! What `sgx_dcap_ql_wrapper.h` and `sgx_default_quote_provider.h` declare. `host/cli/tests/tool/bindings.rs` compares
//! this with them.

use core::ffi::c_char;

/// A `quote3_error_t`.
pub type Status = u32;
pub const SUCCESS: Status = 0;

/// An `sgx_target_info_t`.
#[repr(C, align(8))]
pub struct TargetInfo(pub [u8; 512]);

/// An `sgx_report_t`.
#[repr(C, align(8))]
pub struct Report(pub [u8; 432]);

/// An `sgx_ql_qve_collateral_t`.
#[repr(C)]
pub struct Collateral {
    pub version: u32,
    pub tee_type: u32,
    pub pck_crl_issuer_chain: *mut c_char,
    pub pck_crl_issuer_chain_size: u32,
    pub root_ca_crl: *mut c_char,
    pub root_ca_crl_size: u32,
    pub pck_crl: *mut c_char,
    pub pck_crl_size: u32,
    pub tcb_info_issuer_chain: *mut c_char,
    pub tcb_info_issuer_chain_size: u32,
    pub tcb_info: *mut c_char,
    pub tcb_info_size: u32,
    pub qe_identity_issuer_chain: *mut c_char,
    pub qe_identity_issuer_chain_size: u32,
    pub qe_identity: *mut c_char,
    pub qe_identity_size: u32,
}

pub const GET_TARGET_INFO: &str = "sgx_qe_get_target_info";
pub type GetTargetInfo = unsafe extern "C" fn(*mut TargetInfo) -> Status;

pub const GET_QUOTE_SIZE: &str = "sgx_qe_get_quote_size";
pub type GetQuoteSize = unsafe extern "C" fn(*mut u32) -> Status;

pub const GET_QUOTE: &str = "sgx_qe_get_quote";
pub type GetQuote = unsafe extern "C" fn(*const Report, u32, *mut u8) -> Status;

pub const GET_COLLATERAL: &str = "sgx_ql_get_quote_verification_collateral";
pub type GetCollateral =
    unsafe extern "C" fn(*const u8, u16, *const c_char, *mut *mut Collateral) -> Status;

pub const FREE_COLLATERAL: &str = "sgx_ql_free_quote_verification_collateral";
pub type FreeCollateral = unsafe extern "C" fn(*mut Collateral) -> Status;
