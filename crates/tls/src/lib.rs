//! TLS 1.3 that ends inside an enclave, as a server and as a client. The host carries only ciphertext.
//!
//! An enclave's [`Credentials::attested`] hold a key that it has made itself, and a quote that says so. A client on
//! another machine checks that with a [`Verifier`], and so knows which enclave it has reached.
//!
//! ```
//! use fastsgx_io::{Read, Write};
//! use fastsgx_tls::{Acceptor, Clients, Credentials, TlsListener, TlsStream};
//!
//! async fn echo_server(port: u16) -> fastsgx_tls::Result<()> {
//!     let acceptor = Acceptor::new(Credentials::attested().await?, Clients::anyone());
//!     let mut listener = TlsListener::bind(([0, 0, 0, 0], port), acceptor).await?;
//!     loop {
//!         let (stream, _address) = listener.accept().await?;
//!         fastsgx::spawn(echo(stream))?;
//!     }
//! }
//!
//! async fn echo(mut stream: TlsStream) -> fastsgx_tls::Result<()> {
//!     let mut bytes = [0; 4096];
//!     loop {
//!         match stream.read(&mut bytes).await? {
//!             0 => return stream.shutdown().await,
//!             len => stream.write_all(&bytes[..len]).await?,
//!         }
//!     }
//! }
//! ```
//!
//! The host program serves the sockets with `fastsgx_host_io::serve`, and the quotes with `fastsgx_host_quote::serve`.
//! To call an actor and not to exchange bytes, use `fastsgx-remote`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod acceptor;
mod admission;
mod connector;
mod credentials;
mod error;
mod exporter;
mod key;
mod listener;
mod peer;
mod provider;
mod quoting;
mod roots;
mod session;
mod stream;
mod transport;
mod trust;

pub use acceptor::{Acceptor, Clients};
pub use connector::Connector;
pub use credentials::Credentials;
pub use error::{Error, Result};
pub use fastsgx_verify::{
    Attestation, Certificate, Collateral, Identity, IdentityFile, IdentityFileError, Objection,
    Policy, Refusal, Root, Verifier,
};
pub use key::PrivateKey;
pub use listener::TlsListener;
pub use peer::{Peer, PeerCertificate};
pub use roots::Roots;
pub use stream::{TlsReader, TlsStream, TlsWriter};

/// What our other crates need. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use crate::admission::{accept_all, Listening, Slot, HEADROOM};
    pub use crate::connector::{open, split_address};
    pub use crate::provider::provider;
    pub use crate::quoting::{prove_fresh, verify_fresh, Prover, Quoter, QuoterRef};
    pub use crate::session::{Session, PARSING_COST};
    pub use crate::transport::{unix_time, within, Timer, Transport};
    pub use crate::trust::{client_config, verify_signature, verify_tls12_signature};
}
