//! Links to and from an enclave that is restarted.

use std::time::Duration;

use attest_enclave::streams::{DependentRef, MirrorRef};
use attest_suite::runtime;
use fastsgx_host::{Backend, Enclave, Restarts, Runtime};
use test_helpers::{assert_passed, os, run_child, until, watchdog, BRIEFLY};

/// It reveals its heap and its inner actors.
fn supervised(runtime: &Runtime) -> Enclave {
    let at_once = Restarts::default().limit(u32::MAX).delay(Duration::ZERO, Duration::ZERO);
    runtime.supervise(&attest_other_product_enclave::ENCLAVE, at_once).unwrap()
}

fn dependent(near: &Enclave, far: &Enclave) -> DependentRef {
    let far = far.id();
    near.supervised(move |load| Ok(DependentRef::spawn(load, far)??)).unwrap()
}

fn restart(enclave: &Enclave) {
    let before = enclave.restarts();
    MirrorRef::spawn(enclave).unwrap().panic().wait().unwrap_err();
    until("it has restarted", || enclave.restarts() > before);
}

fn await_links(dependent: &DependentRef) {
    until("the links work", || dependent.reflect(3, 9).wait() == Ok(Ok([3; 3])));
    until("the last link works", || dependent.use_link().wait() == Ok(Ok(2)));
}

/// Closes a link while a handler in `far` reads a stream over it, and fails unless that handler ends.
fn break_link_and_await_handler(dependent: &DependentRef, far: &Enclave) {
    dependent.break_link_under_stream(far.id()).wait().unwrap();
    until("the handler has ended", || {
        far.metrics().unwrap().interfaces["Restricted"].methods.contains_key("drain")
    });
}

fn actors(enclave: &Enclave) -> u64 {
    enclave.metrics().unwrap().interfaces.values().map(|interface| interface.actors).sum()
}

#[test]
fn supervised_links_work_again_whichever_end_restarts() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| supervised(&runtime));
    let dependent = dependent(&near, &far);
    for enclave in [&far, &far, &near, &far, &near] {
        restart(enclave);
        await_links(&dependent);
    }
    runtime.shutdown().unwrap();
}

#[test]
fn a_supervised_handle_replaces_an_attested_link_that_has_closed() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let dependent = dependent(&supervised(&runtime), &supervised(&runtime));
    dependent.break_link().wait().unwrap();
    assert!(dependent.use_link().wait().unwrap().is_err());
    await_links(&dependent);
}

#[test]
fn a_handler_does_not_go_on_waiting_for_a_stream_whose_link_has_closed() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| supervised(&runtime));
    let (dependent, _) = (dependent(&near, &far), far.metrics().unwrap());
    break_link_and_await_handler(&dependent, &far);
}

#[test]
fn an_actor_whose_link_closed_under_a_stream_stops_when_its_owner_is_dropped() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| supervised(&runtime));
    let (dependent, before) = (dependent(&near, &far), actors(&far));
    break_link_and_await_handler(&dependent, &far);
    assert_eq!(actors(&far), before + 1);
    dependent.drop_broken().wait().unwrap();
    until("it has stopped", || actors(&far) == before);
}

#[test]
fn another_enclave_does_not_find_a_load_before_it_is_set_up() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| supervised(&runtime));
    let (dependent, mut is_first) = (dependent(&near, &far), true);
    let count_actors = move |load: &Enclave| {
        std::thread::sleep(BRIEFLY * 5);
        let is_found = load.metrics()?.interfaces.contains_key("Mirror");
        assert!(std::mem::take(&mut is_first) || !is_found);
        Ok(())
    };
    far.on_load(count_actors).unwrap();
    restart(&far);
    await_links(&dependent);
}

#[test]
fn an_author_can_reveal_private_calls_and_the_heap() {
    let (_watchdog, runtime) = (watchdog(), runtime());
    let [near, far] = [(); 2].map(|()| supervised(&runtime));
    let (dependent, before) = (dependent(&near, &far), far.metrics().unwrap().heap_bytes.unwrap());
    near.metrics().unwrap();
    dependent.read_endless(1).wait().unwrap().unwrap();
    for enclave in [&near, &far] {
        let calls =
            || Some(enclave.metrics().ok()?.interfaces["Mirror"].methods.get("endless")?.calls);
        until("the call is counted", || calls() == Some(1));
    }
    let _more = Vec::from_iter((0..200).map(|_| MirrorRef::spawn(&far).unwrap()));
    assert!(far.metrics().unwrap().heap_bytes.unwrap() > before + 200 * 200);
}

#[test]
fn a_thousand_restarts_leak_nothing() {
    // Printing a thousand backtraces would take longer than all the rest.
    let (test, vars) = ("restarts::a_thousand_restarts_leak_nothing", [("RUST_BACKTRACE", "0")]);
    assert_passed(run_child(test, &vars, || {
        let runtime = runtime();
        let [near, far] = [(); 2].map(|()| supervised(&runtime));
        [&near, &far].iter().for_each(|enclave| enclave.set_workers(1..=1).unwrap());
        let (alone, dependent) = (actors(&far), dependent(&near, &far));
        let linked = actors(&far);
        let measure_after = |restarts: u32| {
            for _ in 0..restarts {
                dependent.read_endless(1).wait().unwrap().unwrap();
                restart(&near);
            }
            until("the orphans have stopped", || actors(&far) == linked);
            let files = std::fs::read_dir("/proc/self/fd").unwrap().count();
            let heap = far.metrics().unwrap().heap_bytes.unwrap();
            [heap, os::resident_bytes(), runtime.stats().region_bytes, os::threads(), files]
        };
        // The emulation takes most of a second for each load.
        let count = if runtime.backend() == Backend::Hardware { 30 } else { 1000 };
        let (before, after) = (measure_after(count * 3 / 10), measure_after(count));
        println!("heap, resident, region, threads, files: {before:?}, then {after:?}");
        assert_eq!(linked, alone + 2);
        let slack = [8 << 10, 4 << 20, 256 << 10, 3, 0];
        assert!((0..5).all(|index| after[index] <= before[index] + slack[index]));
    }));
}
