//! The enclave that the tests of `fastsgx-suvm` run in. A failed assertion here ends the enclave,
//! and so fails the host's call.

#![no_std]

extern crate alloc;

mod model;
pub mod scenarios;
mod subject;

use fastrand::Rng;
use fastsgx::{Filter, Worker};
use fastsgx_suvm::{Builder, Store, Vector};
use subject::SubjectActor;
pub use subject::{Subject, SubjectRef, Via, MARKER};

const PAGE: usize = 4096;

/// Settings with a cache of this many pages.
fn cached(pages: usize) -> Builder {
    Store::builder().cache_bytes(pages * PAGE).headroom_bytes(0)
}

/// Runs what needs no help from the host.
#[fastsgx::interface]
pub trait SelfTest {
    /// Runs one of [`scenarios::ALL`].
    async fn scenario(&self, name: &str);
    /// Compares a store with plain vectors.
    async fn model(&self, seed: u64);
}

#[derive(Default)]
struct SelfTestActor;

impl SelfTest for SelfTestActor {
    async fn scenario(&self, name: &str) {
        let (_, run) = scenarios::ALL.iter().find(|(known, _)| *known == name).expect("its name");
        run().unwrap();
    }

    async fn model(&self, seed: u64) {
        let mut random = Rng::with_seed(seed);
        let store = model::any_store(&mut random).unwrap();
        model::run(&store, &mut random, 1500).unwrap();
        assert_eq!(store.stats().used_bytes, 0);
    }
}

/// What all the plain workers share.
struct Common {
    store: Store,
    squares: Vector<u64>,
}

impl Default for Common {
    fn default() -> Self {
        let store = cached(24).build().unwrap();
        let mut squares = store.vector(0).unwrap();
        (0..1 << 17).for_each(|i| squares.push(i * i).unwrap());
        Self { store, squares }
    }
}

/// Asks a plain worker to compare the common store with plain vectors, from the word as a seed.
pub const MODEL: u64 = 0;
/// Asks a plain worker to read as many elements of the common vector as the word says.
pub const READ: u64 = 1;

/// Answers each message with the common store's misses.
fn work(worker: &mut Worker) -> fastsgx::Result<()> {
    let common = worker.local::<Common>();
    loop {
        let message = worker.recv(Filter::ANY)?;
        let mut random = Rng::with_seed(message.word);
        if message.id == MODEL {
            model::run(&common.store, &mut random, 1500).unwrap();
        } else {
            for _ in 0..message.word {
                let index = random.usize(..common.squares.len());
                assert_eq!(common.squares.read(index), Ok((index * index) as u64));
            }
        }
        worker.send(message.from, message.id, common.store.stats().misses)?;
    }
}

fastsgx::enclave! { actors: [SelfTestActor as SelfTest, SubjectActor as Subject], start: work }
