//! Panics, unloads and shutdowns, while calls are under way.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use actors_enclave::{Hop, PlayerRef, Witness, WitnessRef};
use core_suite::Stage;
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
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let (other, player) = (Stage::load(&runtime), stage.player());
    let held = stage.hold(&player);
    let unwatched = player.add(1).start().unwrap();
    let relayed = other.usher.relay(vec![Hop::Shared(player.clone())]).start().unwrap();
    thread::scope(|scope| {
        let blocked = scope.spawn(|| player.add(1).wait());
        let awaiting = scope.spawn(|| block_on(player.add(1)));
        until("all four wait", || player.stats().unwrap().depth == 4);
        assert_eq!(cause(stage.usher.relay(vec![Hop::Panic]).wait().unwrap_err()), Cause::Panicked);
        for result in [blocked.join().unwrap(), awaiting.join().unwrap(), unwatched.wait()] {
            assert_eq!(cause(result.unwrap_err()), Cause::Panicked);
        }
    });
    assert_eq!(cause(held.wait().unwrap_err()), Cause::Panicked);
    assert_says(relayed.wait().unwrap().unwrap_err(), &["panicked"]);
    let again = Stage::load(&runtime);
    assert_eq!(again.usher.add(1).wait(), Ok(1));
    assert_eq!(cause(stage.usher.add(1).wait().unwrap_err()), Cause::Panicked);
}

#[test]
fn a_panic_in_a_host_actor_ends_only_that_actor() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let (player, bystander) = (Stage::host_player(&runtime), Stage::host_player(&runtime));
    let fatal = player.relay_alone(vec![Hop::Gate, Hop::Panic]).start().unwrap();
    let queued = player.add(1).start().unwrap();
    bystander.open_gate().wait().unwrap();
    assert_eq!(failure(fatal.wait()), Failure::Panicked);
    assert_eq!(failure(queued.wait()), Failure::Stopped);
    assert_eq!(failure(player.add(1).wait()), Failure::Stopped);
    let through = stage.usher.relay(vec![Hop::Shared(bystander.clone()), Hop::Panic]);
    assert_says(through.wait().unwrap().unwrap_err(), &["panicked on the host"]);
    assert_eq!(Stage::host_player(&runtime).add(1).wait(), Ok(1));
}

/// Sends on each event, and panics when it is dropped if it has heard "boom".
struct Fuse(mpsc::Sender<String>, bool);

impl Witness for Fuse {
    async fn note(&mut self, event: String) {
        self.1 |= event == "boom";
        self.0.send(event).unwrap();
    }

    async fn events(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Drop for Fuse {
    fn drop(&mut self) {
        assert!(!self.1, "boom");
    }
}

#[test]
fn a_panic_in_a_host_actors_destructor_ends_only_that_actor() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let (bystander, (sender, _events)) = (Stage::host_player(&runtime), mpsc::channel());
    let fuse = WitnessRef::serve(&runtime, Fuse(sender, false)).unwrap();
    fuse.note("boom".into()).wait().unwrap();
    assert_eq!(fuse.stop().wait(), Ok(()));
    assert_eq!(bystander.add(1).wait(), Ok(1));
}

#[test]
fn a_shutdown_serves_what_was_told_and_stop_hooks_still_reach_the_host() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let (sender, events) = mpsc::channel();
    let witness = WitnessRef::serve(&runtime, Fuse(sender, false)).unwrap();
    let player = PlayerRef::spawn(&stage.enclave, Some(witness.clone())).unwrap();
    (0..3000).for_each(|_| player.bump_slowly().tell().unwrap());
    runtime.shutdown().unwrap();
    assert_eq!(Vec::from_iter(events), ["started", "stopped at 3000"]);
    assert!(player.add(1).wait().is_err() && block_on(witness.events()).is_err());
}

