//! Callers that enter the enclave themselves.

use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::thread;

use actors_enclave::Hop;
use core_suite::{await_sleep, settle, ActorFixture};
use fastsgx::__private::testing::{enter_for, mailbox};
use fastsgx::{Cause, Error, Handle, Place};
use fastsgx_host::Stats;
use test_helpers::{in_child, os, until, watchdog, BRIEFLY, PATIENCE};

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
fn a_caller_whose_call_has_been_taken_runs_no_later_one() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    remove_workers(&fixture);
    let (counter, (side_runtime, _)) =
        (&fixture.served_counter, (&fixture.enclave).__locate().unwrap());
    let head = || side_runtime.shared().head_position(mailbox(counter)).unwrap();
    counter.add(1).wait().unwrap();
    counter.bump(1).tell().unwrap();
    enter_for(counter, head().wrapping_sub(1));
    assert_eq!(counter.stats().unwrap().depth, 1);
    enter_for(counter, head());
    assert_eq!(counter.stats().unwrap().depth, 0);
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

/// Whether a worker, and not its caller, ran the handler of `call`.
fn is_left_to_a_worker(fixture: &ActorFixture, call: impl FnOnce()) -> bool {
    let before = fixture.enclave.stats().received;
    call();
    await_sleep(&fixture.enclave);
    fixture.enclave.stats().received != before
}

#[test]
fn by_default_a_rare_call_costs_one_transition_and_wakes_no_worker() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    settle(&fixture.enclave);
    let before = fixture.enclave.stats();
    for total in 1..=50 {
        assert_eq!(counter.add(1).wait(), Ok(total));
        await_sleep(&fixture.enclave);
    }
    let after = fixture.enclave.stats();
    assert_eq!((after.transitions - before.transitions, after.sleeps), (50, before.sleeps));
}

#[test]
fn by_default_a_caller_stays_out_if_it_has_a_timeout_or_would_be_a_worker_too_many() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (counter, enclave) = (fixture.counter(), &fixture.enclave);
    let echo = || assert_eq!(counter.echo(7).wait(), Ok(7));
    settle(enclave);
    assert!(is_left_to_a_worker(&fixture, || {
        assert_eq!(counter.echo(7).timeout(PATIENCE).wait(), Ok(7))
    }));
    enclave.set_workers(1..=1).unwrap();
    settle(enclave);
    assert!(is_left_to_a_worker(&fixture, echo));
    enclave.set_workers(1..=2).unwrap();
    assert!(!is_left_to_a_worker(&fixture, echo));
    enclave.set_fallback(false);
    assert!(is_left_to_a_worker(&fixture, echo));
}

#[test]
fn by_default_a_caller_that_is_panicking_stays_out() {
    struct CallsWhenDropped<'a>(&'a ActorFixture, &'a mut bool);

    impl Drop for CallsWhenDropped<'_> {
        fn drop(&mut self) {
            *self.1 = is_left_to_a_worker(self.0, || _ = self.0.served_counter.echo(7).wait());
        }
    }

    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let mut stayed_out = false;
    settle(&fixture.enclave);
    let unwind = || {
        let _guard = CallsWhenDropped(&fixture, &mut stayed_out);
        resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(unwind)).is_err() && stayed_out);
}

#[test]
fn by_default_a_run_of_calls_goes_to_a_worker() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    settle(&fixture.enclave);
    assert!(is_left_to_a_worker(&fixture, || {
        (0..100).for_each(|word| assert_eq!(fixture.served_counter.echo(word).wait(), Ok(word)));
    }));
}

#[test]
fn by_default_a_caller_that_shares_the_workers_cpu_serves_itself() {
    in_child("fallback::by_default_a_caller_that_shares_the_workers_cpu_serves_itself", || {
        os::confine_to_one_cpu();
        let (_runtime, fixture) = ActorFixture::new();
        // A worker yields or sleeps for every call that it serves here.
        let waits = |stats: Stats| stats.yields + stats.sleeps;
        until("the caller serves most of its own calls", || {
            let before = fixture.enclave.stats();
            (0..2000)
                .for_each(|word| assert_eq!(fixture.served_counter.echo(word).wait(), Ok(word)));
            let after = fixture.enclave.stats();
            waits(after) - waits(before) < 400
                && (1600..2200).contains(&(after.transitions - before.transitions))
        });
    });
}
