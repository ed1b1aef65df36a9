//! The floor of a ping with bytes: `memcpy` into one reused buffer, and out of it on another CPU.

use std::cell::UnsafeCell;
use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use bench_enclave::digest;

use super::lines::{await_word, Padded, Places};
use super::ping::Ping;
use crate::cpus::Cpus;
use crate::{Result, Runner};

const MAX_BYTES: usize = 32 << 10;

/// Belongs to the caller, except between a ping and its pong, when it belongs to the peer.
#[repr(align(4096))]
struct Shared(UnsafeCell<[u8; MAX_BYTES]>);

// SAFETY: the bytes are reached only in `copy`, where the two threads take turns.
unsafe impl Sync for Shared {}

impl Shared {
    fn bytes(&self) -> *mut [u8; MAX_BYTES] {
        self.0.get()
    }
}

#[derive(Default)]
struct Lines {
    ping: Padded<AtomicU64>,
    pong: Padded<Pong>,
}

#[derive(Default)]
struct Pong {
    trips: AtomicU64,
    digest: AtomicU64,
}

pub(crate) fn copy(cpus: Cpus, len: usize) -> Result<Runner> {
    if len > MAX_BYTES {
        return Err(format!("the floor's buffer holds {MAX_BYTES} bytes, not {len}").into());
    }
    let shared = Box::new(Shared(UnsafeCell::new([0; MAX_BYTES])));
    let mut ping = Ping::new(len);
    Ok(Runner::new(move |watch| {
        let (places, shared) = (&Places::<Lines>::new(), &*shared);
        let call = |number| {
            let lines = places.for_trip(number);
            let (bytes, expected) = ping.stamped(number);
            // SAFETY: the peer released the last pong after it had finished reading, this thread
            // acquired that pong, and the peer reads no more until the ping below.
            let buffer = unsafe { &mut *shared.bytes() };
            buffer[..len].copy_from_slice(bytes);
            lines.ping.store(number + 1, Release);
            await_word(&lines.pong.trips, number + 1);
            lines.pong.digest.load(Relaxed) == expected
        };
        let mut private = Vec::new();
        watch.between_threads(cpus, call, move |number| {
            let lines = places.for_trip(number);
            // Allocated by this thread, away from the lines that the caller writes.
            private.resize(len, 0);
            await_word(&lines.ping, number + 1);
            // SAFETY: the caller released this ping after it had finished writing, and writes no
            // more until the pong below.
            let buffer = unsafe { &*shared.bytes() };
            private.copy_from_slice(&buffer[..len]);
            lines.pong.digest.store(digest(black_box(&private)), Relaxed);
            lines.pong.trips.store(number + 1, Release);
        })
    }))
}
