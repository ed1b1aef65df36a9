//! Callers that enter the enclave themselves.

use std::thread;

use actors_enclave::Hop;
use core_suite::Stage;
use fastsgx::{Cause, Error, Place};
use test_helpers::{until, watchdog, BRIEFLY};

/// Leaves the enclave with no worker, so that only a caller can serve.
fn desert(stage: &Stage) {
    // Work that they left behind, such as the usher's start, would cost the callers transitions.
    stage.usher.total().wait().unwrap();
    let (side_runtime, id) = (&stage.enclave).__locate().unwrap();
    until("the run queue is empty", || side_runtime.shared().backlog(id.get()).0 == 0);
    stage.enclave.set_workers(0..=0).unwrap();
    until("the workers have left", || stage.enclave.stats().workers == 0);
    stage.enclave.set_fallback(true);
}

#[test]
fn a_blocking_call_serves_itself_unless_it_has_a_timeout() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    desert(&stage);
    let before = stage.enclave.stats().transitions;
    (1..=100).for_each(|total| assert_eq!(stage.usher.add(1).wait(), Ok(total)));
    assert_eq!(stage.enclave.stats().transitions - before, 100);
    assert_eq!(stage.usher.add(1).timeout(BRIEFLY).wait(), Err(Error::TimedOut));
}

#[test]
fn a_caller_comes_in_when_the_only_worker_is_taken() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    let slow = stage.player();
    stage.enclave.set_workers(1..=1).unwrap();
    until("one worker is left", || stage.enclave.stats().workers == 1);
    let call = slow.loiter(u32::MAX).start().unwrap();
    stage.enclave.set_fallback(true);
    stage.await_arrivals(1);
    stage.open_gate();
    assert_eq!(call.wait(), Ok(()));
}

#[test]
fn workers_finish_a_handler_that_a_caller_began() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    let (on_host, player) = (Stage::host_player(&runtime), stage.player());
    stage.enclave.set_fallback(true);
    for total in 1..=20 {
        thread::sleep(BRIEFLY / 10);
        player.bump_slowly().wait().unwrap();
        thread::sleep(BRIEFLY / 10);
        assert_eq!(player.relay(vec![Hop::Shared(on_host.clone())]).wait(), Ok(Ok(stage.number())));
        assert_eq!(player.total().wait(), Ok(total));
    }
}

#[test]
fn callers_and_workers_together_serve_each_call_once() {
    let (_watchdog, (_runtime, stage)) = (watchdog(), Stage::new());
    stage.enclave.set_fallback(true);
    let mut totals = thread::scope(|scope| {
        let call = |round: u32| {
            thread::sleep(BRIEFLY / 100 * (round % 4));
            stage.usher.add(1).wait().unwrap()
        };
        let callers = [(); 4].map(|()| scope.spawn(move || Vec::from_iter((0..300).map(call))));
        callers.map(|caller| caller.join().unwrap()).concat()
    });
    totals.sort_unstable();
    assert!(totals.into_iter().eq(1..=1200));
}

#[test]
fn a_panic_on_the_callers_thread_ends_only_the_enclave() {
    let (_watchdog, (runtime, stage)) = (watchdog(), Stage::new());
    desert(&stage);
    let error = Error::Disconnected { from: stage.enclave.id().into(), cause: Cause::Panicked };
    assert_eq!(stage.usher.relay(vec![Hop::Panic]).wait(), Err(error));
    assert!(matches!(stage.enclave.status(), Err(fastsgx_host::Error::Panicked { .. })));
    assert_eq!(Stage::load(&runtime).usher.add(1).wait(), Ok(1));
}
