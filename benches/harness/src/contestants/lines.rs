//! Cache lines for the baselines that have no queue.

use std::hint::spin_loop;
use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering};

/// Keeps a value off its neighbours' cache lines, which processors fetch in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Padded<T>(pub(super) T);

impl<T> Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A fresh set of places to meet, used in turn.
///
/// A line's address decides which slice of the cache tracks it, and so how long it takes to move. A
/// queue walks over many addresses. A baseline that stayed on one would be lucky or unlucky.
pub(super) struct Places<T>(Vec<Padded<T>>);

impl<T: Default> Places<T> {
    const COUNT: usize = 128;
    const TRIPS_EACH: usize = 64;

    pub(super) fn new() -> Self {
        Self((0..Self::COUNT).map(|_| Padded::default()).collect())
    }

    #[inline]
    pub(super) fn for_trip(&self, number: u64) -> &T {
        &self.0[number as usize / Self::TRIPS_EACH % Self::COUNT]
    }
}

/// Spins until `line` holds at least `word`, and returns what it holds. Pairs with a `Release`
/// store by the other thread.
#[inline]
pub(super) fn await_word(line: &AtomicU64, word: u64) -> u64 {
    loop {
        let seen = line.load(Ordering::Acquire);
        if seen >= word {
            return seen;
        }
        spin_loop();
    }
}
