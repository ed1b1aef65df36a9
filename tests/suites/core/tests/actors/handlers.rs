//! The order of handlers, which of them overlap, and what they can await.

use std::thread;
use std::time::{Duration, Instant};

use actors_enclave::Hop;
use core_suite::ActorFixture;
use fastsgx::{Error, Handle};
use test_helpers::{assert_says, patient, until, watchdog, BRIEFLY};

#[test]
fn each_threads_calls_start_in_the_order_sent() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(64));
    fixture.enclave.set_workers(3..=3).unwrap();
    let counter = &fixture.counter();
    thread::scope(|scope| {
        for sender in 0..4 {
            scope.spawn(move || {
                (0..3000).for_each(|n| counter.push(n * 4 + sender).tell().unwrap())
            });
        }
    });
    let list = counter.list().wait().unwrap();
    for sender in 0..4 {
        assert!(list.iter().filter(|&word| word % 4 == sender).map(|word| word / 4).eq(0..3000));
    }
}

#[test]
fn bursts_keep_their_order_as_the_mailbox_grows_and_shrinks() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counter, served_counter) = (&fixture.counter(), &fixture.served_counter);
    thread::scope(|scope| {
        for sender in 0..3 {
            scope.spawn(move || {
                for n in 0..20_000 {
                    counter.push(n * 3 + sender).tell().unwrap();
                    if n % (300 + 100 * sender) == 0 {
                        // This takes the worker away from the mailbox.
                        counter.total().wait().unwrap();
                        served_counter.total().wait().unwrap();
                    }
                }
            });
        }
    });
    let list = counter.list().wait().unwrap();
    for sender in 0..3 {
        assert!(list.iter().filter(|&word| word % 3 == sender).map(|word| word / 3).eq(0..20_000));
    }
}

#[test]
fn a_read_sees_exactly_the_writes_sent_before_it() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(3..=3).unwrap();
    let counter = fixture.counter();
    let reads = Vec::from_iter((0..1000).map(|_| {
        counter.bump_slowly().tell().unwrap();
        counter.total().start().unwrap()
    }));
    assert!(reads.into_iter().map(|read| read.wait().unwrap()).eq(1..=1000));
}

#[test]
fn mut_self_waits_for_running_handlers_and_holds_later_ones_back() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(2..=2).unwrap();
    let counter = fixture.counter();
    let readers = [(); 3].map(|()| counter.relay(vec![Hop::Gate]).start().unwrap());
    fixture.await_arrivals(3);
    let (writer, mut later) = (counter.add(1).start().unwrap(), counter.total().start().unwrap());
    thread::sleep(BRIEFLY);
    assert_eq!(later.try_wait(), Ok(None));
    assert_eq!(counter.stats().unwrap().depth, 2);
    fixture.open_gate();
    assert_eq!(readers.map(|reader| reader.wait().unwrap()), [Ok(0), Ok(0), Ok(0)]);
    assert_eq!((writer.wait(), later.wait()), (Ok(1), Ok(1)));
}

#[test]
fn shared_handlers_of_one_actor_run_on_several_workers_at_once() {
    let _watchdog = watchdog();
    for workers in [3..=3, 1..=3] {
        let (_runtime, fixture) = ActorFixture::new();
        fixture.enclave.set_workers(workers).unwrap();
        let counter = fixture.counter();
        // None of them returns, or lets go of its worker, until all three have begun.
        let calls = [(); 3].map(|()| counter.block_at_gate(3).start().unwrap());
        assert_eq!(calls.map(|call| call.wait()), [Ok(()); 3]);
    }
}

#[test]
fn more_shared_handlers_than_may_run_at_once_all_finish() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counter, other) = (ActorFixture::host_counter(&runtime), fixture.counter());
    let _held = fixture.hold(&other);
    let call = |_| counter.relay(vec![Hop::Shared(other.clone())]).start().unwrap();
    let calls = Vec::from_iter((0..1500).map(call));
    until("the limit is reached", || other.stats().unwrap().depth == 1024);
    fixture.open_gate();
    calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(Ok(0))));
}

#[test]
fn a_short_timer_overtakes_a_long_one_on_one_worker_and_neither_is_early() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(1..=1).unwrap();
    for counter in [fixture.counter(), ActorFixture::host_counter(&runtime)] {
        let (log, start) = (fixture.counter(), Instant::now());
        let long = counter.push_after(400, log.clone()).start().unwrap();
        counter.push_after(5, log.clone()).wait().unwrap();
        assert!(start.elapsed() >= Duration::from_millis(5));
        long.wait().unwrap();
        assert!(start.elapsed() >= Duration::from_millis(400));
        assert_eq!(log.list().wait().unwrap(), [5, 400]);
    }
}

#[test]
fn a_handlers_call_can_time_out() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counter, other) = (fixture.counter(), fixture.counter());
    let _held = fixture.hold(&other);
    assert_says(counter.await_briefly(other.clone()).wait().unwrap().unwrap_err(), &["timed out"]);
    fixture.open_gate();
}

#[test]
fn tasks_give_their_results_and_can_outlive_their_handler() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    for counter in [fixture.counter(), ActorFixture::host_counter(&runtime)] {
        let other = fixture.counter();
        assert_eq!(counter.fan_out(other.clone(), 500).wait(), Ok(500 * 501 / 2));
        counter.bump_later().wait().unwrap();
        assert_eq!(counter.add(0).wait(), Ok(0));
        counter.open_gate().wait().unwrap();
        until("the task has called its actor", || counter.total().wait() == Ok(1));
    }
}

#[test]
fn a_handler_that_yields_shares_the_only_worker() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(1..=1).unwrap();
    let counter = fixture.counter();
    let mut yielding = counter.yield_until_open().start().unwrap();
    assert_eq!(counter.echo(1).wait(), Ok(1));
    assert_eq!(yielding.try_wait(), Ok(None));
    fixture.open_gate();
    assert_eq!(yielding.wait(), Ok(()));
}

#[test]
fn what_needs_a_worker_is_refused_on_another_thread() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    assert_eq!(fastsgx::caller(), None);
    assert_eq!(fastsgx::spawn(async {}).err(), Some(Error::NotAWorker));
    assert_eq!(test_helpers::block_on(fastsgx::sleep(BRIEFLY)), Err(Error::NotAWorker));
    assert_eq!(actors_enclave::CounterRef::this(), Err(Error::NotAWorker));
    assert_eq!(actors_enclave::CounterRef::lookup(fixture.enclave.id()), Err(Error::NotAWorker));
}
