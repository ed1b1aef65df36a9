//! The actor that most tests use.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx::{local, EnclaveId, Handle};

use crate::init::Inits;
use crate::{gate, route, told, Hop, Told, WitnessRef};

type Blob = Vec<u8>;

/// Keeps a total, and does as it is asked.
#[fastsgx::interface]
pub trait Player {
    /// A player whose hooks report to `witness`.
    fn new(witness: Option<WitnessRef>) -> Self;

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
    async fn weigh(&self, bytes: &[u8]) -> u64;
    /// `bytes`, after `len` of them are moved from one place to another, copied to the end, and then
    /// overwritten with nines where they came from.
    async fn shuffle(&self, bytes: Vec<u8>, from: usize, to: usize, len: usize) -> Vec<u8>;
    /// As many sevens as the total.
    async fn sevens(&self) -> Vec<u8>;

    /// Follows `route`.
    async fn relay(&self, route: Vec<Hop>) -> Told<u32>;
    /// Follows `route`, as `&mut self`.
    async fn relay_alone(&mut self, route: Vec<Hop>) -> Told<u32>;
    /// Keeps its worker until the gate opens, or `company` handlers have come to the gate.
    async fn loiter(&self, company: u32);
    /// Keeps `bytes` until the gate opens.
    async fn hoard(&self, bytes: Vec<u8>);
    /// Yields until the gate opens.
    async fn dawdle(&self);
    /// Opens this side's gate.
    async fn open_gate(&self);
    /// How many handlers have come to this side's gate.
    async fn arrivals(&self) -> u32;

    /// Sleeps, and then has `other` push `millis`.
    async fn remind(&self, millis: u64, other: PlayerRef);
    /// Has `count` tasks each add one to `other`, and returns the sum of the totals they saw.
    async fn fan_out(&self, other: PlayerRef, count: u64) -> u64;
    /// Leaves a task that passes the gate, and then adds one to this actor.
    async fn bump_later(&self);
    /// Tells `other` to push the words below `count`.
    async fn feed(&self, other: PlayerRef, count: u64) -> Told<()>;
    /// Passes the gate, and then does as `feed`, as `&mut self`.
    async fn feed_alone(&mut self, other: PlayerRef, count: u64) -> Told<()>;
    /// Passes its caller on to `other`'s `sevens`, whose result is written another way.
    async fn aliased_sevens(&self, other: PlayerRef) -> Blob;
    /// Blocks on `other`.
    async fn block_on(&self, other: PlayerRef) -> Told<u64>;
    /// Tells `other` to add one, in the blocking form, until that fails.
    async fn flood(&self, other: PlayerRef) -> String;
    /// Awaits `other` for a millisecond.
    async fn await_briefly(&self, other: PlayerRef) -> Told<u64>;

    /// Spawns a player in `enclave`, and keeps the owning handle.
    async fn hire(&mut self, enclave: u32, detach: bool) -> Told<PlayerRef>;
    /// Looks up the player that `enclave` serves.
    async fn find(&self, enclave: u32) -> Told<PlayerRef>;
    /// Keeps a handle.
    async fn keep(&mut self, other: PlayerRef);
    /// Drops the handles that it keeps.
    async fn dismiss(&mut self);
    /// Awaits its own stop.
    async fn await_own_stop(&self) -> Told<()>;

    /// How often `init` has run.
    async fn inits(&self) -> u32;
    /// Logs `count` records at each of `Warn`, `Info` and `Debug`.
    async fn speak(&self, text: &str, count: u32);
}

/// The one implementation of [`Player`].
pub struct Extra {
    total: u64,
    list: Vec<u64>,
    kept: Vec<PlayerRef>,
    witness: Option<WitnessRef>,
}

impl Extra {
    async fn report(&self, event: String) {
        if let Some(witness) = &self.witness {
            witness.note(event).await.unwrap();
        }
    }
}

impl Player for Extra {
    fn new(witness: Option<WitnessRef>) -> Self {
        Self { total: 0, list: Vec::new(), kept: Vec::new(), witness }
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

    async fn weigh(&self, bytes: &[u8]) -> u64 {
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

    async fn relay(&self, route: Vec<Hop>) -> Told<u32> {
        route::follow(route).await
    }

    async fn relay_alone(&mut self, route: Vec<Hop>) -> Told<u32> {
        route::follow(route).await
    }

    async fn loiter(&self, company: u32) {
        gate::loiter(company);
    }

    async fn hoard(&self, bytes: Vec<u8>) {
        self.dawdle().await;
        drop(bytes);
    }

    async fn dawdle(&self) {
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

    async fn remind(&self, millis: u64, other: PlayerRef) {
        fastsgx::sleep(Duration::from_millis(millis)).await.unwrap();
        other.push(millis).await.unwrap();
    }

    async fn fan_out(&self, other: PlayerRef, count: u64) -> u64 {
        let tasks = Vec::from_iter((0..count).map(|_| fastsgx::spawn(other.add(1)).unwrap()));
        let mut sum = 0;
        for task in tasks {
            sum += task.await.unwrap().unwrap();
        }
        sum
    }

    async fn bump_later(&self) {
        let this = PlayerRef::this().unwrap();
        let task = async move {
            gate::pass().await;
            this.bump(1).await
        };
        fastsgx::spawn(task).unwrap();
    }

    async fn feed(&self, other: PlayerRef, count: u64) -> Told<()> {
        for word in 0..count {
            told(other.push(word).tell_async().await)?;
        }
        Ok(())
    }

    async fn feed_alone(&mut self, other: PlayerRef, count: u64) -> Told<()> {
        gate::pass().await;
        self.feed(other, count).await
    }

    async fn aliased_sevens(&self, other: PlayerRef) -> Blob {
        other.sevens().forward().await
    }

    async fn block_on(&self, other: PlayerRef) -> Told<u64> {
        told(other.add(1).wait())
    }

    async fn flood(&self, other: PlayerRef) -> String {
        loop {
            if let Err(error) = told(other.bump(1).tell()) {
                return error;
            }
        }
    }

    async fn await_briefly(&self, other: PlayerRef) -> Told<u64> {
        told(other.total().timeout(Duration::from_millis(1)).await)
    }

    async fn hire(&mut self, enclave: u32, detach: bool) -> Told<PlayerRef> {
        let hired = PlayerRef::spawn_async(EnclaveId::new(enclave), None);
        let hired = told(hired.await)?;
        if detach {
            hired.detach();
        }
        self.kept.push(hired.clone());
        Ok(hired)
    }

    async fn find(&self, enclave: u32) -> Told<PlayerRef> {
        told(PlayerRef::lookup_async(EnclaveId::new(enclave)).await)
    }

    async fn keep(&mut self, other: PlayerRef) {
        self.kept.push(other);
    }

    async fn dismiss(&mut self) {
        self.kept.clear();
    }

    async fn await_own_stop(&self) -> Told<()> {
        told(PlayerRef::this().unwrap().stop().await)
    }

    async fn inits(&self) -> u32 {
        local::<Inits>().unwrap().0.load(SeqCst)
    }

    async fn speak(&self, text: &str, count: u32) {
        for number in 0..count {
            log::warn!("{text} {number}");
            log::info!("{text} {number}");
            log::debug!("{text} {number}");
        }
    }
}
