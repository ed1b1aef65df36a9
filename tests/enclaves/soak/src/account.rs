//! An actor that runs graphs and memoizes.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastsgx_bundle::{Graphs, Lru};

/// A running total.
#[fastsgx::interface(with(Graphs))]
pub trait Account {
    /// Adds to the total, and returns it.
    async fn add(&mut self, amount: u64) -> u64;
    /// The total plus `key`, and how often this handler had run before, which gives a hit away.
    #[fastsgx(memoize = Lru<4>)]
    async fn quote(&self, key: u64) -> (u64, u64);
}

/// The account.
#[derive(Default)]
pub(crate) struct AccountActor {
    total: u64,
    quotes: AtomicU64,
}

impl Account for AccountActor {
    async fn add(&mut self, amount: u64) -> u64 {
        self.total += amount;
        self.total
    }

    async fn quote(&self, key: u64) -> (u64, u64) {
        (self.total + key, self.quotes.fetch_add(1, Relaxed))
    }
}
