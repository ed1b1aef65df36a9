//! An actor with a restricted method, and one that calls it from another enclave.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use fastsgx_attest::{attest, Policy};
use fastsgx_bundle::{Builder, Graphs};

use crate::shelf::ShelfRef;

pub const KIN: Policy = Policy::own_enclave().allow_debug_if_debug();

/// The words of a long secret, none of which is made until it is asked for.
pub fn secret(seed: u64) -> impl Iterator<Item = u64> {
    (1..=64u64).map(move |place| (seed ^ place).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[fastsgx::interface(with(Graphs))]
pub trait Safe {
    async fn knock(&mut self) -> u64;
    #[fastsgx(attested)]
    async fn open(&self, word: u64) -> u64;
}

#[derive(Default)]
pub struct Strongbox(u64);

impl Safe for Strongbox {
    async fn knock(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    async fn open(&self, word: u64) -> u64 {
        if fastsgx_attest::caller().is_some() {
            !word
        } else {
            0
        }
    }
}

#[fastsgx::interface]
pub trait Agent {
    /// Opens the safe with each word of a secret, in one graph. Returns whether all came back right.
    async fn raid(&self, safe: SafeRef, attested: bool, seed: u64) -> Result<bool, String>;
    /// Calls `shelf.lru(key)` twice.
    async fn ask_twice(&self, shelf: ShelfRef, key: u64) -> Option<(u64, u64)>;
}

#[derive(Default)]
pub struct Visitor;

impl Agent for Visitor {
    async fn raid(&self, mut safe: SafeRef, attested: bool, seed: u64) -> Result<bool, String> {
        if attested {
            safe = attest(&safe, KIN).await.map_err(|error| error.to_string())?;
        }
        let graph = {
            let g = Builder::<SafeRef>::new();
            let words = g.list::<u64>();
            g.build(words, g.map(words, |word| g.actor().open(word)))
        };
        let run =
            graph.map_err(|error| error.to_string())?.run(&safe, Vec::from_iter(secret(seed)));
        let opened = run.await.map_err(|error| error.to_string())?;
        Ok(opened.into_iter().eq(secret(seed).map(|word| !word)))
    }

    async fn ask_twice(&self, shelf: ShelfRef, key: u64) -> Option<(u64, u64)> {
        Some((shelf.lru(key).await.ok()?, shelf.lru(key).await.ok()?))
    }
}
