//! Enclaves and workers that start, stop and fail.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use core_suite::WorkerFixture;
use fastsgx::{Buffer, Cause, EnclaveId, Error, Filter, Message, Worker};
use fastsgx_host::{Enclave, Error as HostError, Runtime, WorkerThread};
use test_helpers::{abandoned, assert_says, call, until, watchdog, PATIENCE};
use workers_enclave::{command::*, pattern};

const _: fn() = || {
    fn moves_anywhere<T: Send + 'static>() {}
    moves_anywhere::<(Runtime, Enclave, WorkerThread, Worker, Message, Buffer, HostError)>();
};

/// Calls until a call fails, checking each answer, and returns the cause that the error gives.
fn call_until_it_ends(mut me: Worker, id: EnclaveId) -> Cause {
    let mut word = 0;
    loop {
        word += 1;
        let sent = me.send(id, COPY, (word, &[7; 200]));
        match sent.and_then(|()| me.recv_timeout(Filter::ANY.from(id), PATIENCE)) {
            Ok(echo) => assert_eq!((echo.word, echo.bytes.to_vec().unwrap()), (word, vec![7; 200])),
            Err(error @ (Error::Closed { cause, .. } | Error::Disconnected { cause, .. })) => {
                assert_says(error, &[&id.to_string(), "has stopped"]);
                return cause;
            }
            Err(error) => panic!("{error}"),
        }
    }
}

/// Runs `end` while four threads call `enclave`, and returns the causes that they were given.
fn end_under_load(runtime: &Runtime, enclave: &Enclave, end: impl FnOnce()) -> [Cause; 4] {
    let callers = [(); 4].map(|()| {
        let (me, id) = (runtime.worker().unwrap(), enclave.id());
        thread::spawn(move || call_until_it_ends(me, id))
    });
    until("calls are flowing", || enclave.stats().sent > 50);
    end();
    callers.map(|caller| caller.join().unwrap())
}

#[test]
fn each_call_during_an_unload_gets_its_answer_or_hears_that_the_enclave_stopped() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    for _ in 0..40 {
        let enclave = fixture.another();
        enclave.new_worker().unwrap();
        let causes = end_under_load(&fixture.runtime, &enclave, || enclave.unload().unwrap());
        assert_eq!(causes, [Cause::Unloaded; 4]);
    }
    fixture.assert_usable();
}

#[test]
fn a_panic_fails_every_caller_and_the_enclave_can_be_loaded_again() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    for _ in 0..10 {
        let enclave = fixture.another();
        let (id, thread) = (enclave.id(), enclave.new_worker().unwrap());
        let causes =
            end_under_load(&fixture.runtime, &enclave, || fixture.me.send(id, PANIC, 0).unwrap());
        assert_eq!(causes, [Cause::Panicked; 4]);
        for result in [thread.join(), enclave.status(), enclave.new_worker().map(drop)] {
            assert!(matches!(result, Err(HostError::Panicked { enclave, .. }) if enclave == id));
        }
        enclave.unload().unwrap();
    }
    fixture.assert_usable();
}

#[test]
fn a_worker_that_another_workers_panic_stops_reports_that_panic() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    for _ in 0..30 {
        let enclave = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
        let [bystander, culprit] = [(); 2].map(|()| enclave.new_worker().unwrap());
        // It sees the stop at once, and may come out before the host has heard why.
        call(&mut fixture.me, bystander.address(), POLL, 0);
        fixture.me.send(culprit.address(), PANIC, 0).unwrap();
        assert_says(bystander.join().unwrap_err(), &["the enclave was told to panic"]);
    }
}

#[test]
fn a_worker_that_returns_reports_its_result_and_its_enclave_goes_on() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(3));
    fixture.me.send(fixture.threads[0].address(), QUIT, 0).unwrap();
    fixture.me.send(fixture.threads[1].address(), FAIL, 0).unwrap();
    fixture.threads[0].join().unwrap();
    assert!(matches!(fixture.threads[1].join(), Err(HostError::Core(Error::OutOfRange))));
    assert_eq!([0, 1, 2].map(|i| fixture.threads[i].is_finished()), [true, true, false]);
    fixture.enclave.status().unwrap();
    fixture.assert_usable();
}

