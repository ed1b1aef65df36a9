//! Passing a caller on.

use std::thread;

use actors_enclave::Hop;
use core_suite::Stage;
use fastsgx::{Cause, Error, Failure, Handle};
use test_helpers::{block_on, failure, watchdog};

#[test]
fn a_third_actor_on_any_side_answers_and_the_forwarder_is_free_meanwhile() {
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::new());
    let (b, player) = (Stage::load(&runtime), a.player());
    let ushers = [a.usher.clone(), b.usher.clone(), Stage::host_player(&runtime)];
    for (third, usher) in
        [a.player(), b.player(), Stage::host_player(&runtime)].into_iter().zip(ushers)
    {
        let route = vec![Hop::Forward(third.clone()), Hop::Gate];
        let mut call = player.relay_alone(route).start().unwrap();
        assert_eq!(player.add(0).wait(), Ok(0));
        assert_eq!(call.try_wait(), Ok(None));
        usher.open_gate().wait().unwrap();
        assert_eq!(call.wait(), Ok(Ok(a.number())));
    }
}

#[test]
fn a_mut_self_handler_forwards_to_its_own_actor() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let player = stage.player();
    let route = vec![Hop::Forward(player.clone()); 20];
    assert_eq!(block_on(player.relay_alone(route)), Ok(Ok(stage.number())));
}

#[test]
fn a_forward_that_cannot_be_sent_fails_the_caller() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let (player, third) = (stage.player(), stage.player());
    let amiss = player.relay(vec![Hop::ForwardAmiss(third.clone())]);
    assert_eq!(failure(amiss.wait()), Failure::Misused);
    assert_eq!(third.total().wait(), Ok(0));
    third.stop().wait().unwrap();
    assert_eq!(failure(player.relay(vec![Hop::Forward(third.clone())]).wait()), Failure::Stopped);
    assert_eq!(player.add(1).wait(), Ok(1));
}

#[test]
fn the_caller_hears_that_the_third_party_has_died() {
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::new());
    for awaited in [false, true] {
        let b = Stage::load(&runtime);
        let call = a.usher.relay(vec![Hop::Forward(b.usher.clone()), Hop::Panic]);
        let error = Error::Disconnected { from: b.enclave.id().into(), cause: Cause::Panicked };
        assert_eq!(if awaited { block_on(call) } else { call.wait() }, Err(error));
    }
}

#[test]
fn calls_forwarded_twice_outlive_both_forwarders() {
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::new());
    let (b, c) = (Stage::load(&runtime), Stage::load(&runtime));
    let last = c.player();
    let _held = c.hold(&last);
    let route = vec![Hop::Forward(b.usher.clone()), Hop::Forward(last.clone())];
    let calls = Vec::from_iter((1..=200).map(|depth| {
        let call = a.usher.relay(route.clone()).start().unwrap();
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
fn a_result_behind_an_alias_can_be_forwarded() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let other = stage.player();
    other.bump(1000).tell().unwrap();
    assert_eq!(stage.usher.aliased_sevens(other.clone()).wait(), Ok(vec![7; 1000]));
}

#[test]
fn the_caller_is_not_told_to_stop_when_the_forwarder_dies() {
    let (_watchdog, (runtime, b)) = (watchdog(), Stage::new());
    // The forward races with the host's own report of the panic.
    for _ in 0..100 {
        let (a, third) = (Stage::load(&runtime), b.player());
        let route = vec![Hop::Pester(third.clone()), Hop::Forward(third.clone())];
        let call = a.usher.relay(route).start().unwrap();
        test_helpers::until("the forwarder runs", || third.stats().unwrap().calls > 0);
        a.usher.relay(vec![Hop::Panic]).wait().unwrap_err();
        let error = Error::Disconnected { from: a.enclave.id().into(), cause: Cause::Panicked };
        assert_eq!(call.wait(), Err(error));
    }
}
