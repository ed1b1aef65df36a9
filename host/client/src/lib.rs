//! For an ordinary program: verifies a fastsgx enclave on another machine, and calls its actors. It needs no SGX, and
//! nothing of Intel's installed.
//!
//! ```no_run
//! use fastsgx_client::{Connect, Policy};
//!
//! # #[fastsgx::interface]
//! # pub trait Store { async fn put(&mut self, key: u64, value: Vec<u8>); }
//! # const MRSIGNER: [u8; 32] = [7; 32];
//! let policy = Policy::signer(MRSIGNER, 1, 2);
//! let store = StoreRef::connect("vault.example:7000", policy)?; // verified before anything is sent
//! store.put(7, b"a secret".to_vec()).wait()?; // or `.await`, under any executor
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For an enclave that speaks HTTP or another protocol over `fastsgx-tls`, give [`tls_config`] to `reqwest`, to
//! `tokio-rustls` or to `rustls` itself.

#![forbid(unsafe_code)]

mod certificate;
mod connect;
mod socket;

pub use certificate::{tls_config, CertificateVerifier};
pub use connect::{Connect, Connecting};
pub use fastsgx_remote::{peer, Options};
pub use fastsgx_tls::{
    Attestation, Certificate, Collateral, Credentials, Error, Identity, IdentityFile,
    IdentityFileError, Objection, Policy, PrivateKey, Refusal, Result, Root, Verifier,
};

/// For `cargo fastsgx verify`, and for our own tests, which play a hostile client. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use fastsgx_tls::__private::split_address;

    pub use crate::socket::{runtime, Socket};
}
