//! Calls that come back to an actor that is awaiting them.

use actors_enclave::Hop::{Beside, Exclusive, Forward, Gate, InTask, Shared, Stop};
use actors_enclave::{CounterRef, Hop, TextResult};
use core_suite::ActorFixture;
use fastsgx::Handle;
use test_helpers::{assert_says, patient, until, watchdog};

const CYCLE: &[&str] = &["Counter::relay", "cycle"];

/// Two enclaves and the host, with one worker each.
fn with_one_worker_each() -> (fastsgx_host::Runtime, ActorFixture, ActorFixture) {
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
        let (runtime, a, b) = with_one_worker_each();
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
    let (_watchdog, (runtime, a, b)) = (watchdog(), with_one_worker_each());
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
    let (_watchdog, (_runtime, a, b)) = (watchdog(), with_one_worker_each());
    let ring = Vec::from_iter([&a, &b].iter().cycle().take(40).map(|fixture| fixture.counter()));
    let route = Vec::from_iter(ring[1..].iter().chain(&ring[..1]).cloned().map(Exclusive));
    assert_says(ring[0].relay_alone(route).wait().unwrap().unwrap_err(), CYCLE);
}

#[test]
fn separate_chains_that_each_hold_what_the_next_needs_end_in_an_error() {
    let _watchdog = watchdog();
    for count in [2, 2, 3, 5, 40] {
        let (_runtime, a, b) = with_one_worker_each();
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
    let (_watchdog, (_runtime, a, _)) = (watchdog(), with_one_worker_each());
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
    let (_watchdog, (_runtime, a, b)) = (watchdog(), with_one_worker_each());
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

/// Runs each route as a `&mut self` handler of its counter, once all of them have started.
fn race(routes: [(&ActorFixture, &CounterRef, Vec<Hop>); 2]) -> [TextResult<u32>; 2] {
    let calls = routes.each_ref().map(|(fixture, counter, route)| {
        let before = fixture.served_counter.arrivals().wait().unwrap();
        let call = counter.relay_alone([&[Gate], &route[..]].concat()).start().unwrap();
        fixture.await_arrivals(before + 1);
        call
    });
    routes.iter().for_each(|(fixture, ..)| fixture.open_gate());
    calls.map(|call| call.wait().unwrap())
}

#[track_caller]
fn assert_one_fails(results: [TextResult<u32>; 2]) {
    match results {
        [Err(error), Ok(_)] | [Ok(_), Err(error)] => assert_says(error, &["cycle"]),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_cycle_through_tasks_is_an_error() {
    let (_watchdog, (runtime, a, b)) = (watchdog(), with_one_worker_each());
    for counter in [a.counter(), ActorFixture::host_counter(&runtime)] {
        let back = Exclusive(counter.clone());
        for route in [
            vec![InTask, back.clone()],
            vec![InTask, InTask, Shared(b.served_counter.clone()), InTask, back.clone()],
        ] {
            assert_says(counter.relay_alone(route).wait().unwrap().unwrap_err(), CYCLE);
        }
    }
}

#[test]
fn a_cycle_through_the_earlier_of_two_awaited_calls_fails_one_call() {
    let (_watchdog, (runtime, a, b)) = (watchdog(), with_one_worker_each());
    let (x, y, slow) = (a.counter(), b.counter(), ActorFixture::load(&runtime));
    let route = |to: &CounterRef| vec![Beside(slow.served_counter.clone()), Exclusive(to.clone())];
    assert_one_fails(race([(&a, &x, route(&y)), (&b, &y, route(&x))]));
    slow.open_gate();
}

#[test]
fn a_cycle_through_a_stop_is_an_error() {
    let (_watchdog, (_runtime, a, b)) = (watchdog(), with_one_worker_each());
    let (x, y) = (a.counter(), b.counter());
    assert_one_fails(race([(&a, &x, vec![Stop(y.clone())]), (&b, &y, vec![Stop(x.clone())])]));
}

#[test]
fn a_cycle_through_forwarded_calls_is_an_error() {
    let (_watchdog, (runtime, a, b)) = (watchdog(), with_one_worker_each());
    let (x, y, relay) = (a.counter(), b.counter(), ActorFixture::load(&runtime));
    // The relay holds the calls up, so that it is the forwarding that completes the cycle.
    let route =
        |to: &CounterRef| vec![Shared(relay.served_counter.clone()), Gate, Forward(to.clone())];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            relay.await_arrivals(2);
            std::thread::sleep(std::time::Duration::from_millis(400));
            relay.open_gate();
        });
        assert_one_fails(race([(&a, &x, route(&y)), (&b, &y, route(&x))]));
    });
}

