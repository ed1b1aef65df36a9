//! Counts the allocations of the whole process, so each test runs in a child of its own.

use std::time::Duration;

use actors_enclave::CounterRef;
use core_suite::{ActorFixture, WorkerFixture};
use fastsgx::{Error, Failure, Filter, Handle, Message};
use fastsgx_host::{Backend, Runtime};
use test_helpers::{in_child, Counting};
use workers_enclave::{command::*, pattern};

#[global_allocator]
static HEAP: Counting = Counting;

/// The runtime's threads allocate when they first run, which on a busy machine can be late. So there
/// are three tries, each longer than all before it, in which even a vector that doubles would show.
#[track_caller]
fn assert_stops_allocating(mut work: impl FnMut(u64)) {
    (0..500).for_each(&mut work);
    assert!(HEAP.allocations() > 0, "the allocator counts nothing");
    let stopped = [5000, 10_000, 20_000].into_iter().any(|rounds| {
        let before = HEAP.allocations();
        (0..rounds).for_each(&mut work);
        HEAP.allocations() == before
    });
    assert!(stopped, "it goes on allocating");
}

fn one_of_each(
    fixture: &mut WorkerFixture,
    bytes: &[u8],
    copy: &mut Vec<u8>,
    echoes: &mut Vec<Message>,
) {
    fixture.assert_usable();
    for len in [20, 1000, bytes.len()] {
        copy.clear();
        fixture.call(COPY, &bytes[..len]).bytes.read_onto(0, len, copy).unwrap();
        assert!(*copy == bytes[..len]);
        let mut buffer = fixture.me.buffer(len).unwrap();
        buffer.append(copy).unwrap();
        assert_eq!(fixture.call(ECHO, buffer).bytes.len(), len);
    }
    fixture.me.send(fixture.id, BATCH, 40).unwrap();
    fixture.me.send_batch(fixture.id, &mut [(ECHO, &bytes[..100]); 40]).unwrap();
    while echoes.len() < 40 {
        fixture.me.recv_batch(Filter::ANY, echoes, 40).unwrap();
    }
    echoes.clear();
}

#[test]
fn a_message_costs_no_allocation_in_steady_state() {
    in_child("a_message_costs_no_allocation_in_steady_state", || {
        let (mut fixture, bytes) = (WorkerFixture::new(1), pattern(20_000));
        let (mut copy, mut echoes) = (Vec::new(), Vec::with_capacity(100));
        assert_stops_allocating(|_| one_of_each(&mut fixture, &bytes, &mut copy, &mut echoes));
    });
}

/// A signed enclave has a heap of its own, so there this sees only the caller's half.
#[test]
fn a_call_with_fixed_size_arguments_allocates_nothing() {
    in_child("a_call_with_fixed_size_arguments_allocates_nothing", || {
        let (_runtime, fixture) = ActorFixture::new();
        fixture.enclave.set_workers(1..=1).unwrap();
        let counters = [fixture.counter(), fixture.counter()];
        assert_stops_allocating(|word| {
            let counter = &counters[word as usize / 10 % 2];
            counter.bump(1).tell().unwrap();
            let started = counter.add(1).start().unwrap();
            assert_eq!(counter.echo(word).wait(), Ok(word));
            assert_eq!(counter.mirror([7; 100]).wait(), Ok([7; 100]));
            started.wait().unwrap();
        });
    });
}

/// A signed enclave has a heap of its own, so there this leaves the actors' values out.
#[test]
fn an_idle_actor_costs_at_most_8_kib() {
    in_child("an_idle_actor_costs_at_most_8_kib", || {
        const ACTORS: usize = 300;
        let (runtime, fixture) = ActorFixture::new();
        fixture.enclave.set_workers(1..=1).unwrap();
        let used = || HEAP.bytes() + runtime.stats().region_bytes;
        let before = used();
        let counters = Vec::from_iter((0..ACTORS).map(|_| fixture.counter()));
        let measure = |when: &str, work: &dyn Fn(&CounterRef)| {
            counters.iter().for_each(work);
            let each = || used().saturating_sub(before) / ACTORS;
            println!("{when}: {} bytes each", each());
            test_helpers::until("an actor is small", || each() <= 8 << 10);
        };
        measure("new", &|_| {});
        measure("after calls", &|counter| (0..100).for_each(|_| counter.bump(1).wait().unwrap()));
        measure("after a burst", &|counter| {
            counter.bump_slowly().tell().unwrap();
            (0..2000).for_each(|_| counter.bump(1).tell().unwrap());
            assert_eq!(counter.total().wait(), Ok(2101));
        });
    });
}

