//! Which handles keep an actor running.

use std::thread;

use actors_enclave::PickyRef;
use actors_enclave::{CounterRef, FallibleRef, Hop};
use core_suite::ActorFixture;
use fastsgx::Handle;
use test_helpers::{assert_says, until, watchdog, BRIEFLY};

#[track_caller]
fn assert_stops(counter: &CounterRef) {
    until("the actor has stopped", || counter.stats().is_none());
}

#[track_caller]
fn assert_runs_on(counter: &CounterRef) {
    thread::sleep(BRIEFLY);
    assert_eq!(counter.echo(3).wait(), Ok(3));
}

#[test]
fn the_last_clone_stops_an_actor_though_a_sent_handle_remains() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let observer = ActorFixture::observer(&runtime);
    let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
    fixture.served_counter.keep(counter.clone()).wait().unwrap();
    fixture.served_counter.drop_handles().wait().unwrap();
    fixture.served_counter.keep(counter.clone()).wait().unwrap();
    let clone = counter.clone();
    drop(counter);
    assert_runs_on(&clone);
    (0..500).for_each(|_| clone.bump(1).tell().unwrap());
    drop(clone);
    until("it has stopped", || observer.events().wait().unwrap() == ["started", "stopped at 500"]);
}

#[test]
fn a_served_actor_stops_with_its_handle_unless_detached() {
    let (_watchdog, (runtime, _fixture)) = (watchdog(), ActorFixture::new());
    for detach in [false, true] {
        let (owner, found) =
            (ActorFixture::host_counter(&runtime), CounterRef::lookup(&runtime).unwrap());
        if detach {
            owner.clone().detach();
        }
        drop(owner);
        if detach {
            assert_runs_on(&found)
        } else {
            assert_stops(&found)
        }
    }
}

#[test]
fn an_actor_owns_what_it_spawns() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let (b, parent) = (ActorFixture::load(&runtime), a.counter());
    let spawn_child = |fixture: &ActorFixture| {
        parent.spawn_child(fixture.number(), false).wait().unwrap().unwrap()
    };
    let children = [spawn_child(&a), spawn_child(&b)];
    children.iter().for_each(assert_runs_on);
    drop(parent);
    children.iter().for_each(assert_stops);
}

#[test]
fn an_enclave_that_ends_takes_the_actors_it_owns_but_not_those_it_detached() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    for panics in [false, true] {
        let owner = ActorFixture::load(&runtime);
        let [owned, detached] = [false, true].map(|detach| {
            owner.served_counter.spawn_child(fixture.number(), detach).wait().unwrap().unwrap()
        });
        match panics {
            true => drop(owner.served_counter.relay(vec![Hop::Panic]).wait().unwrap_err()),
            false => owner.enclave.unload().unwrap(),
        }
        assert_stops(&owned);
        assert_runs_on(&detached);
    }
}

#[test]
fn a_spawn_that_is_given_up_leaves_no_actor() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let observer = ActorFixture::observer(&runtime);
    let spawn = |name, gated| {
        FallibleRef::spawn_async(&fixture.enclave, name, gated, Some(observer.clone()))
            .start()
            .unwrap()
    };
    let early = spawn("before its reply", true);
    fixture.await_arrivals(1);
    drop(early);
    fixture.open_gate();
    until("the first has stopped", || observer.events().wait().unwrap().len() == 1);
    let late = spawn("after its reply", false);
    thread::sleep(BRIEFLY);
    drop(late);
    until("the second has stopped", || observer.events().wait().unwrap().len() == 2);
}

#[test]
fn a_call_that_is_given_the_only_owning_handles_fails_at_once() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let user = PickyRef::spawn(&fixture.enclave).unwrap();
    for copies in 1..=3 {
        let error = user.use_counters(vec![fixture.counter(); copies]).wait().unwrap_err();
        assert_says(error, &["Picky::use_counters", "only handle", "`detach`"]);
        let kept = fixture.counter();
        assert_eq!(user.use_counters(vec![kept.clone(); copies]).wait(), Ok(copies));
    }
    assert_eq!(user.stats().unwrap().errors, 0);
    let detached = fixture.counter();
    detached.detach();
    assert_eq!(user.use_counters(vec![detached]).wait(), Ok(1));
}

#[test]
fn a_result_that_holds_the_only_owning_handles_is_an_error() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let maker = PickyRef::spawn(&fixture.enclave).unwrap();
    for copies in 1..=3 {
        assert_says(maker.make_counter(copies, false).wait().unwrap_err(), &["only handle"]);
        assert_eq!(maker.make_counter(copies, true).wait().unwrap()[0].add(1).wait(), Ok(1));
    }
}
