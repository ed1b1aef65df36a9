//! The enclave that the soak test wears out. It judges nothing: the host checks every answer.

#![no_std]

extern crate alloc;

mod account;
mod crypto;
mod echo;
mod reporter;
mod tally;
mod transfer;

use fastsgx_attest::Policy;

pub use account::{Account, AccountRef};
pub use crypto::{Crypto, CryptoRef};
pub use echo::PANIC;
pub use reporter::{Observer, ObserverRef, Reporter, ReporterActor, ReporterRef, Route};
pub use tally::{Tally, TallyRef};
pub use transfer::{Transfer, TransferRef};

/// The text of every panic that the soak asks for.
pub const ON_PURPOSE: &str = "the soak asked for this panic";

/// Every load of this crate.
const FAMILY: Policy = Policy::own_enclave().allow_debug_if_debug();

/// A sum that depends on `start`, and on each byte and its place.
pub fn digest(start: u64, bytes: &[u8]) -> u64 {
    bytes.iter().fold(start, |sum, &byte| sum.wrapping_mul(31).wrapping_add(byte.into()))
}

/// Lets the other loads make links to this one.
fn init() -> fastsgx::Result<()> {
    fastsgx_attest::accept(&[FAMILY])
}

fastsgx::enclave! {
    actors: [
        account::AccountActor as Account,
        ReporterActor as Reporter,
        crypto::CryptoActor as Crypto,
        tally::TallyActor as Tally,
        transfer::TransferActor as Transfer,
    ],
    init: init,
    start: echo::serve,
}
