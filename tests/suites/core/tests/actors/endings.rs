//! Panics, unloads and shutdowns, while calls are under way.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use actors_enclave::{CounterRef, Hop, Observer, ObserverRef};
use core_suite::ActorFixture;
use fastsgx::{Cause, Error, Failure, Handle};
use fastsgx_host::Runtime;
use test_helpers::{assert_says, block_on, failure, in_child, patient, until, watchdog, PATIENCE};

#[track_caller]
fn cause(error: Error) -> Cause {
    match error {
        Error::Closed { cause, .. } | Error::Disconnected { cause, .. } => cause,
        other => panic!("{other}"),
    }
}

#[test]
fn a_panic_fails_every_waiter_and_the_enclave_loads_again() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (other, counter) = (ActorFixture::load(&runtime), fixture.counter());
    let held = fixture.hold(&counter);
    let unwatched = counter.add(1).start().unwrap();
    let relayed = other.served_counter.relay(vec![Hop::Shared(counter.clone())]).start().unwrap();
    thread::scope(|scope| {
        let blocked = scope.spawn(|| counter.add(1).wait());
        let awaiting = scope.spawn(|| block_on(counter.add(1)));
        until("all four wait", || counter.stats().unwrap().depth == 4);
        assert_eq!(
            cause(fixture.served_counter.relay(vec![Hop::Panic]).wait().unwrap_err()),
            Cause::Panicked
        );
        for result in [blocked.join().unwrap(), awaiting.join().unwrap(), unwatched.wait()] {
            assert_eq!(cause(result.unwrap_err()), Cause::Panicked);
        }
    });
    assert_eq!(cause(held.wait().unwrap_err()), Cause::Panicked);
    assert_says(relayed.wait().unwrap().unwrap_err(), &["panicked"]);
    let again = ActorFixture::load(&runtime);
    assert_eq!(again.served_counter.add(1).wait(), Ok(1));
    assert_eq!(cause(fixture.served_counter.add(1).wait().unwrap_err()), Cause::Panicked);
}

#[test]
fn a_panic_in_a_host_actor_ends_only_that_actor() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counter, bystander) =
        (ActorFixture::host_counter(&runtime), ActorFixture::host_counter(&runtime));
    let fatal = counter.relay_alone(vec![Hop::Gate, Hop::Panic]).start().unwrap();
    let queued = counter.add(1).start().unwrap();
    bystander.open_gate().wait().unwrap();
    assert_eq!(failure(fatal.wait()), Failure::Panicked);
    assert_eq!(failure(queued.wait()), Failure::Stopped);
    assert_eq!(failure(counter.add(1).wait()), Failure::Stopped);
    let through = fixture.served_counter.relay(vec![Hop::Shared(bystander.clone()), Hop::Panic]);
    assert_says(through.wait().unwrap().unwrap_err(), &["panicked on the host"]);
    assert_eq!(ActorFixture::host_counter(&runtime).add(1).wait(), Ok(1));
}

/// Sends on each event, and panics when it is dropped if it has heard "boom".
struct PanicsOnDrop(mpsc::Sender<String>, bool);

impl Observer for PanicsOnDrop {
    async fn note(&mut self, event: String) {
        self.1 |= event == "boom";
        self.0.send(event).unwrap();
    }

    async fn events(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Drop for PanicsOnDrop {
    fn drop(&mut self) {
        assert!(!self.1, "boom");
    }
}

#[test]
fn a_panic_in_a_host_actors_destructor_ends_only_that_actor() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let (bystander, (sender, _events)) = (ActorFixture::host_counter(&runtime), mpsc::channel());
    let observer = ObserverRef::serve(&runtime, PanicsOnDrop(sender, false)).unwrap();
    observer.note("boom".into()).wait().unwrap();
    assert_eq!(observer.stop().wait(), Ok(()));
    assert_eq!(bystander.add(1).wait(), Ok(1));
}

#[test]
fn a_shutdown_serves_what_was_told_and_stop_hooks_still_reach_the_host() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (sender, events) = mpsc::channel();
    let observer = ObserverRef::serve(&runtime, PanicsOnDrop(sender, false)).unwrap();
    let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
    (0..3000).for_each(|_| counter.bump_slowly().tell().unwrap());
    runtime.shutdown().unwrap();
    assert_eq!(Vec::from_iter(events), ["started", "stopped at 3000"]);
    assert!(counter.add(1).wait().is_err() && block_on(observer.events()).is_err());
}

