//! Callers that enter the enclave themselves.

use std::thread;

use actors_enclave::Hop;
use core_suite::ActorFixture;
use fastsgx::{Cause, Error, Place};
use test_helpers::{until, watchdog, BRIEFLY};

/// Leaves the enclave with no worker, so that only a caller can serve.
fn remove_workers(fixture: &ActorFixture) {
    // Work that they left behind, such as the served counter's start, would cost the callers transitions.
    fixture.served_counter.total().wait().unwrap();
    let (side_runtime, id) = (&fixture.enclave).__locate().unwrap();
    until("the run queue is empty", || side_runtime.shared().backlog(id.get()).0 == 0);
    fixture.enclave.set_workers(0..=0).unwrap();
    until("the workers have left", || fixture.enclave.stats().workers == 0);
    fixture.enclave.set_fallback(true);
}

#[test]
fn a_blocking_call_serves_itself_unless_it_has_a_timeout() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    remove_workers(&fixture);
    let before = fixture.enclave.stats().transitions;
    (1..=100).for_each(|total| assert_eq!(fixture.served_counter.add(1).wait(), Ok(total)));
    assert_eq!(fixture.enclave.stats().transitions - before, 100);
    assert_eq!(fixture.served_counter.add(1).timeout(BRIEFLY).wait(), Err(Error::TimedOut));
}

#[test]
fn a_caller_comes_in_when_the_only_worker_is_taken() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let slow = fixture.counter();
    fixture.enclave.set_workers(1..=1).unwrap();
    until("one worker is left", || fixture.enclave.stats().workers == 1);
    let call = slow.block_at_gate(u32::MAX).start().unwrap();
    fixture.enclave.set_fallback(true);
    fixture.await_arrivals(1);
    fixture.open_gate();
    assert_eq!(call.wait(), Ok(()));
}

#[test]
fn workers_finish_a_handler_that_a_caller_began() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (on_host, counter) = (ActorFixture::host_counter(&runtime), fixture.counter());
    fixture.enclave.set_fallback(true);
    for total in 1..=20 {
        thread::sleep(BRIEFLY / 10);
        counter.bump_slowly().wait().unwrap();
        thread::sleep(BRIEFLY / 10);
        assert_eq!(
            counter.relay(vec![Hop::Shared(on_host.clone())]).wait(),
            Ok(Ok(fixture.number()))
        );
        assert_eq!(counter.total().wait(), Ok(total));
    }
}

#[test]
fn callers_and_workers_together_serve_each_call_once() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_fallback(true);
    let mut totals = thread::scope(|scope| {
        let call = |round: u32| {
            thread::sleep(BRIEFLY / 100 * (round % 4));
            fixture.served_counter.add(1).wait().unwrap()
        };
        let callers = [(); 4].map(|()| scope.spawn(move || Vec::from_iter((0..300).map(call))));
        callers.map(|caller| caller.join().unwrap()).concat()
    });
    totals.sort_unstable();
    assert!(totals.into_iter().eq(1..=1200));
}

#[test]
fn a_panic_on_the_callers_thread_ends_only_the_enclave() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    remove_workers(&fixture);
    let error = Error::Disconnected { from: fixture.enclave.id().into(), cause: Cause::Panicked };
    assert_eq!(fixture.served_counter.relay(vec![Hop::Panic]).wait(), Err(error));
    assert!(matches!(fixture.enclave.status(), Err(fastsgx_host::Error::Panicked { .. })));
    assert_eq!(ActorFixture::load(&runtime).served_counter.add(1).wait(), Ok(1));
}
