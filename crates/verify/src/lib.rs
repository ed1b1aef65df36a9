//! Checks the quote and the certificate of an SGX enclave on another machine, with nothing of Intel's installed.
//!
//! Most programs use this through `fastsgx-client` or `fastsgx-tls`, which export its types.
//!
//! ```
//! use fastsgx_verify::{Policy, Refusal, Verifier};
//!
//! # const SIGNER: [u8; 32] = [7; 32];
//! let verifier = Verifier::new(Policy::signer(SIGNER, 1, 2)).accept_advisory("INTEL-SA-00615");
//! let now = std::time::UNIX_EPOCH.elapsed().unwrap();
//! let refusal = verifier.verify_certificate(b"no certificate", now).unwrap_err();
//! assert!(matches!(refusal, Refusal::Malformed(_)));
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod certificate;
mod collateral;
mod identity_file;
mod issue;
mod quote;
mod refusal;
mod verifier;

pub use certificate::Certificate;
pub use collateral::Collateral;
pub use fastsgx_attest::{Identity, Objection, Policy};
pub use identity_file::{IdentityFile, IdentityFileError};
pub use quote::{Attestation, Root};
pub use refusal::Refusal;
pub use verifier::Verifier;

/// What our other crates need. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use crate::certificate::{attested_certificate, certificate_report_data};
    pub use crate::issue::{issue, Draft};
    pub use crate::quote::{platform_of, TEST_ROOT};
    pub use crate::verifier::{own_identity, EARLIEST_TIME};
}
