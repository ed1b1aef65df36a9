//! Passing a caller on.

use std::thread;

use actors_enclave::Hop;
use core_suite::ActorFixture;
use fastsgx::{Cause, Error, Failure, Handle};
use test_helpers::{block_on, failure, watchdog};

#[test]
fn a_third_actor_on_any_side_answers_and_the_forwarder_is_free_meanwhile() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let (b, counter) = (ActorFixture::load(&runtime), a.counter());
    let served_counters =
        [a.served_counter.clone(), b.served_counter.clone(), ActorFixture::host_counter(&runtime)];
    for (third, served_counter) in [a.counter(), b.counter(), ActorFixture::host_counter(&runtime)]
        .into_iter()
        .zip(served_counters)
    {
        let route = vec![Hop::Forward(third.clone()), Hop::Gate];
        let mut call = counter.relay_alone(route).start().unwrap();
        assert_eq!(counter.add(0).wait(), Ok(0));
        assert_eq!(call.try_wait(), Ok(None));
        served_counter.open_gate().wait().unwrap();
        assert_eq!(call.wait(), Ok(Ok(a.number())));
    }
}

#[test]
fn a_mut_self_handler_forwards_to_its_own_actor() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    let route = vec![Hop::Forward(counter.clone()); 20];
    assert_eq!(block_on(counter.relay_alone(route)), Ok(Ok(fixture.number())));
}

#[test]
fn a_forward_that_cannot_be_sent_fails_the_caller() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counter, third) = (fixture.counter(), fixture.counter());
    let wrong_type = counter.relay(vec![Hop::ForwardWrongType(third.clone())]);
    assert_eq!(failure(wrong_type.wait()), Failure::Misused);
    assert_eq!(third.total().wait(), Ok(0));
    third.stop().wait().unwrap();
    assert_eq!(failure(counter.relay(vec![Hop::Forward(third.clone())]).wait()), Failure::Stopped);
    assert_eq!(counter.add(1).wait(), Ok(1));
}

#[test]
fn the_caller_hears_that_the_third_party_has_died() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    for awaited in [false, true] {
        let b = ActorFixture::load(&runtime);
        let call = a.served_counter.relay(vec![Hop::Forward(b.served_counter.clone()), Hop::Panic]);
        let error = Error::Disconnected { from: b.enclave.id().into(), cause: Cause::Panicked };
        assert_eq!(if awaited { block_on(call) } else { call.wait() }, Err(error));
    }
}

#[test]
fn public_calls_forwarded_twice_outlive_both_forwarders() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let (b, c) = (ActorFixture::load(&runtime), ActorFixture::load(&runtime));
    let last = c.counter();
    let _held = c.hold(&last);
    let route = [&b.served_counter, &last].map(|next| Hop::ForwardPublic(next.clone())).to_vec();
    let calls = Vec::from_iter((1..=200).map(|depth| {
        let call = a.served_counter.relay(route.clone()).start().unwrap();
        // Each forwarder has to wake the next, which may then run ahead of it.
        test_helpers::until("the call has arrived", || last.stats().unwrap().depth == depth);
        thread::sleep(std::time::Duration::from_micros(300));
        call
    }));
    b.enclave.unload().unwrap();
    a.enclave.unload().unwrap();
    c.open_gate();
    calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(Ok(b.number()))));
}

#[test]
fn an_unload_waits_for_the_private_calls_that_its_enclave_has_forwarded() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let b = ActorFixture::load(&runtime);
    let last = b.counter();
    let _held = b.hold(&last);
    let call = a.served_counter.relay_alone(vec![Hop::Forward(last.clone())]).start().unwrap();
    // The forwarder is free meanwhile.
    assert_eq!(a.served_counter.add(1).wait(), Ok(1));
    thread::scope(|scope| {
        let unload = scope.spawn(|| a.enclave.unload());
        test_helpers::until("the unload has begun", || a.enclave.status().is_err());
        b.open_gate();
        unload.join().unwrap().unwrap();
    });
    assert_eq!(call.wait(), Ok(Ok(a.number())));
}

#[test]
fn a_result_behind_an_alias_can_be_forwarded() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let other = fixture.counter();
    other.bump(1000).tell().unwrap();
    assert_eq!(fixture.served_counter.aliased_sevens(other.clone()).wait(), Ok(vec![7; 1000]));
}

#[test]
fn the_caller_is_not_told_to_stop_when_the_forwarder_dies() {
    let (_watchdog, (runtime, b)) = (watchdog(), ActorFixture::new());
    // The forward races with the host's own report of the panic.
    for _ in 0..100 {
        let (a, third) = (ActorFixture::load(&runtime), b.counter());
        let route = vec![Hop::Pester(third.clone()), Hop::Forward(third.clone())];
        let call = a.served_counter.relay(route).start().unwrap();
        test_helpers::until("the forwarder runs", || third.stats().unwrap().calls > 0);
        a.served_counter.relay(vec![Hop::Panic]).wait().unwrap_err();
        let error = Error::Disconnected { from: a.enclave.id().into(), cause: Cause::Panicked };
        assert_eq!(call.wait(), Err(error));
    }
}