#[test]
fn a_worker_past_the_thread_slots_is_refused_and_the_others_are_unharmed() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    let enclave = fixture.runtime.load(&workers_four_slots_enclave::ENCLAVE).unwrap();
    let mut threads = [(); 4].map(|()| enclave.new_worker().unwrap());
    for turn in 0..40 {
        let error = enclave.new_worker().unwrap_err();
        assert!(matches!(error, HostError::NoThreadSlot { limit: 4, .. }));
        assert_says(error, &["4 thread slots", "`thread-slots`"]);
        for thread in &threads {
            assert_eq!(call(&mut fixture.me, thread.address(), 0, 1).word, 2);
        }
        threads[turn % 4].stop().unwrap();
        threads[turn % 4] = enclave.new_worker().unwrap();
    }
}

#[test]
fn dropping_handles_stops_nothing() {
    let (_watchdog, WorkerFixture { runtime, enclave, id, threads, mut me }) =
        (watchdog(), WorkerFixture::new(1));
    drop((enclave, threads));
    assert_eq!(thread::spawn(move || call(&mut me, id, SLEEP, 20).word).join().unwrap(), 1);
    assert_eq!(runtime.stats().workers, 1);
}

#[test]
fn a_stale_worker_handle_never_reaches_the_worker_that_took_its_place() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(0));
    let mut stale: Vec<WorkerThread> = Vec::new();
    for _ in 0..100 {
        let thread = fixture.enclave.new_worker().unwrap();
        for old in &stale {
            let to = old.address();
            old.stop().unwrap();
            assert_eq!(
                fixture.me.send(to, QUIT, 0),
                Err(Error::Closed { to, cause: Cause::WorkerEnded })
            );
        }
        assert_eq!(call(&mut fixture.me, thread.address(), ECHO, 3).word, 3);
        thread.stop().unwrap();
        stale.push(thread);
    }
}

#[test]
fn hundreds_of_loads_beside_traffic_reuse_no_id_and_disturb_nobody() {
    let (_watchdog, fixture, done) = (watchdog(), WorkerFixture::new(1), AtomicBool::new(false));
    let [mut me, mut caller] = [(); 2].map(|()| fixture.runtime.worker().unwrap());
    thread::scope(|scope| {
        let loader = scope.spawn(|| {
            let mut stale: Vec<Enclave> = Vec::new();
            for _ in 0..600 {
                let enclave = fixture.another();
                for old in &stale {
                    let to = old.id().into();
                    let refused = Error::Closed { to, cause: Cause::Unloaded };
                    assert_eq!(me.send(to, ADD, 1), Err(refused));
                    old.unload().unwrap();
                }
                assert_eq!(call(&mut me, enclave.id(), ADD, 1).word, 1);
                enclave.unload().unwrap();
                stale.push(enclave);
            }
        });
        scope.spawn(|| {
            for total in (1..).take_while(|_| !done.load(Relaxed)) {
                assert_eq!(call(&mut caller, fixture.id, ADD, 1).word, total);
            }
        });
        let outcome = loader.join();
        done.store(true, Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn unloading_returns_the_region_bytes_of_everything_that_an_enclave_held() {
    let (_watchdog, fixture) = (watchdog(), WorkerFixture::new(0));
    let before = fixture.runtime.stats().region_bytes;
    for _ in 0..300 {
        let (enclave, mut me) = (fixture.another(), fixture.runtime.worker().unwrap());
        let fallible = call(&mut me, enclave.id(), SELECT, FREE + 1).from;
        for len in [100, 3000, 100_000] {
            me.send(enclave.id(), FREE, pattern(len)).unwrap();
            me.send(fallible, FREE, pattern(len)).unwrap();
        }
        let unserved = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
        (0..100).for_each(|_| me.send(unserved.id(), ECHO, &[0; 500]).unwrap());
        assert_eq!(abandoned(enclave.unload()).messages, 6);
        assert_eq!(abandoned(unserved.unload()).messages, 100);
    }
    // Retired segments are reclaimed in batches, so a few may be waiting for the next.
    let after = fixture.runtime.stats().region_bytes;
    assert!(after <= before + (128 << 10), "{before} bytes became {after}");
}
