//! `fastsgx` in an enclave that its authors build and create themselves, against an installed SDK.

#[cfg(sdk)]
mod actors;
#[cfg(sdk)]
mod beside;
#[cfg(sdk)]
mod endings;
#[cfg(sdk)]
#[allow(unsafe_code)]
mod hostile;
#[cfg(sdk)]
mod image;

#[cfg(not(sdk))]
#[test]
fn only_a_machine_with_no_sdk_skips_these_tests() {
    use std::io::{stderr, Write};

    assert!(std::env::var_os("SGX_SDK").unwrap_or_default().is_empty());
    // Not `eprintln!`, whose output the harness would hold back.
    writeln!(stderr(), "skipped: the existing-enclave tests need SGX_SDK to name Intel's SDK")
        .unwrap();
}
