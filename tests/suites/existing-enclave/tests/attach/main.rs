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

/// Stands for the modules above, which cannot be compiled without the SDK.
#[cfg(not(sdk))]
#[test]
#[ignore = "needs SGX_SDK"]
fn an_enclave_that_its_authors_build_can_be_attached() {
    panic!("set SGX_SDK to the folder of Intel's SDK, and run this again");
}
