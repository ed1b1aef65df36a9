//! Memory and a futex for the models. A lost wake-up shows as a deadlock.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;
use std::time::Duration;

use loom::sync::Notify;

use crate::region::layout::{RECORD_TABLE, RECORD_WORDS};
use crate::sync::Word;
use crate::{Os, Region, MAX_THREADS};

#[derive(Clone)]
pub(super) struct Machine {
    memory: Arc<[Word]>,
    /// One for each thread. Like a futex, it may return for no reason.
    futexes: Arc<[Notify; MAX_THREADS]>,
    /// How many sleeps have begun. loom does not see the count, so it adds no interleavings.
    sleeps: Arc<(AtomicUsize, Notify)>,
}

impl Machine {
    pub(super) fn new(words: usize) -> Self {
        let memory = (0..words).map(|_| Word::default()).collect();
        let futexes = Arc::new(std::array::from_fn(|_| Notify::new()));
        Self { memory, futexes, sleeps: Arc::default() }
    }

    /// Spends no preemption on getting threads to sleep.
    pub(super) fn await_sleeps(&self, count: usize) {
        while self.sleeps.0.load(Relaxed) < count {
            self.sleeps.1.wait();
        }
    }

    /// Keep a clone of the machine for as long as the result.
    pub(super) fn region(&self) -> Region {
        // SAFETY: the machine owns the memory, which holds atomic words only.
        unsafe { Region::new(self.memory.as_ptr() as *mut u8, self.memory.len()) }.unwrap()
    }

    fn futex(&self, word: usize) -> &Notify {
        &self.futexes[(word - RECORD_TABLE.0) / RECORD_WORDS]
    }
}

impl Os for Machine {
    fn sleep(&self, word: usize, expected: u32, _: Option<Duration>) {
        self.sleeps.0.fetch_add(1, Relaxed);
        self.sleeps.1.notify();
        // Only a changed word ends the sleep, so that an early return hides no lost wake-up.
        while self.memory[word].load() as u32 == expected {
            self.futex(word).wait();
        }
    }

    fn wake(&self, word: usize) {
        self.futex(word).notify();
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
