//! The enclave that the soak test wears out. It judges nothing: the host checks every answer.

#![no_std]

extern crate alloc;

mod account;
mod clerk;
mod echo;
mod keeper;
mod porter;

use fastsgx_attest::Policy;

pub use account::{Account, AccountRef};
pub use clerk::{Clerk, ClerkRef, Route, Scribe, Witness, WitnessRef};
pub use echo::PANIC;
pub use keeper::{Keeper, KeeperRef};
pub use porter::{Porter, PorterRef};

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
        account::Savings as Account,
        Scribe as Clerk,
        keeper::Cellar as Keeper,
        porter::Lodge as Porter,
    ],
    init: init,
    start: echo::serve,
}
