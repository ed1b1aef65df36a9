//! An enclave that keeps a total. Its own ecalls and its `fastsgx` workers both add to it.

#![no_std]
#![allow(unsafe_code)]

#[cfg(feature = "actors")]
pub mod actors;
mod ecalls;
mod runtime;
#[cfg(not(feature = "actors"))]
pub mod workers;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

static TOTAL: AtomicU64 = AtomicU64::new(0);

/// Adds to the total, and returns the sum. Panics if that overflows.
fn add(amount: u64) -> u64 {
    TOTAL.fetch_add(amount, Relaxed).checked_add(amount).expect("the total overflowed")
}

/// Makes the enclave's own ocall.
fn notify(word: u64) {
    extern "C" {
        fn tally_notify(word: u64) -> u32;
    }
    // SAFETY: this is the proxy that `sgx_edger8r` makes from `tally.edl`.
    unsafe { tally_notify(word) };
}
