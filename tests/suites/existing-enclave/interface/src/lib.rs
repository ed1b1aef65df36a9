//! A crate of its own, since the host cannot link an enclave's crate that has a panic handler.

#![no_std]

/// Keeps the enclave's total.
#[fastsgx::interface]
pub trait Counter {
    /// Adds to the total, and returns the sum.
    async fn add(&self, amount: u64) -> u64;
}
