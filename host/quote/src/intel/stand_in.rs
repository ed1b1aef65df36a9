//! Our calls, against functions that have the types of Intel's and behave as its source does.

#![allow(unsafe_code)]

use std::ffi::{c_char, CStr};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use super::*;
use crate::test_platform::TestPlatform;

const QUOTE_BYTES: u32 = 500;
const NO_COLLATERAL: sys::Status = 0xe01b;

static FREED: AtomicUsize = AtomicUsize::new(0);

fn published() -> Collateral {
    TestPlatform::default().collateral_at(Duration::from_secs(1 << 31))
}

unsafe extern "C" fn get_target_info(target: *mut sys::TargetInfo) -> sys::Status {
    // SAFETY: the caller gives room for one.
    unsafe { target.write(sys::TargetInfo([7; 512])) };
    sys::SUCCESS
}

unsafe extern "C" fn get_quote_size(len: *mut u32) -> sys::Status {
    // SAFETY: the caller gives room for one.
    unsafe { len.write(QUOTE_BYTES) };
    sys::SUCCESS
}

unsafe extern "C" fn get_quote(
    report: *const sys::Report,
    len: u32,
    quote: *mut u8,
) -> sys::Status {
    // SAFETY: the caller gives one report, and room for `len` bytes.
    unsafe { quote.write_bytes((*report).0[431], len as usize) };
    sys::SUCCESS
}

/// Each part ends with a NUL, which its size counts. The root's list is in hexadecimal, as a PCCS sends it.
unsafe extern "C" fn get_collateral(
    fmspc: *const u8,
    len: u16,
    authority: *const c_char,
    out: *mut *mut sys::Collateral,
) -> sys::Status {
    // SAFETY: the caller gives `len` bytes, and a C string.
    let asked =
        unsafe { (slice::from_raw_parts(fmspc, len.into()), CStr::from_ptr(authority).to_bytes()) };
    if asked != (&[1, 2, 3, 4, 5, 6], b"platform") {
        return NO_COLLATERAL;
    }
    let part = |bytes: &[u8]| {
        let part = [bytes, b"\0"].concat().leak();
        (part.as_mut_ptr().cast::<c_char>(), part.len() as u32)
    };
    let it = published();
    // SAFETY: null pointers and zeros are valid for every field.
    let mut raw: sys::Collateral = unsafe { std::mem::zeroed() };
    (raw.tcb_info, raw.tcb_info_size) = part(it.tcb_info.as_bytes());
    (raw.tcb_info_issuer_chain, raw.tcb_info_issuer_chain_size) =
        part(it.tcb_info_issuer_chain.as_bytes());
    (raw.pck_crl, raw.pck_crl_size) = part(&it.pck_crl);
    (raw.root_ca_crl, raw.root_ca_crl_size) = part(hex::encode(it.root_ca_crl).as_bytes());
    (raw.pck_crl_issuer_chain, raw.pck_crl_issuer_chain_size) =
        part(it.pck_crl_issuer_chain.as_bytes());
    (raw.qe_identity, raw.qe_identity_size) = part(it.qe_identity.as_bytes());
    (raw.qe_identity_issuer_chain, raw.qe_identity_issuer_chain_size) =
        part(it.qe_identity_issuer_chain.as_bytes());
    // SAFETY: the caller gives room for one pointer.
    unsafe { out.write(Box::into_raw(Box::new(raw))) };
    sys::SUCCESS
}

unsafe extern "C" fn free_collateral(raw: *mut sys::Collateral) -> sys::Status {
    // SAFETY: `get_collateral` made it.
    drop(unsafe { Box::from_raw(raw) });
    FREED.fetch_add(1, SeqCst);
    sys::SUCCESS
}

#[test]
fn quotes_and_collateral_are_copied_whole_and_a_status_becomes_a_sentence() {
    let libraries =
        Libraries { get_target_info, get_quote_size, get_quote, get_collateral, free_collateral };
    assert_eq!(libraries.target().unwrap(), [7; 512]);
    assert_eq!(libraries.quote(&[9; 432]).unwrap(), [9; QUOTE_BYTES as usize]);
    assert_eq!(libraries.collateral([1, 2, 3, 4, 5, 6], "platform").unwrap(), published());
    let error = libraries.collateral([0; 6], "platform").unwrap_err();
    test_helpers::assert_says(error, &["has no collateral for this model", "pccsadmin"]);
    assert_eq!(FREED.load(SeqCst), 1);
}
