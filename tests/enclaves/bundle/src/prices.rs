//! A memoized method, and every way to change what it answers.

use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use core::time::Duration;

use fastsgx::Handle;
use fastsgx_bundle::{Graphs, Lru};

#[fastsgx::interface(with(Graphs))]
pub trait Prices {
    #[fastsgx(memoize = Lru<4>)]
    async fn price(&self, item: usize) -> u64;
    /// Asks `other` for the price, with `forward` or with `.await`.
    #[fastsgx(memoize = Lru<4>)]
    async fn price_at(&self, other: PricesRef, forward: bool) -> u64;
    /// How often `price` has run.
    async fn served(&self) -> u64;
    async fn me(&self) -> PricesRef;

    /// This and the next three change item 0.
    async fn set(&mut self, price: u64);
    async fn set_after_release(&mut self, price: u64);
    async fn set_and_forward(&mut self, price: u64, other: PricesRef);
    /// Invalidates only that item.
    #[fastsgx(manual_invalidation)]
    async fn set_manually(&mut self, price: u64);

    async fn tell_set(&self, other: PricesRef, price: u64);
    async fn forward_set(&self, other: PricesRef, price: u64);
    /// Keeps `&mut self` calls waiting until any actor of the enclave gets `release`.
    async fn hold(&self);
    async fn release(&self);
    /// Awaits `callback`, and so is running when that calls this actor again.
    async fn call_back(&self, callback: CallbackRef);
}

#[fastsgx::interface(public)]
pub trait Callback {
    async fn run(&self);
}

#[derive(Default)]
pub struct PricesActor {
    prices: [u64; 2],
    served: AtomicU64,
}

#[derive(Default)]
struct Released(AtomicBool);

impl Prices for PricesActor {
    async fn price(&self, item: usize) -> u64 {
        self.served.fetch_add(1, SeqCst);
        self.prices[item]
    }

    async fn price_at(&self, other: PricesRef, forward: bool) -> u64 {
        match forward {
            true => other.price(0).uncached().forward().await,
            false => other.price(0).await.unwrap(),
        }
    }

    async fn served(&self) -> u64 {
        self.served.load(SeqCst)
    }

    async fn me(&self) -> PricesRef {
        PricesRef::this().unwrap()
    }

    async fn set(&mut self, price: u64) {
        self.prices[0] = price;
    }

    async fn set_after_release(&mut self, price: u64) {
        self.hold().await;
        self.prices[0] = price;
    }

    async fn set_and_forward(&mut self, price: u64, other: PricesRef) {
        self.prices[0] = price;
        other.set(price).forward().await
    }

    async fn set_manually(&mut self, price: u64) {
        self.prices[0] = price;
        PricesRef::this().unwrap().price(0).invalidate().unwrap();
    }

    async fn tell_set(&self, other: PricesRef, price: u64) {
        other.set(price).tell_async().await.unwrap();
    }

    async fn forward_set(&self, other: PricesRef, price: u64) {
        other.set(price).forward().await
    }

    async fn hold(&self) {
        while !fastsgx::local::<Released>().unwrap().0.swap(false, SeqCst) {
            fastsgx::sleep(Duration::from_millis(1)).await.ok();
        }
    }

    async fn release(&self) {
        fastsgx::local::<Released>().unwrap().0.store(true, SeqCst);
    }

    async fn call_back(&self, callback: CallbackRef) {
        callback.run().await.unwrap();
    }
}