#[test]
fn an_actor_that_was_in_a_reported_cycle_is_found_in_the_next() {
    let (_watchdog, (runtime, a, _)) = (watchdog(), with_one_worker_each());
    let x = a.counter();
    for _ in 0..3 {
        // Each enclave's gate opens only once, so `x` waits at another's.
        let (b, c) = (ActorFixture::load(&runtime), ActorFixture::load(&runtime));
        let y = b.counter();
        let through = vec![Shared(c.served_counter.clone()), Gate, InTask, Exclusive(y.clone())];
        let first = x.relay_alone(through).start().unwrap();
        let second = y.relay_alone(vec![Gate, Exclusive(x.clone())]).start().unwrap();
        [&b, &c].iter().for_each(|fixture| fixture.await_arrivals(1));
        [&b, &c].iter().for_each(|fixture| fixture.open_gate());
        assert_one_fails([first, second].map(|call| call.wait().unwrap()));
    }
}

#[test]
fn handlers_that_fill_an_actors_limit_and_all_await_it_end_in_an_error() {
    let (_watchdog, (_runtime, a)) = (watchdog(), ActorFixture::new());
    let counter = a.counter();
    let calls = Vec::from_iter(
        (0..1024)
            .map(|_| counter.relay(vec![Gate, InTask, Shared(counter.clone())]).start().unwrap()),
    );
    a.await_arrivals(1024);
    a.open_gate();
    let errors = Vec::from_iter(calls.into_iter().filter_map(|call| call.wait().unwrap().err()));
    assert!((1..1024).contains(&errors.len()), "{}", errors.len());
    errors.iter().for_each(|error| assert_says(error, CYCLE));
}

#[test]
fn long_waits_on_both_sides_that_form_no_cycle_are_left_alone() {
    let (_watchdog, (runtime, a, b)) = (watchdog(), with_one_worker_each());
    let (slow, host) = (ActorFixture::load(&runtime), ActorFixture::host_counter(&runtime));
    let ([x, other_x], [y, other_y]) =
        ([(); 2].map(|()| a.counter()), [(); 2].map(|()| b.counter()));
    let end = [Shared(slow.served_counter.clone()), Gate];
    let calls = [
        x.relay_alone(
            [&[InTask, Exclusive(y.clone()), Exclusive(host.clone())], &end[..]].concat(),
        ),
        other_y
            .relay_alone([&[Exclusive(other_x.clone()), Shared(host.clone())], &end[..]].concat()),
        y.relay([&[Shared(other_x.clone())], &end[..]].concat()),
    ];
    let mut started = Vec::new();
    for call in calls {
        started.push(call.start().unwrap());
        slow.await_arrivals(1);
    }
    // Time for several searches.
    std::thread::sleep(std::time::Duration::from_millis(300));
    slow.open_gate();
    started.into_iter().for_each(|call| assert!(call.wait().unwrap().is_ok()));
}

#[test]
fn a_cycle_that_a_late_forward_from_the_waiters_own_side_completes_is_an_error() {
    let (_watchdog, (_runtime, a, b)) = (watchdog(), with_one_worker_each());
    let (x, y) = (a.counter(), b.counter());
    let first = y
        .relay_alone(vec![Shared(b.served_counter.clone()), Gate, Forward(x.clone())])
        .start()
        .unwrap();
    b.await_arrivals(1);
    let second = x.relay_alone(vec![Exclusive(y.clone())]).start().unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    b.open_gate();
    assert_one_fails([first, second].map(|call| call.wait().unwrap()));
}
