//! Ending a runtime or an enclave: what is served first, and who is waited for.

use std::thread;
use std::time::{Duration, Instant};

use core_suite::WorkerFixture;
use fastsgx::{Address, Cause, Error, Filter};
use fastsgx_host::{Error as HostError, Runtime};
use test_helpers::{assert_says, call, fill, until, watchdog, words, BRIEFLY, PATIENCE};
use workers_enclave::command::*;

#[test]
fn dropping_the_runtime_serves_what_was_sent() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    fixture.me.send(fixture.id, DISCARD, 0).unwrap();
    (0..3000).for_each(|word| fixture.me.send(fixture.id, ECHO, word).unwrap());
    drop(fixture.runtime);
    (0..3000).for_each(|word| assert_eq!(fixture.me.recv(Filter::ANY).unwrap().word, word));
    assert_eq!(fixture.me.recv(Filter::ANY).unwrap_err(), Error::Stopped);
    assert!(fixture.threads[0].is_finished());
}

#[test]
fn dropping_the_runtime_serves_what_enclaves_send_each_other_meanwhile() {
    let _watchdog = watchdog();
    for _ in 0..20 {
        let mut fixture = WorkerFixture::new(1);
        let [a, b] = [fixture.id, fixture.another().id()].map(|id| Address::from(id).to_bytes());
        let route = [[b, a].repeat(20).concat(), fixture.me.address().to_bytes().to_vec()].concat();
        (0..50).for_each(|word| fixture.me.send(fixture.id, RELAY, (word, &route)).unwrap());
        (50..100).for_each(|word| fixture.me.send(fixture.id, ASK, (word, &b)).unwrap());
        drop(fixture.runtime);
        for (id, expected) in [(RELAY, 0..50), (ASK, 50..100)] {
            let arrived = std::iter::from_fn(|| fixture.me.recv(Filter::ANY.id(id)).ok());
            assert_eq!(Vec::from_iter(arrived.map(|m| m.word)), Vec::from_iter(expected));
        }
    }
}

#[test]
fn unloading_serves_what_was_sent_even_if_that_needs_another_enclave() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    let peer = Address::from(fixture.another().id());
    fixture.me.send(peer, SLEEP, 30).unwrap();
    (0..500).for_each(|word| fixture.me.send(fixture.id, ASK, (word, &peer.to_bytes())).unwrap());
    fixture.enclave.unload().unwrap();
    assert_eq!(words(&mut fixture.me, Filter::ANY.id(ASK)), Vec::from_iter(0..500));
}

#[test]
fn the_drop_keeps_to_its_timeout_while_workers_spin_sleep_and_wait_for_room() {
    let settings = Runtime::builder().shutdown_timeout(Duration::from_millis(800));
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(settings.channel_capacity(8), 3));
    let [mut deaf, mut sender, mut receiver] = [(); 3].map(|()| fixture.runtime.worker().unwrap());
    let full = deaf.address();
    fill(&mut deaf, full, DISCARD);
    call(&mut fixture.me, fixture.threads[0].address(), POLL, 0);
    fixture.me.send(fixture.threads[1].address(), FLOOD, (1, &full.to_bytes())).unwrap();
    until("the flood has begun", || fixture.enclave.stats().received == 2);
    let slept = fixture.runtime.stats().sleeps;
    let sender = thread::spawn(move || sender.send(full, DISCARD, 0));
    let receiver = thread::spawn(move || receiver.recv(Filter::ANY).map(drop));
    until("more threads sleep", || fixture.runtime.stats().sleeps >= slept + 2);

    let start = Instant::now();
    drop(fixture.runtime);
    assert!(start.elapsed() < Duration::from_secs(1), "took {:?}", start.elapsed());
    fixture.threads.iter().for_each(|thread| thread.join_timeout(PATIENCE).unwrap());
    assert_eq!([sender, receiver].map(|host| host.join().unwrap()), [Err(Error::Stopped); 2]);
}

#[test]
fn by_default_a_shutdown_serves_messages_for_over_a_second() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::with(Runtime::builder(), 1));
    (0..60).for_each(|_| fixture.me.send(fixture.id, SLEEP, 20).unwrap());
    fixture.runtime.shutdown().unwrap();
    assert_eq!(std::iter::from_fn(|| fixture.me.recv(Filter::ANY).ok()).count(), 60);
}

#[test]
fn a_worker_that_never_comes_out_is_named_and_other_enclaves_go_on() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    let (other, latch) = (fixture.another(), fixture.runtime.worker().unwrap());
    let stuck = fixture.call(HANG, &latch.address().to_bytes()).from;
    for result in
        [fixture.threads[0].stop_timeout(BRIEFLY), fixture.enclave.unload_timeout(BRIEFLY)]
    {
        let error = result.unwrap_err();
        assert!(matches!(&error, HostError::Stuck(workers) if *workers == [stuck]), "{error}");
        assert_says(error, &[&stuck.to_string(), "is_stopped"]);
    }
    let cut_off = Error::Disconnected { from: fixture.id.into(), cause: Cause::Unloaded };
    assert_eq!(fixture.me.recv(Filter::ANY.from(fixture.id)).unwrap_err(), cut_off);
    assert_eq!(call(&mut fixture.me, other.id(), ECHO, 1).word, 1);
    drop(latch);
    fixture.threads[0].join().unwrap();
    fixture.enclave.unload().unwrap();
}

#[test]
fn shutdown_gives_up_on_a_stuck_worker_and_names_no_other() {
    let settings = Runtime::builder().shutdown_timeout(Duration::from_secs(2));
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::with(settings, 2));
    let (other, latch) = (fixture.another(), fixture.runtime.worker().unwrap());
    let stuck = fixture.call(HANG, &latch.address().to_bytes()).from;
    let result = fixture.runtime.shutdown();
    drop(latch);
    assert!(matches!(&result, Err(HostError::Stuck(workers)) if *workers == [stuck]), "{result:?}");
    assert_eq!(other.stats().workers, 0);
    fixture.threads.iter().for_each(|thread| thread.join().unwrap());
}
