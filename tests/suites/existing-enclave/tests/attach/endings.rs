//! Panics, and an enclave that is destroyed under its workers.

use existing_enclave_suite::OWN_HANDLER_RAN;
use fastsgx::{Cause, Error, Filter};
use fastsgx_host::Error as HostError;
use test_helpers::{assert_says, call, patient, run_child, until, watchdog, PATIENCE};

use crate::image::{create, Policy};

#[test]
fn a_workers_panic_fails_its_callers_and_the_host_and_its_ecalls_go_on() {
    let (tally, _watchdog, runtime) =
        (create(Policy::Unbound), watchdog(), patient().build().unwrap());
    let (enclave, mut me) = (tally.attach(&runtime, 2).unwrap(), runtime.worker().unwrap());
    let (to, threads) = (enclave.id().into(), [(); 2].map(|()| enclave.new_worker().unwrap()));
    tally.add(8);
    me.send(to, 0, u64::MAX).unwrap();
    let error = me.recv_timeout(Filter::ANY.from(to), PATIENCE).unwrap_err();
    assert_eq!(error, Error::Disconnected { from: to, cause: Cause::Panicked });
    assert_eq!(me.send(to, 0, 1), Err(Error::Closed { to, cause: Cause::Panicked }));
    for thread in threads {
        assert_says(thread.join().unwrap_err(), &["panicked", "the total overflowed"]);
    }
    enclave.unload().unwrap();
    assert_eq!(tally.published(), Some(7));
    drop(tally);

    let tally = create(Policy::Unbound);
    let enclave = tally.attach(&runtime, 1).unwrap();
    enclave.new_worker().unwrap();
    assert_eq!(call(&mut me, enclave.id(), 0, 1).word, 1);
    enclave.unload().unwrap();
}

#[test]
fn a_panic_in_an_ecall_is_left_to_the_enclaves_own_handler() {
    let test = "endings::a_panic_in_an_ecall_is_left_to_the_enclaves_own_handler";
    let tally = create(Policy::Unbound);
    // In a child, since the handler aborts, and in the simulator that ends the process.
    let child = run_child(test, &[], || {
        test_helpers::os::forbid_core_dumps();
        let runtime = patient().build().unwrap();
        let enclave = tally.attach(&runtime, 1).unwrap();
        // The ecall may get the TCS that this worker had.
        enclave.new_worker().unwrap().stop().unwrap();
        assert_ne!(tally.panic(), 0);
    });
    if let Some(child) = child {
        assert_says(String::from_utf8_lossy(&child.stdout), &[OWN_HANDLER_RAN]);
    }
}

#[test]
fn a_workers_stack_overflow_is_named() {
    let test = "endings::a_workers_stack_overflow_is_named";
    let tally = create(Policy::Unbound);
    // In a child, since in the simulator it ends the process.
    let child = run_child(test, &[], || {
        test_helpers::os::forbid_core_dumps();
        let runtime = patient().build().unwrap();
        let (enclave, mut me) = (tally.attach(&runtime, 1).unwrap(), runtime.worker().unwrap());
        enclave.new_worker().unwrap();
        me.send(enclave.id(), 0, u64::MAX - 1).unwrap();
        let from = enclave.id().into();
        let error = me.recv_timeout(Filter::ANY.from(from), PATIENCE).unwrap_err();
        assert_eq!(error, Error::Disconnected { from, cause: Cause::StackOverflow });
    });
    if let Some(child) = child {
        assert_says(String::from_utf8_lossy(&child.stderr), &["attached", "overflowed its stack"]);
        assert_eq!(child.status.success(), env!("SDK_SUFFIX").is_empty(), "{}", child.status);
    }
}

#[test]
fn an_enclave_that_is_destroyed_under_sleeping_workers_is_lost() {
    let (tally, _watchdog, runtime) =
        (create(Policy::Unbound), watchdog(), patient().build().unwrap());
    let (enclave, mut me) = (tally.attach(&runtime, 3).unwrap(), runtime.worker().unwrap());
    let (from, threads) = (enclave.id().into(), [(); 3].map(|()| enclave.new_worker().unwrap()));
    until("every worker sleeps", || enclave.stats().sleeps == 3);
    drop(tally);
    me.send(from, 0, 1).unwrap();
    let error = me.recv_timeout(Filter::ANY.from(from), PATIENCE).unwrap_err();
    assert_eq!(error, Error::Disconnected { from, cause: Cause::Lost });
    let joins = threads.iter().map(|thread| thread.join());
    for result in joins.chain([enclave.status(), enclave.new_worker().map(drop)]) {
        assert!(matches!(result, Err(HostError::Ended { cause: Cause::Lost, .. })), "{result:?}");
    }
    runtime.shutdown().unwrap();
}
