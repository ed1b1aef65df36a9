//! `init`, and the stop hooks at an unload.

use actors_enclave::CounterRef;
use core_suite::ActorFixture;
use fastsgx::{Cause, Error};
use fastsgx_host::Backend;
use test_helpers::{patient, until, watchdog};

#[test]
fn init_runs_once_however_many_workers_there_are() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(4..=4).unwrap();
    until("each worker has slept", || fixture.enclave.stats().sleeps >= 4);
    assert_eq!(fixture.served_counter.inits().wait(), Ok(1));
}

#[test]
fn an_unload_serves_each_mailbox_and_then_stops_its_actor() {
    let _watchdog = watchdog();
    for workers in [0, 1, 3] {
        let (runtime, fixture) = ActorFixture::new();
        let observer = ActorFixture::observer(&runtime);
        let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
        fixture.enclave.set_workers(workers..=workers).unwrap();
        (0..1000).for_each(|_| counter.bump(1).tell().unwrap());
        fixture.enclave.unload().unwrap();
        let events = ["started", "stopped at 1000"];
        assert_eq!(observer.events().wait().unwrap(), events, "with {workers} workers");
    }
}

#[test]
fn a_start_that_fails_ends_the_enclave_before_any_call() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let enclave = runtime.load(&init_fails_enclave::ENCLAVE).unwrap();
    let error = CounterRef::spawn(&enclave, None).unwrap_err();
    let (Error::Closed { cause, .. } | Error::Disconnected { cause, .. }) = error else {
        panic!("{error}");
    };
    assert_eq!(cause, Cause::Failed);
    test_helpers::assert_says(enclave.status().unwrap_err(), &["does not fit"]);
}

/// On one CPU, the new worker often runs to its end before the loading thread goes on.
#[test]
fn a_load_succeeds_however_soon_its_start_fails() {
    test_helpers::in_child("init::a_load_succeeds_however_soon_its_start_fails", || {
        test_helpers::os::confine_to_one_cpu();
        let runtime = patient().build().unwrap();
        let loads = if runtime.backend() == Backend::Embedded { 1000 } else { 20 };
        for _ in 0..loads {
            let enclave = runtime.load(&init_fails_enclave::ENCLAVE).unwrap();
            until("it has failed", || enclave.status().is_err());
            test_helpers::assert_says(enclave.status().unwrap_err(), &["does not fit"]);
        }
    });
}
