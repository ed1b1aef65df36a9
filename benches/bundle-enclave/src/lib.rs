//! The actor of the benchmarks of graphs and memoization.

#![no_std]

use fastsgx_bundle::{Graphs, Lru};

/// What the benchmarks ask of it. `flip` does not depend on the sum, so nothing need invalidate it.
#[fastsgx::interface(with(Graphs))]
pub trait Counter {
    /// Adds `word` to the sum, and returns the next word.
    #[fastsgx(manual_invalidation)]
    async fn next(&mut self, word: u64) -> u64;
    /// Takes the sum, which starts again from zero.
    #[fastsgx(manual_invalidation)]
    async fn take(&mut self) -> u64;
    /// The word's complement.
    #[fastsgx(memoize = Lru<1024>)]
    async fn flip(&self, word: u64) -> u64;
}

/// The one [`Counter`].
#[derive(Default)]
pub struct Sum(u64);

impl Counter for Sum {
    async fn next(&mut self, word: u64) -> u64 {
        self.0 = self.0.wrapping_add(word);
        word.wrapping_add(1)
    }

    async fn take(&mut self) -> u64 {
        core::mem::take(&mut self.0)
    }

    async fn flip(&self, word: u64) -> u64 {
        !word
    }
}

fastsgx::enclave! { actors: [Sum as Counter] }
