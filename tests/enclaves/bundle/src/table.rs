//! Memoized methods that count their calls.

use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use fastsgx::Handle;
use fastsgx_bundle::{invalidate_all, verify, Fifo, Graphs, Lru};

#[fastsgx::interface(with(Graphs))]
pub trait Table {
    /// The key plus the base.
    #[fastsgx(memoize = Lru<4>)]
    async fn lru(&self, key: u64) -> u64;
    #[fastsgx(memoize = Fifo<4, 16>)]
    async fn fifo(&self, key: u64) -> u64;
    #[fastsgx(memoize = Lru<8, 512>)]
    async fn repeat(&self, text: &str, times: usize) -> Option<String>;
    /// Reads the base, and answers once the gate is open.
    #[fastsgx(memoize = Lru<1>)]
    async fn slow(&self) -> u64;
    #[fastsgx(memoize = Lru<2>)]
    async fn relay(&self, other: TableRef, key: u64) -> u64;

    /// Changes the base, and then invalidates those keys, or else everything.
    async fn rebase(&self, base: u64, keys: Option<Vec<u64>>);
    async fn gate(&self, shut: bool);
    /// How many memoized handlers have begun.
    async fn served(&self) -> u64;
    /// Whether a check now finds a change, and how many have.
    async fn audit(&self) -> (bool, u64);
}

#[derive(Default)]
pub struct TableActor {
    base: AtomicU64,
    served: AtomicU64,
    shut: AtomicBool,
}

impl TableActor {
    fn serve(&self) -> u64 {
        let base = self.base.load(SeqCst);
        self.served.fetch_add(1, SeqCst);
        base
    }
}

impl Table for TableActor {
    async fn lru(&self, key: u64) -> u64 {
        self.serve().wrapping_add(key)
    }

    async fn fifo(&self, key: u64) -> u64 {
        self.serve().wrapping_add(key)
    }

    async fn repeat(&self, text: &str, times: usize) -> Option<String> {
        self.serve();
        Some(text.repeat(times))
    }

    async fn slow(&self) -> u64 {
        let base = self.serve();
        while self.shut.load(SeqCst) {
            fastsgx::sleep(core::time::Duration::from_millis(1)).await.ok();
        }
        base
    }

    async fn relay(&self, other: TableRef, key: u64) -> u64 {
        other.lru(key).uncached().forward().await
    }

    async fn rebase(&self, base: u64, keys: Option<Vec<u64>>) {
        self.base.store(base, SeqCst);
        let this = TableRef::this().unwrap();
        let Some(keys) = keys else { return invalidate_all(&this).unwrap() };
        keys.into_iter().try_for_each(|key| this.lru(key).invalidate()).unwrap();
        this.slow().invalidate().unwrap();
        this.repeat("stale", 20).invalidate().unwrap();
    }

    async fn gate(&self, shut: bool) {
        self.shut.store(shut, SeqCst);
    }

    async fn served(&self) -> u64 {
        self.served.load(SeqCst)
    }

    async fn audit(&self) -> (bool, u64) {
        let audit = verify(&TableRef::this().unwrap()).unwrap();
        (audit.altered, audit.detections)
    }
}
