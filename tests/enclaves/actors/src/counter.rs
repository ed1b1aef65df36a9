//! The actor that most tests use.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx::{local, EnclaveId, Handle};

use crate::init::Inits;
use crate::{gate, route, with_text_error, Hop, ObserverRef, TextResult};

type Blob = Vec<u8>;

/// Keeps a total, and does as it is asked.
#[fastsgx::interface]
pub trait Counter {
    /// A counter whose hooks report to `observer`.
    fn new(observer: Option<ObserverRef>) -> Self;

    /// Adds to the total, and returns it.
    async fn add(&mut self, amount: u64) -> u64;
    /// Adds to the total.
    async fn bump(&mut self, amount: u64);
    /// Adds one, yielding between its read and its write.
    async fn bump_slowly(&mut self);
    /// The total.
    async fn total(&self) -> u64;
    /// Returns `word`.
    async fn echo(&self, word: u64) -> u64;
    /// Returns `bytes`.
    async fn mirror(&self, bytes: [u8; 100]) -> [u8; 100];
    /// Appends to its list.
    async fn push(&mut self, word: u64);
    /// Its list.
    async fn list(&self) -> Vec<u64>;
    /// The sum of each byte times its place, counted from one.
    async fn checksum(&self, bytes: &[u8]) -> u64;
    /// `bytes`, after `len` of them are moved from one place to another, copied to the end, and then
    /// overwritten with nines where they came from.
    async fn shuffle(&self, bytes: Vec<u8>, from: usize, to: usize, len: usize) -> Vec<u8>;
    /// As many sevens as the total.
    async fn sevens(&self) -> Vec<u8>;
    /// Passes the gate, and then does as `sevens`.
    async fn late_sevens(&self) -> Vec<u8>;

    /// Follows `route`.
    async fn relay(&self, route: Vec<Hop>) -> TextResult<u32>;
    /// Follows `route`, as `&mut self`.
    async fn relay_alone(&mut self, route: Vec<Hop>) -> TextResult<u32>;
    /// Keeps its worker until the gate opens, or `arrivals` handlers have come to the gate.
    async fn block_at_gate(&self, arrivals: u32);
    /// Keeps `bytes` until the gate opens.
    async fn hold_bytes(&self, bytes: Vec<u8>);
    /// Yields until the gate opens.
    async fn yield_until_open(&self);
    /// Opens this side's gate.
    async fn open_gate(&self);
    /// How many handlers have come to this side's gate.
    async fn arrivals(&self) -> u32;

    /// Sleeps, and then has `other` push `millis`.
    async fn push_after(&self, millis: u64, other: CounterRef);
    /// Has `count` tasks each add one to `other`, and returns the sum of the totals they saw.
    async fn fan_out(&self, other: CounterRef, count: u64) -> u64;
    /// Leaves a task that passes the gate, and then adds one to this actor.
    async fn bump_later(&self);
    /// Leaves a task that adds one to `other`, and then another.
    async fn bump_twice_in_task(&self, other: CounterRef);
    /// Tells `other` to push the words below `count`.
    async fn feed(&self, other: CounterRef, count: u64) -> TextResult<()>;
    /// Passes the gate, and then does as `feed`, as `&mut self`.
    async fn feed_alone(&mut self, other: CounterRef, count: u64) -> TextResult<()>;
    /// Passes its caller on to `other`'s `sevens`, whose result is written another way.
    async fn aliased_sevens(&self, other: CounterRef) -> Blob;
    /// Blocks on `other`.
    async fn block_on(&self, other: CounterRef) -> TextResult<u64>;
    /// Tells `other` to add one, in the blocking form, until that fails.
    async fn flood(&self, other: CounterRef) -> String;
    /// Awaits `other` for a millisecond.
    async fn await_briefly(&self, other: CounterRef) -> TextResult<u64>;

    /// Spawns a counter in `enclave`, and keeps the owning handle.
    async fn spawn_child(&mut self, enclave: u32, detach: bool) -> TextResult<CounterRef>;
    /// Looks up the counter that `enclave` serves.
    async fn find(&self, enclave: u32) -> TextResult<CounterRef>;
    /// Keeps a handle.
    async fn keep(&mut self, other: CounterRef);
    /// Drops the handles that it keeps.
    async fn drop_handles(&mut self);
    /// Awaits its own stop.
    async fn await_own_stop(&self) -> TextResult<()>;

    /// How often `init` has run.
    async fn inits(&self) -> u32;
    /// Logs `count` records at each of `Warn`, `Info` and `Debug`.
    async fn log_records(&self, text: &str, count: u32);
}

/// The one implementation of [`Counter`].
pub struct CounterActor {
    total: u64,
    list: Vec<u64>,
    kept: Vec<CounterRef>,
    observer: Option<ObserverRef>,
}

impl CounterActor {
    async fn report(&self, event: String) {
        if let Some(observer) = &self.observer {
            observer.note(event).await.unwrap();
        }
    }
}

impl Counter for CounterActor {
    fn new(observer: Option<ObserverRef>) -> Self {
        Self { total: 0, list: Vec::new(), kept: Vec::new(), observer }
    }

    async fn on_start(&mut self) {
        self.report("started".into()).await;
    }

