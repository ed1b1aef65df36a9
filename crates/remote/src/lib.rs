//! Calls to an enclave's actors from other machines, with nobody in between able to read or forge them.
//!
//! An enclave serves an actor at a [`Server`], and listens:
//!
//! ```
//! use fastsgx_remote::{Clients, Server};
//!
//! #[fastsgx::interface]
//! pub trait Hasher {
//!     async fn checksum(&self, secret: &[u8]) -> u8;
//! }
//!
//! struct Xor;
//!
//! impl Hasher for Xor {
//!     async fn checksum(&self, secret: &[u8]) -> u8 {
//!         secret.iter().fold(0, |sum, byte| sum ^ byte)
//!     }
//! }
//!
//! async fn listen() -> fastsgx_remote::Result<()> {
//!     let server = Server::new(Clients::anyone())?;
//!     HasherRef::serve(&server, Xor)?;
//!     server.listen(([0, 0, 0, 0], 7000)).await?;
//!     Ok(())
//! }
//!
//! // In an enclave on another machine. An ordinary program uses `fastsgx-client`.
//! async fn call(secret: &[u8]) -> fastsgx_remote::Result<u8> {
//!     use fastsgx_remote::{Connect, Policy};
//!     let hasher = HasherRef::connect("hasher.example:7000", Policy::own_signer()).await?;
//!     Ok(hasher.checksum(secret).await?)
//! }
//! ```
//!
//! The host program serves the sockets with `fastsgx_host_io::serve`, and the quotes with `fastsgx_host_quote::serve`.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

mod channel;
mod frame;
mod lock;
mod outbox;

mod client;
mod server;

pub use client::{peer, Connect, Options};
pub use fastsgx_tls::{
    Attestation, Clients, Credentials, Error, Identity, Peer, Policy, Refusal, Result, Roots,
    Verifier,
};
pub use server::{caller, Listener, Server};

/// What `fastsgx-client` and our tests need. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use crate::channel::{Channel, PROTOCOL};
    pub use crate::client::{connect, Executor};
    pub use crate::frame::{encode, Decoder, FromClient, FromServer, Payload};
}
