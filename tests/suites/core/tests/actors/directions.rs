//! Who can call whom, and how they find each other.

use actors_enclave::{Counter, CounterActor, CounterRef, Hop, ObserverRef};
use core_suite::ActorFixture;
use fastsgx::{Failure, Handle};
use test_helpers::{assert_says, call, failure, patient, watchdog};

#[test]
fn every_side_calls_every_side_and_is_known_as_the_caller() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let b = ActorFixture::load(&runtime);
    let on_each_side = || [ActorFixture::host_counter(&runtime), a.counter(), b.counter()];
    for from in on_each_side() {
        assert_eq!(from.relay(vec![]).wait(), Ok(Ok(0)));
        for to in on_each_side() {
            let route = vec![Hop::Shared(to.clone())];
            assert_eq!(from.relay(route).wait(), Ok(Ok(from.enclave().get())), "to {to:?}");
        }
    }
}

#[test]
fn an_enclave_without_links_makes_and_takes_only_public_calls() {
    let (_watchdog, (runtime, with)) = (watchdog(), ActorFixture::new());
    let without = runtime.load(&actors_tight_limits_enclave::ENCLAVE).unwrap();
    let [with, without] = [with.counter(), CounterRef::spawn(&without, None).unwrap()];
    for (from, to) in [(&with, &without), (&without, &with)] {
        let refusal = from.relay(vec![Hop::Shared(to.clone())]).wait().unwrap().unwrap_err();
        assert_says(refusal, &["Counter::relay", "not sent", "`links = false`"]);
        let public = from.relay(vec![Hop::ForwardPublic(to.clone())]).wait();
        assert_eq!(public, Ok(Ok(from.enclave().get())));
    }
}

#[test]
fn one_enclave_streams_to_another_with_no_worker_on_the_host() {
    let _watchdog = watchdog();
    let (runtime, a) = ActorFixture::with(patient().channel_capacity(64));
    runtime.set_workers(0..=0).unwrap();
    let b = ActorFixture::load(&runtime);
    let (from, to) = (a.counter(), b.counter());
    assert_eq!(from.feed(to.clone(), 2000).wait(), Ok(Ok(())));
    assert!(to.list().wait().unwrap().into_iter().eq(0..2000));
    assert_eq!(from.fan_out(to.clone(), 100).wait(), Ok(5050));
}

#[test]
fn a_start_worker_blocks_on_actors_of_every_side() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let (b, mut me) = (ActorFixture::load(&runtime), runtime.worker().unwrap());
    let thread = a.enclave.new_worker().unwrap();
    for counter in [&ActorFixture::host_counter(&runtime), &a.served_counter, &b.served_counter] {
        counter.bump(40).wait().unwrap();
        assert_eq!(call(&mut me, a.enclave.id(), counter.enclave().get().into(), 2).word, 42);
    }
    thread.stop().unwrap();
}

#[test]
fn a_lookup_finds_the_newest_served_actor_that_still_runs() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    assert_eq!(failure(CounterRef::lookup(&runtime)), Failure::NotFound);
    assert_says(
        fixture.served_counter.find(0).wait().unwrap().unwrap_err(),
        &["Counter::lookup", "no such"],
    );
    let (old, new) = (ActorFixture::host_counter(&runtime), ActorFixture::host_counter(&runtime));
    assert_eq!(fixture.served_counter.find(0).wait(), Ok(Ok(new.clone())));
    new.stop().wait().unwrap();
    assert_eq!(CounterRef::lookup(&runtime), Ok(old));
}

#[test]
fn a_lookup_finds_no_spawned_actor_and_no_other_interface() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let spawned = fixture.counter();
    assert_ne!(spawned, fixture.served_counter);
    assert_eq!(CounterRef::lookup(&fixture.enclave).as_ref(), Ok(&fixture.served_counter));
    assert_eq!(failure(ObserverRef::lookup(&fixture.enclave)), Failure::NotFound);
    assert_says(spawned.find(9).wait().unwrap().unwrap_err(), &["never loaded"]);
}

#[test]
fn a_value_is_served_only_on_the_side_that_holds_it() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    assert_eq!(
        failure(CounterRef::serve(&fixture.enclave, CounterActor::new(None))),
        Failure::Misused
    );
}