#[test]
fn an_unload_refuses_busy_callers_promptly_and_answers_the_rest() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    let keep_calling = |call: fn(&CounterRef) -> fastsgx::Result<()>| {
        assert_eq!(cause((0..).find_map(|_| call(&counter).err()).unwrap()), Cause::Unloaded);
    };
    thread::scope(|scope| {
        scope.spawn(|| keep_calling(|counter| counter.bump(1).wait()));
        scope.spawn(|| keep_calling(|counter| block_on(counter.bump(1))));
        scope.spawn(|| keep_calling(|counter| counter.bump_slowly().tell()));
        until("calls are under way", || counter.stats().unwrap().calls > 1000);
        let start = Instant::now();
        fixture.enclave.unload().unwrap();
        assert!(start.elapsed() < PATIENCE / 4, "the callers kept it busy until its deadline");
    });
}

#[test]
fn an_unload_refuses_new_calls_while_it_serves_the_old() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (other, counter) = (ActorFixture::load(&runtime), fixture.counter());
    let gated = other.counter();
    let route = vec![Hop::Shared(gated.clone()), Hop::Gate, Hop::Shared(counter.clone())];
    let old = counter.relay(route).start().unwrap();
    other.await_arrivals(1);
    thread::scope(|scope| {
        scope.spawn(|| fixture.enclave.unload().unwrap());
        until("the unload has begun", || fixture.enclave.status().is_err());
        let new = fixture.served_counter.add(1).wait();
        other.open_gate();
        assert_eq!(
            new,
            Err(Error::Closed { to: fixture.enclave.id().into(), cause: Cause::Unloaded })
        );
    });
    assert_eq!(old.wait(), Ok(Ok(other.number())));
}

#[test]
fn dropping_the_runtime_ends_every_wait() {
    let _watchdog = watchdog();
    let settings = Runtime::builder().shutdown_timeout(Duration::from_millis(800));
    let (runtime, fixture) = ActorFixture::with(settings.channel_capacity(16));
    let (counter, sleeper) = (fixture.counter(), fixture.counter());
    let held = fixture.hold(&counter);
    let _yielding = sleeper.yield_until_open().start().unwrap();
    let on_host = ActorFixture::host_counter(&runtime);
    thread::scope(|scope| {
        let waits = [
            scope.spawn(|| held.wait().map(drop)),
            scope.spawn(|| (0..).try_for_each(|_| counter.bump(1).tell())),
            scope.spawn(|| (0..).try_for_each(|_| block_on(counter.bump(1).tell_async()))),
            scope.spawn(|| block_on(sleeper.push_after(1 << 30, counter.clone()))),
            scope.spawn(|| on_host.push_after(1 << 30, counter.clone()).wait()),
            scope.spawn(|| block_on(on_host.push_after(1 << 30, counter.clone()))),
        ];
        until("the mailbox is full", || counter.stats().unwrap().depth >= 16);
        let start = Instant::now();
        drop(runtime);
        // The limit is 800 ms, and the rest is for a busy machine.
        assert!(start.elapsed() < Duration::from_secs(3));
        waits.into_iter().for_each(|wait| assert!(wait.join().unwrap().is_err()));
    });
}

/// In a child, since the worker spins until the process ends.
#[test]
fn a_handler_that_never_returns_is_named_and_others_go_on() {
    in_child("endings::a_handler_that_never_returns_is_named_and_others_go_on", || {
        let (runtime, fixture) = ActorFixture::new();
        let (other, counter) = (ActorFixture::load(&runtime), fixture.counter());
        let stuck = counter.block_at_gate(u32::MAX).start().unwrap();
        fixture.await_arrivals(1);
        let error = fixture.enclave.unload_timeout(Duration::from_millis(300)).unwrap_err();
        let fastsgx_host::Error::Stuck(workers) = error else { panic!("{error}") };
        assert!(!workers.is_empty() && workers.iter().all(|w| w.enclave() == fixture.enclave.id()));
        assert_eq!(cause(stuck.wait().unwrap_err()), Cause::Unloaded);
        assert_eq!(other.served_counter.add(1).wait(), Ok(1));
        test_helpers::os::exit(0);
    });
}

#[test]
fn the_last_reply_and_calls_of_an_enclave_that_has_panicked_are_noticed() {
    let (_watchdog, (runtime, b)) = (watchdog(), ActorFixture::new());
    // The reply races with the host's own report of the panic.
    for _ in 0..100 {
        let (a, third) = (ActorFixture::load(&runtime), b.counter());
        let call = a.served_counter.relay(vec![Hop::Pester(third.clone())]);
        let caller = std::thread::spawn(|| test_helpers::block_on(call));
        test_helpers::until("the handler runs", || third.stats().unwrap().calls > 0);
        a.served_counter.relay(vec![Hop::Panic]).wait().unwrap_err();
        test_helpers::until("the caller is woken", || caller.is_finished());
        test_helpers::until("every call is taken", || third.stats().unwrap().depth == 0);
    }
}
