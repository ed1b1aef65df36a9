//! The actors of the benchmarks. They have an enclave to themselves, so that the one whose workers
//! are measured directly has no worker for actors.

#![no_std]

extern crate alloc;

use alloc::vec::Vec;
use core::mem;

use bench_enclave::{digest, stamp, Tally};
use fastsgx_attest::Policy;
use serde::{Deserialize, Serialize};

/// A struct of three integers.
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct Transfer {
    pub from: u64,
    pub to: u64,
    pub cents: u64,
}

/// A struct that has bytes in it.
#[allow(missing_docs)]
#[derive(Serialize, Deserialize)]
pub struct Upload {
    pub id: u64,
    pub bytes: Vec<u8>,
}

/// What the benchmarks ask of an actor.
#[fastsgx::interface]
pub trait Peer {
    /// The next word.
    async fn ping(&mut self, word: u64) -> u64;
    /// The next word, from a handler that may run beside others.
    async fn ping_shared(&self, word: u64) -> u64;
    /// The sum of the fields.
    async fn sum(&mut self, transfer: Transfer) -> u64;
    /// Pings `other` `trips` times, and returns how many of its answers were right.
    async fn drive(&mut self, other: PeerRef, trips: u64) -> u64;

    /// Attests `other`, and keeps the handle for the next two methods.
    async fn befriend(&mut self, other: PeerRef);
    /// As `drive`, over the link.
    async fn drive_friend(&mut self, trips: u64) -> u64;
    /// Has the friend digest `len` bytes `trips` times, and returns how many answers were right.
    async fn feed_friend(&mut self, len: usize, trips: u64) -> u64;

    /// The [`digest`] of bytes that the caller gives up.
    async fn digest(&mut self, bytes: Vec<u8>) -> u64;
    /// The [`digest`] of bytes that the caller keeps.
    async fn digest_slice(&mut self, bytes: &[u8]) -> u64;
    /// The [`digest`] of the bytes in a struct.
    async fn digest_upload(&mut self, upload: Upload) -> u64;

    /// Tallies one word of a stream.
    async fn item(&mut self, word: u64);
    /// Ends a stream, and returns its [`Tally`].
    async fn end(&mut self) -> [u8; 24];

    /// Computes [`grind`].
    async fn work(&mut self, seed: u64) -> u64;
}

/// The one [`Peer`], for an enclave or for the host.
#[derive(Default)]
pub struct Responder(Tally, Option<PeerRef>);

const SAME_ENCLAVE: Policy = Policy::own_enclave().allow_debug_if_debug();

impl Peer for Responder {
    async fn ping(&mut self, word: u64) -> u64 {
        word.wrapping_add(1)
    }

    async fn ping_shared(&self, word: u64) -> u64 {
        word.wrapping_add(1)
    }

    async fn sum(&mut self, transfer: Transfer) -> u64 {
        transfer.from.wrapping_add(transfer.to).wrapping_add(transfer.cents)
    }

    async fn drive(&mut self, other: PeerRef, trips: u64) -> u64 {
        let mut right = 0;
        for word in 0..trips {
            right += u64::from(other.ping(word).await.is_ok_and(|next| next == word + 1));
        }
        right
    }

    async fn befriend(&mut self, other: PeerRef) {
        self.1 = fastsgx_attest::attest(&other, SAME_ENCLAVE).await.ok();
    }

    async fn drive_friend(&mut self, trips: u64) -> u64 {
        let Some(friend) = self.1.clone() else { return 0 };
        self.drive(friend, trips).await
    }

    async fn feed_friend(&mut self, len: usize, trips: u64) -> u64 {
        let Some(friend) = &self.1 else { return 0 };
        let (mut bytes, mut right) = (alloc::vec![0; len], 0);
        for trip in 0..trips {
            let expected = stamp(&mut bytes, trip);
            right += u64::from(friend.digest_slice(&bytes).await == Ok(expected));
        }
        right
    }

    async fn digest(&mut self, bytes: Vec<u8>) -> u64 {
        digest(&bytes)
    }

    async fn digest_slice(&mut self, bytes: &[u8]) -> u64 {
        digest(bytes)
    }

    async fn digest_upload(&mut self, upload: Upload) -> u64 {
        digest(&upload.bytes)
    }

    async fn item(&mut self, word: u64) {
        self.0.add(word);
    }

    async fn end(&mut self) -> [u8; 24] {
        mem::take(&mut self.0).to_bytes()
    }

    async fn work(&mut self, seed: u64) -> u64 {
        grind(seed)
    }
}

/// About 100 µs of arithmetic, in which each step needs the one before.
pub fn grind(seed: u64) -> u64 {
    (0..50_000).fold(seed, |word, step| (word ^ word >> 29).wrapping_mul(0x2545_f491) ^ step)
}

fastsgx::enclave! { actors: [Responder as Peer], init: || fastsgx_attest::accept(&[SAME_ENCLAVE]) }
