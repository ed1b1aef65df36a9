//! The counters that a user can read.

use core_suite::WorkerFixture;
use test_helpers::{until, watchdog};
use workers_enclave::command::*;

#[test]
fn messages_depth_and_workers_are_exact_and_totals_outlive_an_enclave() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    let row = |stats: fastsgx_host::Stats| (stats.sent, stats.received, stats.depth, stats.workers);
    fixture.me.send_batch(fixture.id, &mut [(ECHO, 0); 300]).unwrap();
    fixture.me.send(fixture.id, DISCARD, 0).unwrap();
    assert_eq!(row(fixture.enclave.stats()), (0, 0, 301, 0));
    assert_eq!(row(fixture.runtime.stats()), (301, 0, 301, 1));
    let thread = fixture.enclave.new_worker().unwrap();
    until("all are served", || row(fixture.enclave.stats()) == (300, 301, 0, 1));
    assert_eq!(row(fixture.runtime.stats()), (601, 301, 300, 2));
    (0..300).for_each(|_| drop(fixture.next_message()));
    thread.stop().unwrap();
    assert_eq!(row(fixture.enclave.stats()), (300, 301, 0, 0));
    fixture.enclave.unload().unwrap();
    assert_eq!(row(fixture.runtime.stats()), (601, 601, 0, 1));
}

#[test]
fn a_sleep_and_a_wake_are_counted_and_are_transitions() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    until("the worker has entered and slept", || {
        let stats = fixture.enclave.stats();
        stats.sleeps == 1 && stats.transitions == 4 + stats.yields
    });
    let wakes = fixture.runtime.stats().wakes;
    fixture.me.send(fixture.id, DISCARD, 0).unwrap();
    assert_eq!(fixture.runtime.stats().wakes, wakes + 1);
    until("it sleeps again", || {
        let stats = fixture.enclave.stats();
        stats.sleeps == 2 && stats.transitions == 5 + stats.yields
    });
    assert_eq!(fixture.enclave.stats().wakes, 0);
    assert_eq!(fixture.runtime.stats().transitions, 5 + fixture.enclave.stats().yields);
}

#[test]
fn a_load_an_entry_a_panic_and_an_unload_cost_the_same_transitions_on_every_back_end() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    assert_eq!(fixture.enclave.stats().transitions, 1);
    fixture.enclave.unload().unwrap();
    assert_eq!(fixture.runtime.stats().transitions, 2);

    // The message is there first, so the worker never waits.
    for (order, transitions) in [(QUIT, 4), (PANIC, 5)] {
        let enclave = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
        fixture.me.send(enclave.id(), order, 0).unwrap();
        assert_eq!(enclave.new_worker().unwrap().join().is_ok(), order == QUIT);
        enclave.unload().unwrap();
        assert_eq!(enclave.stats().transitions, transitions);
    }
}

#[test]
fn region_bytes_follow_the_buffers_that_are_held() {
    let (_watchdog, fixture) = (watchdog(), WorkerFixture::new(0));
    let before = fixture.runtime.stats().region_bytes;
    let buffer = fixture.me.buffer(1_000_000).unwrap();
    assert_eq!(fixture.runtime.stats().region_bytes, before + (1 << 20));
    assert_eq!(fixture.enclave.stats().region_bytes, before + (1 << 20));
    drop(buffer);
    assert_eq!(fixture.runtime.stats().region_bytes, before);
}
