//! The `try_`, blocking and timed forms, and full channels.

use std::thread;
use std::time::{Duration, Instant};

use core_suite::WorkerFixture;
use fastsgx::{Cause, Error, Filter};
use test_helpers::{abandoned, fill, patient, until, watchdog, words, BRIEFLY};
use workers_enclave::command::*;

#[test]
fn an_empty_channel_fails_a_try_at_once_and_a_timed_wait_no_sooner_than_its_time() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    assert_eq!(fixture.me.try_recv(Filter::ANY).unwrap_err(), Error::Empty);
    for limit in [Duration::ZERO, BRIEFLY] {
        let start = Instant::now();
        assert_eq!(fixture.me.recv_timeout(Filter::ANY, limit).unwrap_err(), Error::TimedOut);
        assert_eq!(fixture.call(SLEEP, limit.as_millis() as u64).word, 1);
        assert!(start.elapsed() >= 2 * limit);
    }
}

#[test]
fn the_longest_timeout_waits_for_the_message() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    fixture.me.send_timeout(fixture.id, SLEEP, 20, Duration::MAX).unwrap();
    assert_eq!(fixture.me.recv_timeout(Filter::ANY, Duration::MAX).unwrap().id, SLEEP);
    fixture.threads[0].stop_timeout(Duration::MAX).unwrap();
    fixture.enclave.unload_timeout(Duration::MAX).unwrap();
}

#[test]
fn a_channel_holds_its_capacity_and_at_most_the_stated_excess() {
    let _watchdog = watchdog();
    for capacity in [1, 2, 12, 13, 100, 239, 240, 241, 1007, 1008, 4096, 50_000] {
        let mut fixture = WorkerFixture::with(patient().channel_capacity(capacity as usize), 0);
        let to = fixture.me.address();
        for _ in 0..4 {
            let taken = fill(&mut fixture.me, to, 0);
            let most = capacity + (capacity / 2).max(24);
            assert!((capacity..=most).contains(&taken), "{taken} fitted in {capacity}");
            assert_eq!(words(&mut fixture.me, Filter::ANY), Vec::from_iter(0..taken));
        }
    }
}

#[test]
fn a_send_to_a_full_channel_waits_until_there_is_room() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().channel_capacity(1), 1));
    fixture.me.send(fixture.id, FLOOD, (5000, &fixture.me.address().to_bytes())).unwrap();
    until("the sender sleeps on a backlog", || {
        fixture.enclave.stats().sleeps > 0 && fixture.runtime.stats().depth > 1
    });
    assert!(fixture.enclave.stats().sent <= 25);
    (0..5000).for_each(|word| assert_eq!(fixture.next_message().word, word));
}

#[test]
fn a_wait_for_room_ends_when_the_destination_does() {
    let (_watchdog, mut fixture) =
        (watchdog(), WorkerFixture::with(patient().channel_capacity(8), 0));
    fill(&mut fixture.me, fixture.id, DISCARD);
    let (slept, waiting) = (fixture.runtime.stats().sleeps, fixture.enclave.stats().depth);
    thread::scope(|scope| {
        let sender = scope.spawn(|| fixture.me.send(fixture.id, DISCARD, 0));
        until("the sender sleeps", || fixture.runtime.stats().sleeps > slept);
        assert_eq!(abandoned(fixture.enclave.unload()).messages, waiting as u64);
        let refused = Error::Closed { to: fixture.id.into(), cause: Cause::Unloaded };
        assert_eq!(sender.join().unwrap(), Err(refused));
    });
}

#[test]
fn a_wait_for_one_worker_ends_when_it_does_but_only_after_its_messages() {
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(2));
    let from = fixture.threads[0].address();
    fixture.me.send_batch(from, &mut [(ECHO, 1), (SLEEP, 20), (QUIT, 0)]).unwrap();
    let mut next = || fixture.me.recv(Filter::ANY.from(from)).map(|message| message.id);
    let ended = Error::Disconnected { from, cause: Cause::WorkerEnded };
    assert_eq!([next(), next(), next()], [Ok(ECHO), Ok(SLEEP), Err(ended)]);
    fixture.assert_usable();
}

#[test]
fn blocking_calls_wake_a_thread_only_when_it_may_be_asleep() {
    const CALLS: u64 = 20_000;
    let (_watchdog, mut fixture) = (watchdog(), WorkerFixture::new(1));
    (0..CALLS).for_each(|word| assert_eq!(fixture.call(ECHO, word).word, word));
    // A thread declares its sleep before its last look, so some wakes find it still awake.
    let stats = fixture.runtime.stats();
    assert!(stats.wakes <= 2 * stats.sleeps + 100, "{stats:?}");
    assert!(stats.wakes <= 2 * CALLS + 100, "{stats:?}");
}
