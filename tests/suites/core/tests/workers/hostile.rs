//! A host that overwrites the region during traffic.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use core_suite::WorkerFixture;
use fastrand::Rng;
use fastsgx::{EnclaveId, Error, Filter, Worker};
use fastsgx_host::{Error as HostError, Runtime};
use test_helpers::os::Region;
use test_helpers::{abandoned, call, scribble, watchdog, PATIENCE};
use workers_enclave::{command::*, pattern};

const ROUNDS: u64 = 60;

/// Sends and receives a little of everything. Under attack, any of it may fail.
fn traffic(me: &mut Worker, to: EnclaveId, random: &mut Rng) {
    let bytes = pattern(1 << random.u32(..14));
    me.try_send(to, random.u64(..4), (random.u64(..64), &bytes)).ok();
    me.try_send_batch(to, &mut [(0, 0), (1, 1), (2, 2)]).ok();
    let mut answers = Vec::new();
    me.recv_batch_timeout(Filter::ANY, &mut answers, 16, Duration::from_micros(50)).ok();
    answers.iter().for_each(|answer| drop(answer.bytes.to_vec()));
}

/// Two probes with two workers each, which have all been told to endure.
fn victims() -> (WorkerFixture, [EnclaveId; 2]) {
    let settings = Runtime::builder().region_bytes(8 << 20).max_message_bytes(64 << 10);
    let settings = settings.channel_capacity(256).shutdown_timeout(Duration::from_millis(100));
    let mut fixture = WorkerFixture::with(settings, 2);
    let second = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
    fixture.threads.extend([(); 2].map(|()| second.new_worker().unwrap()));
    for thread in &fixture.threads {
        call(&mut fixture.me, thread.address(), ENDURE, 0);
    }
    let ids = [fixture.id, second.id()];
    (fixture, ids)
}

/// Whether a side has ended because a worker for its actors found the damage. The damage itself can ask for such a worker.
fn met_corruption(failure: &HostError) -> bool {
    matches!(failure, HostError::Failed { error: Error::Corrupt, .. })
}

/// Attacks one runtime, and returns how many of its trusted workers met `Corrupt`.
fn attack(seed: u64, during_shutdown: bool) -> usize {
    let ((mut fixture, ids), mut random) = (victims(), Rng::with_seed(seed));
    (0..40).for_each(|turn| traffic(&mut fixture.me, ids[turn % 2], &mut random));
    let (region, done) = (Region::of(&fixture.runtime), AtomicBool::new(false));
    let (pages, mut runtime) = (region.resident_pages(), Some(fixture.runtime));
    thread::scope(|scope| {
        let mut theirs = random.fork();
        let (pages, done) = (&pages, &done);
        let attacker = scope.spawn(move || {
            // Gentle rounds let traffic run on over the damage.
            for _ in 0..100 {
                scribble(pages, 1 << (seed % 7), &mut theirs);
                thread::sleep(Duration::from_micros(50));
            }
            while during_shutdown && !done.load(Relaxed) {
                scribble(pages, 64, &mut theirs);
            }
        });
        let mut turns = 0;
        while turns < 100 || !(during_shutdown || attacker.is_finished()) {
            traffic(&mut fixture.me, ids[turns % 2], &mut random);
            turns += 1;
        }
        let result = during_shutdown.then(|| runtime.take().unwrap().shutdown());
        done.store(true, Relaxed);
        // The attacker can erase a stop before it is seen, and can forge the counts of lost work.
        match result {
            None | Some(Ok(()) | Err(HostError::Stuck(_))) => {}
            Some(result) => {
                let lost = abandoned(result);
                assert!(lost.failures.iter().all(met_corruption), "seed {seed}: {lost}");
            }
        }
    });
    let outcomes = fixture.threads.iter().map(|thread| thread.stop_timeout(PATIENCE));
    let failures = Vec::from_iter(outcomes.filter_map(Result::err));
    for error in &failures {
        assert!(matches!(error, HostError::Core(Error::Corrupt)), "seed {seed}: {error}");
    }
    // Messages to the workers that have left are lost, but nothing has panicked or crashed, and no worker is stuck.
    if let Some(result @ Err(_)) = runtime.map(Runtime::shutdown) {
        let lost = abandoned(result);
        assert!(
            lost.failures.iter().all(met_corruption) && lost.stuck.is_empty(),
            "seed {seed}: {lost}"
        );
    }
    failures.len()
}

#[test]
fn trusted_code_returns_errors_and_still_stops_when_the_region_is_overwritten() {
    let _watchdog = watchdog();
    let noticed: usize = (0..ROUNDS).map(|seed| attack(seed, false)).sum();
    assert!(noticed > 0, "the attack never reached trusted code");
}

#[test]
fn shutdown_returns_while_the_region_is_being_overwritten() {
    let _watchdog = watchdog();
    let noticed: usize = (0..ROUNDS / 3).map(|seed| attack(seed, true)).sum();
    assert!(noticed > 0, "the attack never reached trusted code");
}
