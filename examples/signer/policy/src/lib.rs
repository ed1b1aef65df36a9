//! The enclave that decides what may be signed. It answers only the keys enclave.

#![no_std]
extern crate alloc;

use alloc::{format, string::String};
use fastsgx_attest::Policy;

/// The keys enclave, by the `product-id` in its manifest.
const KEYS: Policy = Policy::own_signer().product_id(1).allow_debug_if_debug();
const MAX_AMOUNT: u64 = 1000;

/// What the keys enclave asks before it signs.
#[fastsgx::interface]
pub trait Rules {
    /// Allows `message`, or says why not.
    #[fastsgx(attested)]
    async fn check(&self, message: &str) -> Result<(), String>;
}

/// Allows small payments, and nothing else.
#[derive(Default)]
pub struct SmallPayments;

impl Rules for SmallPayments {
    async fn check(&self, message: &str) -> Result<(), String> {
        match amount(message) {
            Some(..=MAX_AMOUNT) => Ok(()),
            Some(_) => Err(format!("the amount is over {MAX_AMOUNT}")),
            None => Err("the message is not `pay AMOUNT to NAME`".into()),
        }
    }
}

fn amount(message: &str) -> Option<u64> {
    let (amount, name) = message.strip_prefix("pay ")?.split_once(" to ")?;
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphabetic());
    amount.parse().ok().filter(|_| is_name)
}

fn init() -> fastsgx::Result<()> {
    fastsgx_attest::accept(&[KEYS])
}

fastsgx::enclave! { actors: [SmallPayments as Rules], init: init }
