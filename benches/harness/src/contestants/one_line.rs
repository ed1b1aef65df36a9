//! The floor of a round trip in which the request and its reply share one cache line.

use std::hint::spin_loop;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::lines::Places;
use crate::cpus::Cpus;
use crate::{Result, Runner};

/// How a thread waits for the line. The best way depends on the processor.
#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    /// Pauses before the first poll. One that comes too early takes the line from its writer.
    delay: u32,
    /// Whether each poll asks for the line in a state in which it can be written.
    prefetches: bool,
}

pub(crate) const TUNINGS: [(&str, Tuning); 4] = [
    ("plain polls", Tuning { delay: 0, prefetches: false }),
    ("prefetchw", Tuning { delay: 0, prefetches: true }),
    ("prefetchw, after 2 pauses", Tuning { delay: 2, prefetches: true }),
    ("prefetchw, after 4 pauses", Tuning { delay: 4, prefetches: true }),
];

impl Tuning {
    /// Spins until `line` holds at least `word`, and returns what it holds.
    #[inline]
    fn await_word(self, line: &AtomicU64, word: u64) -> u64 {
        (0..self.delay).for_each(|_| spin_loop());
        loop {
            if self.prefetches {
                prefetch_for_write(line);
            }
            // Pairs with the other thread's `Release` store.
            match line.load(Acquire) {
                seen if seen >= word => return seen,
                _ => spin_loop(),
            }
        }
    }
}

#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch_for_write(line: &AtomicU64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) line.as_ptr(), options(nostack, preserves_flags));
    }
}

/// A request is an odd word, and its reply is the next word.
pub(crate) fn round_trip(cpus: Cpus, tuning: Tuning) -> Result<Runner> {
    Ok(Runner::new(move |watch| {
        let places = &Places::<AtomicU64>::new();
        let call = |number| {
            let (line, request) = (places.for_trip(number), 2 * number + 1);
            line.store(request, Release);
            tuning.await_word(line, request + 1) == request + 1
        };
        watch.between_threads(cpus, call, |number| {
            let line = places.for_trip(number);
            line.store(tuning.await_word(line, 2 * number + 1) + 1, Release);
        })
    }))
}
