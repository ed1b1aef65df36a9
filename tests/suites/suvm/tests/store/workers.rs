//! Plain workers, several of them on one store.

use fastsgx::Filter;
use suvm_enclave::{MODEL, READ};
use test_helpers::{call, PATIENCE};

use crate::Fixture;

#[test]
fn four_workers_allocate_read_write_and_resize_one_store_at_once() {
    let fixture = Fixture::new();
    let _threads = [(); 4].map(|()| fixture.enclave.new_worker().unwrap());
    let mut me = fixture.runtime.worker().unwrap();
    for seed in 0..16 {
        me.send(fixture.enclave.id(), MODEL, seed).unwrap();
        me.send(fixture.enclave.id(), READ, 3000 + seed).unwrap();
    }
    for _ in 0..32 {
        let answer = me.recv_timeout(Filter::ANY.from(fixture.enclave.id()), 4 * PATIENCE);
        assert!(answer.is_ok(), "{answer:?}: {:?}", fixture.enclave.status());
    }
}

#[test]
fn a_miss_makes_no_transition() {
    let fixture = Fixture::new();
    let (thread, mut me) =
        (fixture.enclave.new_worker().unwrap(), fixture.runtime.worker().unwrap());
    let mut read = |count: u64| {
        (call(&mut me, thread.address(), READ, count).word, fixture.enclave.stats().transitions)
    };
    let (before, after) = (read(1), read(50_000));
    assert!(after.0 - before.0 > 40_000);
    // Waiting for the message and answering it make a few.
    assert!(after.1 - before.1 < 400, "{before:?} then {after:?}");
}
