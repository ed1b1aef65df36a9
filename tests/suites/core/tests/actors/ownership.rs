//! Which handles keep an actor running.

use std::thread;

use actors_enclave::{Hop, PickyRef, PlayerRef};
use core_suite::Stage;
use fastsgx::Handle;
use test_helpers::{until, watchdog, BRIEFLY};

#[track_caller]
fn assert_stops(player: &PlayerRef) {
    until("the actor has stopped", || player.stats().is_none());
}

#[track_caller]
fn assert_runs_on(player: &PlayerRef) {
    thread::sleep(BRIEFLY);
    assert_eq!(player.echo(3).wait(), Ok(3));
}

#[test]
fn the_last_clone_stops_an_actor_though_a_sent_handle_remains() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let witness = Stage::witness(&runtime);
    let player = PlayerRef::spawn(&stage.enclave, Some(witness.clone())).unwrap();
    stage.usher.keep(player.clone()).wait().unwrap();
    stage.usher.dismiss().wait().unwrap();
    stage.usher.keep(player.clone()).wait().unwrap();
    let clone = player.clone();
    drop(player);
    assert_runs_on(&clone);
    (0..500).for_each(|_| clone.bump(1).tell().unwrap());
    drop(clone);
    until("it has stopped", || witness.events().wait().unwrap() == ["started", "stopped at 500"]);
}

#[test]
fn a_served_actor_stops_with_its_handle_unless_detached() {
    let (_watchdog, (runtime, _stage)) = (watchdog(), Stage::new());
    for detach in [false, true] {
        let (owner, found) = (Stage::host_player(&runtime), PlayerRef::lookup(&runtime).unwrap());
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
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::new());
    let (b, parent) = (Stage::load(&runtime), a.player());
    let hire = |stage: &Stage| parent.hire(stage.number(), false).wait().unwrap().unwrap();
    let children = [hire(&a), hire(&b)];
    children.iter().for_each(assert_runs_on);
    drop(parent);
    children.iter().for_each(assert_stops);
}

#[test]
fn an_enclave_that_ends_takes_the_actors_it_owns_but_not_those_it_detached() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    for panics in [false, true] {
        let owner = Stage::load(&runtime);
        let [owned, detached] = [false, true]
            .map(|detach| owner.usher.hire(stage.number(), detach).wait().unwrap().unwrap());
        match panics {
            true => drop(owner.usher.relay(vec![Hop::Panic]).wait().unwrap_err()),
            false => owner.enclave.unload().unwrap(),
        }
        assert_stops(&owned);
        assert_runs_on(&detached);
    }
}

#[test]
fn a_spawn_that_is_given_up_leaves_no_actor() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let witness = Stage::witness(&runtime);
    let spawn = |name, gated| {
        PickyRef::spawn_async(&stage.enclave, name, gated, Some(witness.clone())).start().unwrap()
    };
    let early = spawn("before its reply", true);
    stage.await_arrivals(1);
    drop(early);
    stage.open_gate();
    until("the first has stopped", || witness.events().wait().unwrap().len() == 1);
    let late = spawn("after its reply", false);
    thread::sleep(BRIEFLY);
    drop(late);
    until("the second has stopped", || witness.events().wait().unwrap().len() == 2);
}
