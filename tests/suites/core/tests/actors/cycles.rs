//! Calls that come back to an actor that is awaiting them.

use actors_enclave::Hop::{Exclusive, Gate, Shared};
use core_suite::ActorFixture;
use fastsgx::Handle;
use test_helpers::{assert_says, patient, until, watchdog};

const CYCLE: &[&str] = &["Counter::relay", "cycle"];

/// Two enclaves and the host, with one worker each.
fn with_small_mailboxes() -> (fastsgx_host::Runtime, ActorFixture, ActorFixture) {
    let (runtime, a) = ActorFixture::new();
    let b = ActorFixture::load(&runtime);
    runtime.set_workers(1..=1).unwrap();
    [&a, &b].iter().for_each(|fixture| fixture.enclave.set_workers(1..=1).unwrap());
    (runtime, a, b)
}

#[test]
fn a_cycle_of_shared_handlers_passes_a_waiting_mut_self_call() {
    let _watchdog = watchdog();
    for through in 0..3 {
        let (runtime, a, b) = with_small_mailboxes();
        let (counter, others) =
            (a.counter(), [ActorFixture::host_counter(&runtime), a.counter(), b.counter()]);
        let lap = [Shared(others[through].clone()), Shared(counter.clone())];
        let cycle = counter.relay([&[Gate][..], &lap, &lap, &lap].concat()).start().unwrap();
        a.await_arrivals(1);
        let writer = counter.add(1).start().unwrap();
        a.open_gate();
        assert_eq!(cycle.wait(), Ok(Ok(others[through].enclave().get())));
        assert_eq!(writer.wait(), Ok(1));
    }
}

#[test]
fn a_cycle_through_mut_self_is_an_error_and_the_actors_go_on() {
    let (_watchdog, (runtime, a, b)) = (watchdog(), with_small_mailboxes());
    let counter = a.counter();
    for other in [ActorFixture::host_counter(&runtime), a.counter(), b.counter(), counter.clone()] {
        let there = Shared(other.clone());
        for call in [
            counter.relay_alone(vec![there.clone(), Shared(counter.clone())]),
            counter.relay_alone(vec![there.clone(), Exclusive(counter.clone())]),
            counter.relay(vec![there.clone(), Exclusive(counter.clone())]),
        ] {
            assert_says(call.wait().unwrap().unwrap_err(), CYCLE);
        }
        assert_eq!((counter.add(0).wait(), other.add(0).wait()), (Ok(0), Ok(0)));
    }
}

#[test]
fn a_cycle_through_forty_mut_self_handlers_is_an_error() {
    let (_watchdog, (_runtime, a, b)) = (watchdog(), with_small_mailboxes());
    let ring = Vec::from_iter([&a, &b].iter().cycle().take(40).map(|fixture| fixture.counter()));
    let route = Vec::from_iter(ring[1..].iter().chain(&ring[..1]).cloned().map(Exclusive));
    assert_says(ring[0].relay_alone(route).wait().unwrap().unwrap_err(), CYCLE);
}

#[test]
fn separate_chains_that_each_hold_what_the_next_needs_end_in_an_error() {
    let _watchdog = watchdog();
    for count in [2, 2, 3, 5, 40] {
        let (_runtime, a, b) = with_small_mailboxes();
        let ring =
            Vec::from_iter([&a, &b].iter().cycle().take(count).map(|fixture| fixture.counter()));
        let chains = Vec::from_iter((0..count).map(|index| {
            let next = Exclusive(ring[(index + 1) % count].clone());
            ring[index].relay_alone(vec![Gate, next]).start().unwrap()
        }));
        a.await_arrivals(count.div_ceil(2) as u32);
        b.await_arrivals(count as u32 / 2);
        [&a, &b].iter().for_each(|fixture| fixture.open_gate());
        let errors = Vec::from_iter(chains.into_iter().filter_map(|c| c.wait().unwrap().err()));
        assert!(!errors.is_empty());
        errors.iter().for_each(|error| assert_says(error, CYCLE));
    }
}

#[test]
fn separate_shared_chains_behind_waiting_writers_do_not_hang() {
    let (_watchdog, (_runtime, a, _)) = (watchdog(), with_small_mailboxes());
    let (x, y) = (a.counter(), a.counter());
    let chains = [(&x, &y), (&y, &x)]
        .map(|(from, to)| from.relay(vec![Gate, Shared(to.clone())]).start().unwrap());
    a.await_arrivals(2);
    let writers = [&x, &y].map(|counter| counter.add(1).start().unwrap());
    a.open_gate();
    let results = chains.map(|chain| chain.wait().unwrap());
    assert!(results.contains(&Ok(a.number())), "{results:?}");
    assert_eq!(writers.map(|writer| writer.wait()), [Ok(1); 2]);
}

#[test]
fn a_chain_that_only_waits_its_turn_is_no_cycle() {
    let (_watchdog, (_runtime, a, b)) = (watchdog(), with_small_mailboxes());
    let (first, second, last) = (a.counter(), a.counter(), b.counter());
    let _held = b.hold(&last);
    let chains =
        [&first, &second].map(|p| p.relay_alone(vec![Exclusive(last.clone())]).start().unwrap());
    until("both calls wait", || last.stats().unwrap().depth == 2);
    b.open_gate();
    chains.into_iter().for_each(|chain| assert_eq!(chain.wait(), Ok(Ok(a.number()))));
}

#[test]
fn a_handler_cannot_await_its_own_actors_stop() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let refusal = fixture.served_counter.await_own_stop().wait().unwrap().unwrap_err();
    assert_says(refusal, &["Counter::stop", "cycle"]);
}

#[test]
fn handlers_that_await_room_in_each_others_mailboxes_end_in_an_error() {
    let _watchdog = watchdog();
    for count in [1, 2, 3] {
        let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(8));
        let ring = Vec::from_iter((0..count).map(|_| fixture.counter()));
        let feeds = Vec::from_iter((0..count).map(|index| {
            ring[index].feed_alone(ring[(index + 1) % count].clone(), 100).start().unwrap()
        }));
        fixture.await_arrivals(count as u32);
        fixture.open_gate();
        let errors =
            Vec::from_iter(feeds.into_iter().filter_map(|feed| feed.wait().unwrap().err()));
        assert!(!errors.is_empty());
        errors.iter().for_each(|error| assert_says(error, &["Counter::push", "cycle"]));
        ring.iter().for_each(|counter| assert_eq!(counter.add(0).wait(), Ok(0)));
    }
}

#[test]
fn a_handler_that_awaits_room_in_a_slow_mailbox_is_in_no_cycle() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::with(patient().channel_capacity(8)));
    let b = ActorFixture::load(&runtime);
    let (feeder, slow) = (a.counter(), b.counter());
    let _held = b.hold(&slow);
    a.open_gate();
    let feed = feeder.feed_alone(slow.clone(), 100).start().unwrap();
    until("the mailbox is full", || slow.stats().unwrap().depth >= 8);
    b.open_gate();
    assert_eq!(feed.wait(), Ok(Ok(())));
    assert_eq!(slow.list().wait(), Ok(Vec::from_iter(0..100)));
}
