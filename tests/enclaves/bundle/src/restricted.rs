//! An actor with a restricted method, and one that calls it from another enclave.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use fastsgx_attest::{attest, Policy};
use fastsgx_bundle::{Builder, Graphs};

use crate::table::TableRef;

pub const POLICY: Policy = Policy::own_enclave().allow_debug_if_debug();

/// The words of a long secret, none of which is made until it is asked for.
pub fn secret(seed: u64) -> impl Iterator<Item = u64> {
    (1..=64u64).map(move |index| (seed ^ index).wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

#[fastsgx::interface(with(Graphs))]
pub trait Restricted {
    async fn count(&mut self) -> u64;
    #[fastsgx(attested)]
    async fn invert(&self, word: u64) -> u64;
    async fn flip(&self, word: u64) -> u64 {
        !word
    }
}

#[derive(Default)]
pub struct RestrictedActor(u64);

impl Restricted for RestrictedActor {
    async fn count(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    async fn invert(&self, word: u64) -> u64 {
        if fastsgx_attest::caller().is_some() {
            !word
        } else {
            0
        }
    }
}

#[fastsgx::interface]
pub trait Client {
    /// Calls `invert` with each word of a secret, in one graph. Returns whether all came back right.
    async fn invert_all(
        &self,
        restricted: RestrictedRef,
        attested: bool,
        seed: u64,
    ) -> Result<bool, String>;
    /// Gives each word of a secret to `flip`, in one graph. Returns whether all came back right.
    async fn flip_all(&self, restricted: RestrictedRef, seed: u64) -> bool;
    /// Calls `table.lru(key)` twice.
    async fn ask_twice(&self, table: TableRef, key: u64) -> Option<(u64, u64)>;
}

#[derive(Default)]
pub struct ClientActor;

impl Client for ClientActor {
    async fn invert_all(
        &self,
        mut restricted: RestrictedRef,
        attested: bool,
        seed: u64,
    ) -> Result<bool, String> {
        if attested {
            restricted = attest(&restricted, POLICY).await.map_err(|error| error.to_string())?;
        }
        let graph = {
            let g = Builder::<RestrictedRef>::new();
            let words = g.list::<u64>();
            g.build(words, g.map(words, |word| g.actor().invert(word)))
        };
        let run = graph
            .map_err(|error| error.to_string())?
            .run(&restricted, Vec::from_iter(secret(seed)));
        let inverted = run.await.map_err(|error| error.to_string())?;
        Ok(inverted.into_iter().eq(secret(seed).map(|word| !word)))
    }

    async fn flip_all(&self, restricted: RestrictedRef, seed: u64) -> bool {
        let graph = {
            let g = Builder::<RestrictedRef>::new();
            let words = g.list::<u64>();
            g.build(words, g.map(words, |word| g.actor().flip(word))).unwrap()
        };
        let flipped = graph.run(&restricted, Vec::from_iter(secret(seed))).await.unwrap();
        flipped.into_iter().eq(secret(seed).map(|word| !word))
    }

    async fn ask_twice(&self, table: TableRef, key: u64) -> Option<(u64, u64)> {
        Some((table.lru(key).await.ok()?, table.lru(key).await.ok()?))
    }
}
