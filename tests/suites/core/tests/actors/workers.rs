//! How many workers serve an enclave's actors.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use actors_enclave::{CounterRef, Hop};
use core_suite::{await_sleep, ActorFixture};
use fastsgx::{Error, Place};
use test_helpers::{assert_says, in_child, os, patient, until, watchdog, BRIEFLY};

fn await_workers(fixture: &ActorFixture, count: usize) {
    until("the count of workers settles", || fixture.enclave.stats().workers == count);
}

#[test]
fn a_fixed_count_is_kept_under_backlog_and_none_makes_calls_wait() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(0..=0).unwrap();
    await_workers(&fixture, 0);
    let calls = [(); 3].map(|()| fixture.served_counter.block_at_gate(3).start().unwrap());
    fixture.enclave.set_workers(2..=2).unwrap();
    assert_eq!(fixture.served_counter.echo(1).timeout(5 * BRIEFLY).wait(), Err(Error::TimedOut));
    assert_eq!(fixture.enclave.stats().workers, 2);
    fixture.enclave.set_workers(3..=3).unwrap();
    assert_eq!(calls.map(|call| call.wait()), [Ok(()); 3]);
}

#[test]
fn a_quick_actor_gets_a_worker_of_its_own_which_is_retired_when_idle() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (slow, quick) = (fixture.counter(), fixture.counter());
    await_workers(&fixture, 1);
    let mut slow = slow.block_at_gate(u32::MAX).start().unwrap();
    fixture.await_arrivals(1);
    (1..=100).for_each(|total| assert_eq!(quick.add(1).wait(), Ok(total)));
    assert!(fixture.enclave.stats().workers >= 2);
    assert_eq!(slow.try_wait(), Ok(None));
    fixture.open_gate();
    slow.wait().unwrap();
    await_workers(&fixture, 1);
    assert_eq!(quick.add(1).wait(), Ok(101));
}

#[test]
fn a_range_from_zero_starts_a_worker_for_the_first_call() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(0..=0).unwrap();
    await_workers(&fixture, 0);
    fixture.enclave.set_workers(0..=2).unwrap();
    assert_eq!(fixture.served_counter.add(1).wait(), Ok(1));
}

#[test]
fn changing_the_count_under_load_loses_no_call() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counters, done) = ([(); 3].map(|()| fixture.counter()), &AtomicBool::new(false));
    thread::scope(|scope| {
        for counter in &counters {
            scope.spawn(move || {
                for round in (1..).take_while(|_| !done.load(SeqCst)) {
                    counter.bump_slowly().tell().unwrap();
                    assert_eq!(counter.add(1).wait(), Ok(2 * round));
                }
            });
        }
        for count in [4, 1, 0, 8, 2, 0, 1].into_iter().cycle().take(70) {
            fixture.enclave.set_workers(count..=count).unwrap();
            thread::sleep(BRIEFLY / 10);
        }
        done.store(true, SeqCst);
    });
    await_workers(&fixture, 1);
}

#[test]
fn more_workers_than_slots_is_an_error_and_four_slots_serve_200_threads() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let enclave = runtime.load(&actors_tight_limits_enclave::ENCLAVE).unwrap();
    let counter = &CounterRef::spawn(&enclave, None).unwrap();
    assert_says(enclave.set_workers(5..=5).unwrap_err(), &["4", "thread-slots"]);
    thread::scope(|scope| {
        for caller in 0..200 {
            scope.spawn(move || {
                for word in (0..20).map(|round| caller << 8 | round) {
                    assert_eq!(counter.echo(word).wait(), Ok(word));
                    counter.bump(1).tell().unwrap();
                }
            });
        }
    });
    assert_eq!(counter.total().wait(), Ok(4000));
    assert!(enclave.stats().workers <= 4);
}

#[test]
fn a_handler_whose_worker_is_retired_still_waits_for_room() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::with(patient().channel_capacity(8)));
    let b = ActorFixture::load(&runtime);
    let full = b.counter();
    let _held = b.hold(&full);
    while full.bump(0).try_tell().is_ok() {}
    let call =
        a.served_counter.relay(vec![Hop::Loiter(2), Hop::Exclusive(full.clone())]).start().unwrap();
    a.await_arrivals(1);
    a.enclave.set_workers(0..=0).unwrap();
    a.enclave.set_workers(1..=1).unwrap();
    a.served_counter.block_at_gate(2).wait().unwrap();
    until("the retired worker has left", || a.enclave.stats().workers == 1);
    b.open_gate();
    assert_eq!(call.wait(), Ok(Ok(a.number())));
}

#[test]
fn more_workers_than_cpus_are_woken_only_for_work_that_goes_on_waiting() {
    in_child(
        "workers::more_workers_than_cpus_are_woken_only_for_work_that_goes_on_waiting",
        || {
            os::confine_to_one_cpu();
            let (_runtime, fixture) = ActorFixture::new();
            let (side_runtime, id) = (&fixture.enclave).__locate().unwrap();
            let (shared, side) = (side_runtime.shared(), id.get());
            fixture.enclave.set_workers(3..=3).unwrap();
            await_sleep(&fixture.enclave);
            let long = fixture.served_counter.block_at_gate(u32::MAX).start().unwrap();
            fixture.await_arrivals(1);
            let sleeps = || fixture.enclave.stats().sleeps;
            // This asks for another worker as the busy one would.
            until("asking wakes nobody", || {
                let (before, is_asleep) = (sleeps(), shared.idle_workers(side) == 2);
                shared.wake_worker(side);
                thread::sleep(BRIEFLY);
                is_asleep && shared.idle_workers(side) == 2 && sleeps() == before
            });
            let before = sleeps();
            shared.set_tasks(side, 0, 1);
            shared.wake_worker(side);
            until("the monitor has woken a worker", || sleeps() > before);
            shared.set_tasks(side, 0, 0);
            fixture.open_gate();
            assert_eq!(long.wait(), Ok(()));
        },
    );
}
