//! Spawning and stopping.

use std::thread;

use actors_enclave::{CounterRef, FallibleRef, ObserverRef};
use core_suite::ActorFixture;
use fastsgx::{Failure, Handle};
use test_helpers::{block_on, failure, patient, until, watchdog};

#[test]
fn only_what_an_enclave_lists_can_be_spawned() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    assert_eq!(failure(ObserverRef::spawn(&fixture.enclave)), Failure::NotFound);
    assert_eq!(failure(CounterRef::spawn(&runtime, None)), Failure::NotFound);
    let without_actors = runtime.load(&workers_four_slots_enclave::ENCLAVE).unwrap();
    assert_eq!(failure(CounterRef::spawn(&without_actors, None)), Failure::NotFound);
}

#[test]
fn spawning_stops_at_max_actors_until_one_goes() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let enclave = runtime.load(&actors_tight_limits_enclave::ENCLAVE).unwrap();
    let counters = [(); 3].map(|()| CounterRef::spawn(&enclave, None).unwrap());
    assert_eq!(failure(CounterRef::spawn(&enclave, None)), Failure::TooManyActors);
    enclave.set_workers(3..=3).unwrap();
    counters[0].stop().wait().unwrap();
    for _ in 0..300 {
        CounterRef::spawn(&enclave, None).unwrap().stop().wait().unwrap();
    }
}

#[test]
fn an_async_constructor_takes_arguments_and_its_error_reaches_the_spawner() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    assert_eq!(FallibleRef::spawn(&fixture.enclave, "", false, None), Ok(Err("no name".into())));
    let fallible = block_on(FallibleRef::spawn_async(&fixture.enclave, "Ada", false, None));
    assert_eq!(fallible.unwrap().unwrap().name().wait().unwrap(), "Ada");
}

#[test]
fn a_stop_refuses_new_calls_serves_the_rest_and_then_runs_the_hook() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let observer = ActorFixture::observer(&runtime);
    let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
    assert_eq!(observer.events().wait().unwrap(), ["started"]);
    let _held = fixture.hold(&counter);
    let mut sent = 1000;
    (0..sent).for_each(|_| counter.bump(1).tell().unwrap());
    let mut stops = [(); 2].map(|()| counter.stop().start().unwrap());
    until("calls are refused", || counter.bump(1).tell().map(|()| sent += 1).is_err());
    assert_eq!(failure(counter.total().wait()), Failure::Stopped);
    assert_eq!(stops[0].try_wait(), Ok(None));
    fixture.open_gate();
    assert_eq!(stops.map(|stop| stop.wait()), [Ok(()); 2]);
    assert_eq!(observer.events().wait().unwrap(), ["started", &format!("stopped at {sent}")]);
    assert_eq!(counter.stop().wait(), Ok(()));
}

#[test]
fn a_call_that_races_with_a_stop_is_either_served_or_refused() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let observer = ActorFixture::observer(&runtime);
    for _ in 0..100 {
        let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
        let served: usize = thread::scope(|scope| {
            let count = || (0..).take_while(|_| counter.add(1).wait().is_ok()).count();
            let callers = [(); 2].map(|()| scope.spawn(count));
            counter.stop().wait().unwrap();
            callers.into_iter().map(|caller| caller.join().unwrap()).sum()
        });
        assert_eq!(observer.events().wait().unwrap().pop(), Some(format!("stopped at {served}")));
    }
}

#[test]
fn a_stale_handle_never_reaches_the_actor_that_took_its_place() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let mut stale: Vec<CounterRef> = Vec::new();
    for _ in 0..30 {
        let counter = fixture.counter();
        for old in &stale {
            assert_eq!(format!("{old:?}"), format!("{counter:?}"), "the place was not reused");
            assert_eq!(failure(old.add(1).wait()), Failure::Stopped);
            assert_eq!((old.stop().wait(), old.stats()), (Ok(()), None));
        }
        // Enough calls to take the mailbox's positions across their wrap.
        (1..=150).for_each(|total| assert_eq!(counter.add(1).wait(), Ok(total)));
        counter.stop().wait().unwrap();
        stale.push(counter);
    }
}
