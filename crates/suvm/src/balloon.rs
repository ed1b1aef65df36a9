//! Letting another side resize a store's cache.

use core::ops::RangeInclusive;

use fastsgx::Here;

use crate::{Error, Result, Rule, Store};

/// A cache that a [`Budget`](crate::Budget) can resize, which Eleos calls ballooning.
/// [`Store::offer_cache`] serves one.
#[fastsgx::interface]
pub trait Balloon {
    /// Its minimum and maximum size in bytes, the bytes allocated in its store, and its misses.
    #[doc(hidden)]
    async fn demand(&self) -> (u64, u64, u64, u64);

    /// Sets its limit as near to `bytes` as it accepts. Returns the most heap that it can now
    /// take. That is more than the limit if pinned pages kept it from shrinking.
    #[doc(hidden)]
    async fn resize(&self, bytes: u64) -> u64;
}

struct Offer {
    store: Store,
    min: u64,
    max: u64,
}

impl Balloon for Offer {
    async fn demand(&self) -> (u64, u64, u64, u64) {
        let stats = self.store.stats();
        (self.min, self.max, stats.used_bytes as u64, stats.misses)
    }

    async fn resize(&self, bytes: u64) -> u64 {
        self.store.set_cache_bytes(bytes.clamp(self.min, self.max) as usize);
        let stats = self.store.stats();
        stats.cache_limit_bytes.max(stats.cached_bytes) as u64
    }
}

impl Store {
    /// Lets the host resize the cache within `bytes`, for as long as the handle lives. The host
    /// finds it with `BalloonRef::lookup`, and learns how much is allocated and how often the cache
    /// misses. The enclave must be one that serves actors.
    pub fn offer_cache(&self, bytes: RangeInclusive<usize>) -> Result<BalloonRef> {
        if bytes.is_empty() || *bytes.start() < self.page_bytes() {
            return Err(Error::Invalid(Rule::Offer));
        }
        let (min, max) = (*bytes.start() as u64, *bytes.end() as u64);
        Ok(BalloonRef::serve(Here, Offer { store: self.clone(), min, max })?)
    }
}