    async fn on_stop(&mut self) {
        self.report(format!("stopped at {}", self.total)).await;
    }

    async fn add(&mut self, amount: u64) -> u64 {
        self.total += amount;
        self.total
    }

    async fn bump(&mut self, amount: u64) {
        self.total += amount;
    }

    async fn bump_slowly(&mut self) {
        let before = self.total;
        fastsgx::yield_now().await;
        self.total = before + 1;
    }

    async fn total(&self) -> u64 {
        self.total
    }

    async fn echo(&self, word: u64) -> u64 {
        word
    }

    async fn mirror(&self, bytes: [u8; 100]) -> [u8; 100] {
        bytes
    }

    async fn push(&mut self, word: u64) {
        self.list.push(word);
    }

    async fn list(&self) -> Vec<u64> {
        self.list.clone()
    }

    async fn checksum(&self, bytes: &[u8]) -> u64 {
        bytes.iter().zip(1..).map(|(&byte, place)| u64::from(byte) * place).sum()
    }

    async fn shuffle(&self, mut bytes: Vec<u8>, from: usize, to: usize, len: usize) -> Vec<u8> {
        bytes.copy_within(from..from + len, to);
        bytes.extend_from_within(to..to + len);
        bytes[from..from + len].fill(9);
        bytes
    }

    async fn sevens(&self) -> Vec<u8> {
        alloc::vec![7; self.total as usize]
    }

    async fn late_sevens(&self) -> Vec<u8> {
        gate::pass().await;
        self.sevens().await
    }

    async fn relay(&self, route: Vec<Hop>) -> TextResult<u32> {
        route::follow(route).await
    }

    async fn relay_alone(&mut self, route: Vec<Hop>) -> TextResult<u32> {
        route::follow(route).await
    }

    async fn block_at_gate(&self, arrivals: u32) {
        gate::block_at_gate(arrivals);
    }

    async fn hold_bytes(&self, bytes: Vec<u8>) {
        self.yield_until_open().await;
        drop(bytes);
    }

    async fn yield_until_open(&self) {
        while !gate::is_open() {
            fastsgx::yield_now().await;
        }
    }

    async fn open_gate(&self) {
        gate::open();
    }

    async fn arrivals(&self) -> u32 {
        gate::arrivals()
    }

    async fn push_after(&self, millis: u64, other: CounterRef) {
        fastsgx::sleep(Duration::from_millis(millis)).await.unwrap();
        other.push(millis).await.unwrap();
    }

    async fn fan_out(&self, other: CounterRef, count: u64) -> u64 {
        let tasks = Vec::from_iter((0..count).map(|_| fastsgx::spawn(other.add(1)).unwrap()));
        let mut sum = 0;
        for task in tasks {
            sum += task.await.unwrap().unwrap();
        }
        sum
    }

    async fn bump_later(&self) {
        let this = CounterRef::this().unwrap();
        let task = async move {
            gate::pass().await;
            this.bump(1).await
        };
        fastsgx::spawn(task).unwrap();
    }

    async fn bump_twice_in_task(&self, other: CounterRef) {
        fastsgx::spawn(async move { (other.bump(1).await, other.bump(1).await) }).unwrap();
    }

    async fn feed(&self, other: CounterRef, count: u64) -> TextResult<()> {
        for word in 0..count {
            with_text_error(other.push(word).tell_async().await)?;
        }
        Ok(())
    }

    async fn feed_alone(&mut self, other: CounterRef, count: u64) -> TextResult<()> {
        gate::pass().await;
        self.feed(other, count).await
    }

    async fn aliased_sevens(&self, other: CounterRef) -> Blob {
        other.sevens().forward().await
    }

    async fn block_on(&self, other: CounterRef) -> TextResult<u64> {
        with_text_error(other.add(1).wait())
    }

    async fn flood(&self, other: CounterRef) -> String {
        loop {
            if let Err(error) = with_text_error(other.bump(1).tell()) {
                return error;
            }
        }
    }

    async fn await_briefly(&self, other: CounterRef) -> TextResult<u64> {
        with_text_error(other.total().timeout(Duration::from_millis(1)).await)
    }

    async fn spawn_child(&mut self, enclave: u32, detach: bool) -> TextResult<CounterRef> {
        let child = CounterRef::spawn_async(EnclaveId::new(enclave), None);
        let child = with_text_error(child.await)?;
        if detach {
            child.detach();
        }
        self.kept.push(child.clone());
        Ok(child)
    }

    async fn find(&self, enclave: u32) -> TextResult<CounterRef> {
        with_text_error(CounterRef::lookup_async(EnclaveId::new(enclave)).await)
    }

    async fn keep(&mut self, other: CounterRef) {
        self.kept.push(other);
    }

    async fn drop_handles(&mut self) {
        self.kept.clear();
    }

    async fn await_own_stop(&self) -> TextResult<()> {
        with_text_error(CounterRef::this().unwrap().stop().await)
    }

    async fn inits(&self) -> u32 {
        local::<Inits>().unwrap().0.load(SeqCst)
    }

    async fn log_records(&self, text: &str, count: u32) {
        for number in 0..count {
            log::warn!("{text} {number}");
            log::info!("{text} {number}");
            log::debug!("{text} {number}");
        }
    }
}
