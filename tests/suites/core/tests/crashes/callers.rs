//! With default settings, a rare call runs on its caller's thread. That thread gets an error whatever the handler does.

use std::cell::RefCell;
use std::sync::mpsc;
use std::thread;

use core_suite::settle;
use crashing_enclave::CrasherRef;
use fastsgx::{Cause, Error};
use fastsgx_host::Enclave;
use test_helpers::{in_child, patient, until, watchdog, BRIEFLY};

use crate::load;

fn disconnected(enclave: &Enclave, cause: Cause) -> fastsgx::Result<()> {
    Err(Error::Disconnected { from: enclave.id().into(), cause })
}

/// Makes `call` on another thread, runs `meanwhile` once that has entered, and returns the call's result.
fn enter_with(
    enclave: &Enclave,
    call: impl FnOnce() -> fastsgx::Result<()> + Send,
    meanwhile: impl FnOnce(),
) -> fastsgx::Result<()> {
    settle(enclave);
    let before = enclave.stats();
    thread::scope(|scope| {
        let caller = scope.spawn(call);
        until("the caller has entered", || enclave.stats().transitions > before.transitions);
        let after = enclave.stats();
        meanwhile();
        assert_eq!(
            (after.received, after.yields),
            (before.received, before.yields),
            "a worker ran"
        );
        caller.join().unwrap()
    })
}

#[test]
fn a_caller_whose_handler_never_returns_hears_that_its_enclave_was_cut_off() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let (enclave, actor) = load(&runtime);
    let unload = || assert!(enclave.unload_timeout(BRIEFLY).is_err());
    let outcome = enter_with(&enclave, || actor.contend().wait(), unload);
    assert_eq!(outcome, disconnected(&enclave, Cause::Unloaded));
}

#[test]
fn a_caller_that_panics_is_not_held_by_a_worker_that_spins_on_its_lock() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    let (enclave, actor) = load(&runtime);
    let contend = || actor.contend().tell().unwrap();
    let outcome = enter_with(&enclave, || actor.fail_under_lock(true).wait(), contend);
    assert_eq!(outcome, disconnected(&enclave, Cause::Panicked));
}

#[test]
fn a_caller_that_spins_on_a_failed_workers_lock_is_taken_out() {
    let (_watchdog, runtime) = (watchdog(), patient().build().unwrap());
    for (panics, cause) in [(true, Cause::Panicked), (false, Cause::StackOverflow)] {
        let (enclave, actor) = load(&runtime);
        let fail = || actor.fail_under_lock(panics).tell().unwrap();
        let outcome = enter_with(&enclave, || actor.contend().wait(), fail);
        // Embedded, a panic lets go of the lock, and the handler can finish.
        assert!(
            outcome == disconnected(&enclave, cause) || (panics && outcome.is_ok()),
            "{outcome:?}"
        );
    }
}

#[test]
fn an_overflow_in_a_call_from_a_thread_locals_destructor_ends_only_the_enclave() {
    struct CallsWhenDropped(Enclave, CrasherRef, mpsc::Sender<fastsgx::Result<()>>);

    impl Drop for CallsWhenDropped {
        fn drop(&mut self) {
            settle(&self.0);
            self.2.send(self.1.recurse(u32::MAX).wait().map(drop)).unwrap();
        }
    }

    thread_local!(static LAST: RefCell<Option<CallsWhenDropped>> = const { RefCell::new(None) });
    in_child(
        "callers::an_overflow_in_a_call_from_a_thread_locals_destructor_ends_only_the_enclave",
        || {
            let runtime = patient().build().unwrap();
            let ((enclave, actor), (report, outcome)) = (load(&runtime), mpsc::channel());
            let overflowed = disconnected(&enclave, Cause::StackOverflow);
            thread::spawn(move || {
                // This enters while the thread still has the signal stack that Rust gave it.
                settle(&enclave);
                assert_eq!(actor.echo(7).wait(), Ok(7));
                LAST.set(Some(CallsWhenDropped(enclave, actor, report)));
            });
            assert_eq!(outcome.recv().unwrap(), overflowed);
        },
    );
}
