//! A host that overwrites the region during calls.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use fastsgx::__private::backend::queue::ChannelId;
use fastsgx::{Call, Error, Place};
use fastsgx_host::{Enclave, Error as HostError, Runtime};
use interface_enclave::names::NamesRef;
use interface_enclave::shapes::{Record, ShapesRef};
use test_helpers::os::Region;
use test_helpers::{scribble, until, watchdog, PATIENCE};

/// Makes a call of a random kind, and says whether it succeeded.
fn traffic(enclave: &Enclave, shapes: &ShapesRef, names: &NamesRef, random: &mut Rng) -> bool {
    fn succeeds<R>(call: Call<R>) -> bool {
        call.timeout(Duration::from_millis(2)).wait().is_ok()
    }
    let text = "x".repeat(1 << random.u32(..13));
    match random.u8(..7) {
        0 => succeeds(shapes.borrowed(&text, 1, text.as_bytes())),
        1 => succeeds(shapes.record(Record { before: text, ..Record::default() })),
        2 => succeeds(shapes.handles(vec![Clone::clone(names); 2])),
        3 => succeeds(NamesRef::spawn_async(enclave, random.u64(..2), &text, 0)),
        4 => succeeds(NamesRef::lookup_async(enclave)),
        5 => names.id().try_start().is_ok(),
        _ => succeeds(names.stop(1)),
    }
}

/// Attacks one runtime, and returns how many calls failed.
fn attack(seed: u64, during_shutdown: bool) -> usize {
    let settings = Runtime::builder().region_bytes(8 << 20).max_message_bytes(64 << 10);
    let settings = settings.channel_capacity(256).shutdown_timeout(Duration::from_millis(100));
    let (runtime, mut random) = (settings.build().unwrap(), Rng::with_seed(seed));
    let enclave = runtime.load(&interface_enclave::ENCLAVE).unwrap();
    enclave.set_workers(2..=2).unwrap();
    let shapes = ShapesRef::spawn_async(&enclave).timeout(PATIENCE).wait().unwrap();
    let names = NamesRef::lookup(&enclave).unwrap();
    let mut theirs = random.fork();
    let mut call = || traffic(&enclave, &shapes, &names, &mut random);
    (0..30).for_each(|_| _ = call());
    let (region, done) = (Region::of(&runtime), AtomicBool::new(false));
    let pages: Vec<&[AtomicU64]> = region.resident_pages();
    thread::scope(|scope| {
        let attacker = scope.spawn(|| {
            for _ in 0..100 {
                scribble(&pages, 1 << (seed % 7), &mut theirs);
                thread::sleep(Duration::from_micros(50));
            }
            while during_shutdown && !done.load(Relaxed) {
                scribble(&pages, 64, &mut theirs);
                thread::yield_now();
            }
        });
        let failures = (0..60).filter(|_| !call()).count();
        if !during_shutdown {
            attacker.join().unwrap();
        }
        let result = runtime.shutdown();
        done.store(true, Relaxed);
        match enclave.status() {
            Err(HostError::Failed { error, .. }) => {
                assert_eq!(error, Error::Corrupt, "seed {seed}")
            }
            status => assert!(
                !matches!(status, Err(HostError::Panicked { .. })),
                "seed {seed}: {status:?}"
            ),
        }
        // A busy machine can miss so short a deadline, and the attacker can erase a stop or a call.
        assert!(
            matches!(result, Ok(()) | Err(HostError::Stuck(_) | HostError::Abandoned(_))),
            "seed {seed}: {result:?}"
        );
        if !during_shutdown {
            until(&format!("the workers of seed {seed} are out"), || enclave.stats().workers == 0);
        }
        failures
    })
}

#[test]
fn trusted_code_neither_panics_nor_spins_when_the_region_is_overwritten() {
    let _watchdog = watchdog();
    let failures: usize = (0..42).map(|seed| attack(seed, false)).sum();
    assert!(failures > 0, "the attack never reached a call");
}

#[test]
fn shutdown_returns_while_the_region_is_being_overwritten() {
    let _watchdog = watchdog();
    let failures: usize = (0..14).map(|seed| attack(seed, true)).sum();
    assert!(failures > 0, "the attack never reached a call");
}

#[test]
fn a_run_queue_that_is_closed_under_its_worker_is_reported_as_corrupt() {
    let (_watchdog, runtime) = (watchdog(), test_helpers::patient().build().unwrap());
    let enclave = runtime.load(&interface_enclave::ENCLAVE).unwrap();
    NamesRef::lookup(&enclave).unwrap();
    let (side_runtime, id) = (&enclave).__locate().unwrap();
    side_runtime.shared().close(ChannelId::run_queue(id.get()));
    until("it has failed", || {
        side_runtime.shared().wake_worker(id.get());
        enclave.status().is_err()
    });
    let status = enclave.status();
    assert!(matches!(status, Err(HostError::Failed { error: Error::Corrupt, .. })), "{status:?}");
}
