//! An enclave that fills its own heap, and then uses every crate.

#![no_std]
#![allow(missing_docs)]

extern crate alloc;

mod filler;
pub mod target;
pub mod trials;

pub use filler::{ALLOCATIONS_LEFT, COUNTS_ALLOCATIONS};

fn idle(worker: &mut fastsgx::Worker) -> fastsgx::Result<()> {
    worker.try_recv(fastsgx::Filter::ANY).map(drop).or(Ok(()))
}

fastsgx::enclave! {
    actors: [target::TargetActor as target::Target, trials::TrialsActor as trials::Trials],
    // So few that a spawn which failed and left its actor behind would soon show.
    max_actors: 16,
    start: idle,
}