/// A fixture with one worker. Its shutdown does not wait long for handlers that may never end.
fn short_lived() -> (Runtime, ActorFixture) {
    let (runtime, fixture) =
        ActorFixture::with(Runtime::builder().shutdown_timeout(Duration::from_secs(1)));
    fixture.enclave.set_workers(1..=1).unwrap();
    (runtime, fixture)
}

/// The enclave has lived through a full heap. If that can be given room, it serves calls again.
fn recover(runtime: &Runtime, fixture: &ActorFixture) {
    fixture.enclave.status().unwrap();
    if runtime.backend() == Backend::Embedded {
        HEAP.ration(1 << 30);
        fixture.open_gate();
    }
}

#[test]
fn handlers_that_wait_cannot_fill_the_heap() {
    in_child("handlers_that_wait_cannot_fill_the_heap", || {
        let (runtime, fixture) = short_lived();
        let counters = Vec::from_iter((0..600).map(|_| fixture.counter()));
        counters.iter().for_each(|counter| counter.bump(1).wait().unwrap());
        HEAP.ration(4 << 20);
        let (mut len, mut calls) = (30_000, Vec::new());
        for counter in &counters {
            let mut call = counter.hold_bytes(vec![0; len]).start().unwrap();
            // By the time that this is refused or served, so is the call before it.
            let _ = counter.echo(0).wait();
            match call.try_wait() {
                Ok(None) => calls.push(call),
                Ok(Some(())) | Err(Error::OutOfMemory) => len = len * 3 / 4,
                Err(error) => panic!("{error}"),
            }
        }
        assert!(len < 30_000, "the heap never ran low");
        recover(&runtime, &fixture);
    });
}

#[test]
fn the_table_of_handlers_that_wait_cannot_outgrow_the_heap() {
    in_child("the_table_of_handlers_that_wait_cannot_outgrow_the_heap", || {
        let (runtime, fixture) = short_lived();
        let counters = Vec::from_iter((0..9).map(|_| fixture.counter()));
        let wait = |counter: &CounterRef, count| {
            for _ in 0..count {
                match counter.yield_until_open().tell() {
                    // The heap is full, which in a signed enclave it may be before it is rationed.
                    Ok(()) | Err(Error::TellFailed { failure: Failure::OutOfMemory, .. }) => {}
                    Err(error) => panic!("{error}"),
                }
            }
            test_helpers::until("all have started", || counter.stats().unwrap().depth == 0);
        };
        counters[1..].iter().for_each(|counter| wait(counter, 1020));
        HEAP.ration(250 << 10);
        wait(&counters[0], 100);
        recover(&runtime, &fixture);
    });
}

#[test]
#[cfg_attr(built_for_hardware, ignore = "needs the embedded back end")]
fn an_actor_runs_its_stop_hook_while_calls_are_refused_for_want_of_heap() {
    let name = "an_actor_runs_its_stop_hook_while_calls_are_refused_for_want_of_heap";
    // Only an embedded enclave's heap can be rationed.
    test_helpers::assert_passed(test_helpers::run_child(name, &[("SGX_MODE", "")], || {
        let (runtime, fixture) = short_lived();
        let observer = ActorFixture::observer(&runtime);
        let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
        let waiters = [fixture.counter(), fixture.counter()];
        HEAP.ration(100 << 10);
        waiters.iter().for_each(|waiter| waiter.yield_until_open().tell().unwrap());
        test_helpers::until("a call is refused", || counter.echo(0).wait().is_err());
        counter.stop().wait().unwrap();
        assert_eq!(observer.events().wait().unwrap(), ["started", "stopped at 0"]);
        recover(&runtime, &fixture);
    }));
}