#[test]
fn an_unload_refuses_busy_callers_promptly_and_answers_the_rest() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let player = stage.player();
    let keep_calling = |call: fn(&PlayerRef) -> fastsgx::Result<()>| {
        assert_eq!(cause((0..).find_map(|_| call(&player).err()).unwrap()), Cause::Unloaded);
    };
    thread::scope(|scope| {
        scope.spawn(|| keep_calling(|player| player.bump(1).wait()));
        scope.spawn(|| keep_calling(|player| block_on(player.bump(1))));
        scope.spawn(|| keep_calling(|player| player.bump_slowly().tell()));
        until("calls are under way", || player.stats().unwrap().calls > 1000);
        let start = Instant::now();
        stage.enclave.unload().unwrap();
        assert!(start.elapsed() < PATIENCE / 4, "the callers kept it busy until its deadline");
    });
}

#[test]
fn an_unload_refuses_new_calls_while_it_serves_the_old() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let (other, player) = (Stage::load(&runtime), stage.player());
    let gated = other.player();
    let route = vec![Hop::Shared(gated.clone()), Hop::Gate, Hop::Shared(player.clone())];
    let old = player.relay(route).start().unwrap();
    other.await_arrivals(1);
    thread::scope(|scope| {
        scope.spawn(|| stage.enclave.unload().unwrap());
        until("the unload has begun", || stage.enclave.status().is_err());
        let new = stage.usher.add(1).wait();
        other.open_gate();
        assert_eq!(
            new,
            Err(Error::Closed { to: stage.enclave.id().into(), cause: Cause::Unloaded })
        );
    });
    assert_eq!(old.wait(), Ok(Ok(other.number())));
}

#[test]
fn dropping_the_runtime_ends_every_wait() {
    let _watchdog = watchdog();
    let (runtime, stage) = Stage::with(Runtime::builder().channel_capacity(16));
    let (player, sleeper) = (stage.player(), stage.player());
    let held = stage.hold(&player);
    let _dawdling = sleeper.dawdle().start().unwrap();
    let on_host = Stage::host_player(&runtime);
    thread::scope(|scope| {
        let waits = [
            scope.spawn(|| held.wait().map(drop)),
            scope.spawn(|| (0..).try_for_each(|_| player.bump(1).tell())),
            scope.spawn(|| (0..).try_for_each(|_| block_on(player.bump(1).tell_async()))),
            scope.spawn(|| block_on(sleeper.remind(1 << 30, player.clone()))),
            scope.spawn(|| on_host.remind(1 << 30, player.clone()).wait()),
            scope.spawn(|| block_on(on_host.remind(1 << 30, player.clone()))),
        ];
        until("the mailbox is full", || player.stats().unwrap().depth >= 16);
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
        let (runtime, stage) = Stage::new();
        let (other, player) = (Stage::load(&runtime), stage.player());
        let stuck = player.loiter(u32::MAX).start().unwrap();
        stage.await_arrivals(1);
        let error = stage.enclave.unload_timeout(Duration::from_millis(300)).unwrap_err();
        let fastsgx_host::Error::Stuck(workers) = error else { panic!("{error}") };
        assert!(!workers.is_empty() && workers.iter().all(|w| w.enclave() == stage.enclave.id()));
        assert_eq!(cause(stuck.wait().unwrap_err()), Cause::Unloaded);
        assert_eq!(other.usher.add(1).wait(), Ok(1));
        test_helpers::os::exit(0);
    });
}

#[test]
fn the_last_reply_and_calls_of_an_enclave_that_has_panicked_are_noticed() {
    let (_watchdog, (runtime, b)) = (watchdog(), Stage::new());
    // The reply races with the host's own report of the panic.
    for _ in 0..100 {
        let (a, third) = (Stage::load(&runtime), b.player());
        let call = a.usher.relay(vec![Hop::Pester(third.clone())]);
        let caller = std::thread::spawn(|| test_helpers::block_on(call));
        test_helpers::until("the handler runs", || third.stats().unwrap().calls > 0);
        a.usher.relay(vec![Hop::Panic]).wait().unwrap_err();
        test_helpers::until("the caller is woken", || caller.is_finished());
        test_helpers::until("every call is taken", || third.stats().unwrap().depth == 0);
    }
}
