//! What the words of a message mean. Nothing here sends or receives.
//!
//! A request is three words, its [`envelope`], and some bytes:
//!
//! ```text
//! ticket | subject | control word | arguments ... | tail
//! ```
//!
//! The control word and the subject make up a [`Command`](command::Command), which says what the
//! request asks for. The [`tail`] holds the request's call [`chain`], and any part of the command that
//! does not fit the subject. A [`reply`] is two words and some bytes.

pub mod abi;
pub(crate) mod chain;
pub(crate) mod command;
pub(crate) mod envelope;
pub(crate) mod ids;
pub(crate) mod interface;
pub(crate) mod reply;
pub(crate) mod tail;

/// Whether `fastsgx-attest` is in the build, as it is unless an enclave turns links off. Without it no message is taken for encrypted, and the
/// optimizer removes all the code for links.
pub const HAS_LINKS: bool = cfg!(feature = "attest");

/// Whether `fastsgx-remote` is in the build. Without it the optimizer removes all the code for remote calls.
pub(crate) const HAS_REMOTE: bool = cfg!(feature = "remote");
