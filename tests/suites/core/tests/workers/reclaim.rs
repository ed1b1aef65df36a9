//! The buffers of an enclave that ends while it holds them. A real one runs no destructor for them.

use core_suite::WorkerFixture;
use fastsgx::Buffer;
use fastsgx_host::{Enclave, WorkerThread};
use test_helpers::{abandoned, call, patient, until, watchdog};
use workers_enclave::command::*;

const REGION: usize = 8 << 20;
const SIZES: [usize; 3] = [4 << 10, 64 << 10, 512 << 10];

/// Has two workers each keep buffers, and set others aside from their inboxes and their channel.
fn make_it_hold_buffers(fixture: &mut WorkerFixture, enclave: &Enclave) -> [WorkerThread; 2] {
    let (before, threads) =
        (fixture.runtime.stats(), [(); 2].map(|()| enclave.new_worker().unwrap()));
    let inboxes = threads.each_ref().map(WorkerThread::address);
    for to in inboxes {
        SIZES.iter().for_each(|&len| drop(call(&mut fixture.me, to, KEEP, vec![1; len])));
        call(&mut fixture.me, to, AWAIT_PANIC, 0);
    }
    for to in inboxes.into_iter().chain([enclave.id().into()]) {
        SIZES.iter().for_each(|&len| fixture.me.send(to, FREE, vec![2; len]).unwrap());
    }
    until("all are set aside", || enclave.stats().depth == 0);
    let held = fixture.runtime.stats().region_bytes - before.region_bytes;
    assert!(held >= 4 * SIZES.iter().sum::<usize>(), "the enclave holds only {held} bytes");
    threads
}

/// Fails if a block was lost, so that the region cannot be filled, or was freed twice, so that two
/// buffers share it.
fn assert_whole(fixture: &WorkerFixture) {
    for len in SIZES {
        let me = fixture.runtime.worker().unwrap();
        let mut all: Vec<Buffer> = std::iter::from_fn(|| me.buffer(len).ok()).take(4096).collect();
        assert_eq!(all.len() * len, REGION);
        (0u32..).zip(&mut all).for_each(|(n, buffer)| buffer.append(&n.to_le_bytes()).unwrap());
        (0u32..).zip(&all).for_each(|(n, b)| assert_eq!(b.to_vec().unwrap(), n.to_le_bytes()));
    }
}

fn everything_comes_back(end: impl Fn(&mut WorkerFixture, &Enclave, &[WorkerThread; 2])) {
    let mut fixture = WorkerFixture::with(patient().region_bytes(REGION), 0);
    let before = fixture.runtime.stats().region_bytes;
    for _ in 0..10 {
        // A worker keeps a few free blocks at hand, so each round has its own.
        let idle = std::mem::replace(&mut fixture.me, fixture.runtime.worker().unwrap());
        let enclave = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
        let threads = make_it_hold_buffers(&mut fixture, &enclave);
        end(&mut fixture, &enclave, &threads);
        enclave.unload().unwrap();
        fixture.me = idle;
        // Retired segments are reclaimed in batches, so a few may be waiting for the next.
        let after = fixture.runtime.stats().region_bytes;
        assert!(after < before + (64 << 10), "{before} bytes became {after}");
        assert_whole(&fixture);
    }
}

#[test]
fn an_unload_returns_the_buffers_that_were_kept_or_set_aside() {
    let _watchdog = watchdog();
    everything_comes_back(|_, enclave, threads| {
        assert!(!threads.iter().any(WorkerThread::is_finished));
        assert_eq!(abandoned(enclave.unload()).messages, 3 * SIZES.len() as u64);
    });
}

#[test]
fn a_panic_returns_the_buffers_that_were_kept_or_set_aside() {
    let _watchdog = watchdog();
    everything_comes_back(|fixture, _, threads| {
        fixture.me.send(threads[0].address(), PANIC, vec![3; SIZES[2]]).unwrap();
        assert!(threads.iter().all(|thread| thread.join().is_err()));
    });
}
