//! Who can call whom, and how they find each other.

use actors_enclave::{Extra, Hop, Player, PlayerRef, WitnessRef};
use core_suite::Stage;
use fastsgx::{Failure, Handle};
use test_helpers::{assert_says, call, failure, patient, watchdog};

#[test]
fn every_side_calls_every_side_and_is_known_as_the_caller() {
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::new());
    let b = Stage::load(&runtime);
    let cast = || [Stage::host_player(&runtime), a.player(), b.player()];
    for from in cast() {
        assert_eq!(from.relay(vec![]).wait(), Ok(Ok(0)));
        for to in cast() {
            let route = vec![Hop::Shared(to.clone())];
            assert_eq!(from.relay(route).wait(), Ok(Ok(from.enclave().get())), "to {to:?}");
        }
    }
}

#[test]
fn one_enclave_streams_to_another_with_no_worker_on_the_host() {
    let _watchdog = watchdog();
    let (runtime, a) = Stage::with(patient().channel_capacity(64));
    runtime.set_workers(0..=0).unwrap();
    let b = Stage::load(&runtime);
    let (from, to) = (a.player(), b.player());
    assert_eq!(from.feed(to.clone(), 2000).wait(), Ok(Ok(())));
    assert!(to.list().wait().unwrap().into_iter().eq(0..2000));
    assert_eq!(from.fan_out(to.clone(), 100).wait(), Ok(5050));
}

#[test]
fn a_start_worker_blocks_on_actors_of_every_side() {
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::new());
    let (b, mut me) = (Stage::load(&runtime), runtime.worker().unwrap());
    let thread = a.enclave.new_worker().unwrap();
    for player in [&Stage::host_player(&runtime), &a.usher, &b.usher] {
        player.bump(40).wait().unwrap();
        assert_eq!(call(&mut me, a.enclave.id(), player.enclave().get().into(), 2).word, 42);
    }
    thread.stop().unwrap();
}

#[test]
fn a_lookup_finds_the_newest_served_actor_that_still_runs() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    assert_eq!(failure(PlayerRef::lookup(&runtime)), Failure::NotFound);
    assert_says(stage.usher.find(0).wait().unwrap().unwrap_err(), &["Player::lookup", "no such"]);
    let (old, new) = (Stage::host_player(&runtime), Stage::host_player(&runtime));
    assert_eq!(stage.usher.find(0).wait(), Ok(Ok(new.clone())));
    new.stop().wait().unwrap();
    assert_eq!(PlayerRef::lookup(&runtime), Ok(old));
}

#[test]
fn a_lookup_finds_no_spawned_actor_and_no_other_interface() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let spawned = stage.player();
    assert_ne!(spawned, stage.usher);
    assert_eq!(PlayerRef::lookup(&stage.enclave).as_ref(), Ok(&stage.usher));
    assert_eq!(failure(WitnessRef::lookup(&stage.enclave)), Failure::NotFound);
    assert_says(spawned.find(9).wait().unwrap().unwrap_err(), &["never loaded"]);
}

#[test]
fn a_value_is_served_only_on_the_side_that_holds_it() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    assert_eq!(failure(PlayerRef::serve(&stage.enclave, Extra::new(None))), Failure::Misused);
}
