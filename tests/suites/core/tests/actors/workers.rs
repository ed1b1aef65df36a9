//! How many workers serve an enclave's actors.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

use actors_enclave::{Hop, PlayerRef};
use core_suite::Stage;
use fastsgx::Error;
use test_helpers::{assert_says, patient, until, watchdog, BRIEFLY};

fn await_workers(stage: &Stage, count: usize) {
    until("the count of workers settles", || stage.enclave.stats().workers == count);
}

#[test]
fn a_fixed_count_is_kept_under_backlog_and_none_makes_calls_wait() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    stage.enclave.set_workers(0..=0).unwrap();
    await_workers(&stage, 0);
    let calls = [(); 3].map(|()| stage.usher.loiter(3).start().unwrap());
    stage.enclave.set_workers(2..=2).unwrap();
    assert_eq!(stage.usher.echo(1).timeout(5 * BRIEFLY).wait(), Err(Error::TimedOut));
    assert_eq!(stage.enclave.stats().workers, 2);
    stage.enclave.set_workers(3..=3).unwrap();
    assert_eq!(calls.map(|call| call.wait()), [Ok(()); 3]);
}

#[test]
fn a_quick_actor_gets_a_worker_of_its_own_which_is_retired_when_idle() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let (slow, quick) = (stage.player(), stage.player());
    await_workers(&stage, 1);
    let mut slow = slow.loiter(u32::MAX).start().unwrap();
    stage.await_arrivals(1);
    (1..=100).for_each(|total| assert_eq!(quick.add(1).wait(), Ok(total)));
    assert!(stage.enclave.stats().workers >= 2);
    assert_eq!(slow.try_wait(), Ok(None));
    stage.open_gate();
    slow.wait().unwrap();
    await_workers(&stage, 1);
    assert_eq!(quick.add(1).wait(), Ok(101));
}

#[test]
fn a_range_from_zero_starts_a_worker_for_the_first_call() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    stage.enclave.set_workers(0..=0).unwrap();
    await_workers(&stage, 0);
    stage.enclave.set_workers(0..=2).unwrap();
    assert_eq!(stage.usher.add(1).wait(), Ok(1));
}

#[test]
fn changing_the_count_under_load_loses_no_call() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let (players, done) = ([(); 3].map(|()| stage.player()), &AtomicBool::new(false));
    thread::scope(|scope| {
        for player in &players {
            scope.spawn(move || {
                for round in (1..).take_while(|_| !done.load(SeqCst)) {
                    player.bump_slowly().tell().unwrap();
                    assert_eq!(player.add(1).wait(), Ok(2 * round));
                }
            });
        }
        for count in [4, 1, 0, 8, 2, 0, 1].into_iter().cycle().take(70) {
            stage.enclave.set_workers(count..=count).unwrap();
            thread::sleep(BRIEFLY / 10);
        }
        done.store(true, SeqCst);
    });
    await_workers(&stage, 1);
}

#[test]
fn more_workers_than_slots_is_an_error_and_four_slots_serve_200_threads() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let enclave = runtime.load(&actors_tight_limits_enclave::ENCLAVE).unwrap();
    let player = &PlayerRef::spawn(&enclave, None).unwrap();
    assert_says(enclave.set_workers(5..=5).unwrap_err(), &["4", "thread-slots"]);
    thread::scope(|scope| {
        for caller in 0..200 {
            scope.spawn(move || {
                for word in (0..20).map(|round| caller << 8 | round) {
                    assert_eq!(player.echo(word).wait(), Ok(word));
                    player.bump(1).tell().unwrap();
                }
            });
        }
    });
    assert_eq!(player.total().wait(), Ok(4000));
    assert!(enclave.stats().workers <= 4);
}

#[test]
fn a_handler_whose_worker_is_retired_still_waits_for_room() {
    let (_watchdog, (runtime, a)) = (watchdog(), Stage::with(patient().channel_capacity(8)));
    let b = Stage::load(&runtime);
    let full = b.player();
    let _held = b.hold(&full);
    while full.bump(0).try_tell().is_ok() {}
    let call = a.usher.relay(vec![Hop::Loiter(2), Hop::Exclusive(full.clone())]).start().unwrap();
    a.await_arrivals(1);
    a.enclave.set_workers(0..=0).unwrap();
    a.enclave.set_workers(1..=1).unwrap();
    a.usher.loiter(2).wait().unwrap();
    until("the retired worker has left", || a.enclave.stats().workers == 1);
    b.open_gate();
    assert_eq!(call.wait(), Ok(Ok(a.number())));
}
