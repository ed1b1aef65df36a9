//! HotCalls (Weisse, Bertacco and Austin, ISCA 2017), written from section 4 of the paper.
//!
//! A requester and a responder share one record under a spin lock, and pause after each release so
//! that the other can take it. The argument and the result lie in the record's own cache line,
//! which saves the miss that the paper's data pointer costs. With one busy requester, the paper's
//! fall-back to an ecall and its idle sleep never happen, so they are left out.

use std::hint::spin_loop;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::lines::Places;
use crate::cpus::Cpus;
use crate::{Result, Runner};

/// How many times to pause between two looks. The best number depends on the processor.
pub(crate) const PAUSES: [(&str, u32); 3] = [("1 pause", 1), ("3 pauses", 3), ("8 pauses", 8)];

static CALL_TABLE: [fn(u64) -> u64; 1] = [|word| word + 1];

/// The lock orders every access to the other fields.
#[derive(Default)]
struct HotCall {
    lock: AtomicBool,
    busy: AtomicBool,
    call_id: AtomicUsize,
    data: AtomicU64,
}

impl HotCall {
    /// Tries `step` under the lock until it gives a value.
    #[inline]
    fn poll<T>(&self, pauses: u32, step: impl Fn() -> Option<T>) -> T {
        loop {
            // Acquire pairs with the Release below, on the other thread.
            while self.lock.swap(true, Acquire) {
                while self.lock.load(Relaxed) {
                    spin_loop();
                }
            }
            let outcome = step();
            self.lock.store(false, Release);
            match outcome {
                Some(value) => return value,
                None => (0..pauses).for_each(|_| spin_loop()),
            }
        }
    }

    fn request(&self, pauses: u32, call_id: usize, argument: u64) -> u64 {
        let idle = || !self.busy.load(Relaxed);
        self.poll(pauses, || {
            idle().then(|| {
                self.call_id.store(call_id, Relaxed);
                self.data.store(argument, Relaxed);
                self.busy.store(true, Relaxed);
            })
        });
        self.poll(pauses, || idle().then(|| self.data.load(Relaxed)))
    }

    fn respond(&self, pauses: u32) {
        let (call_id, argument) = self.poll(pauses, || {
            self.busy.load(Relaxed).then(|| (self.call_id.load(Relaxed), self.data.load(Relaxed)))
        });
        let result = CALL_TABLE[call_id](argument);
        self.poll(pauses, || {
            self.data.store(result, Relaxed);
            self.busy.store(false, Relaxed);
            Some(())
        });
    }
}

pub(crate) fn round_trip(cpus: Cpus, pauses: u32) -> Result<Runner> {
    Ok(Runner::new(move |watch| {
        let places = &Places::<HotCall>::new();
        watch.between_threads(
            cpus,
            |number| places.for_trip(number).request(pauses, 0, number) == number + 1,
            |number| places.for_trip(number).respond(pauses),
        )
    }))
}
