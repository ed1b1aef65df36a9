//! Memory and an operating system for tests on one thread. A sleep only moves the clock.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::atomic::step;
use crate::region::access::Offset;
use crate::region::thread::FUTEX;
use crate::{Os, Region, ThreadRecord};

thread_local! {
    /// What happens during the next sleep.
    pub(super) static MEANWHILE: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) };
}

#[derive(Clone)]
pub(super) struct Machine {
    pub(super) base: usize,
    words: usize,
    _memory: Arc<Vec<u64>>,
    clock: Arc<Mutex<Duration>>,
    wakes: Arc<Mutex<BTreeMap<usize, usize>>>,
}

impl Machine {
    pub(super) fn new(words: usize) -> Self {
        let mut memory = vec![0; words];
        let (base, (clock, wakes)) = (memory.as_mut_ptr() as usize, Default::default());
        Self { base, words, _memory: Arc::new(memory), clock, wakes }
    }

    /// Keep a clone of the machine for as long as the result.
    pub(super) fn region(&self) -> Region {
        // SAFETY: the machine owns the memory, and makes no reference to it.
        unsafe { Region::new(self.base as *mut u8, self.words) }.unwrap()
    }

    /// How many wakes have reached `record`.
    pub(super) fn wakes(&self, record: ThreadRecord) -> usize {
        self.wakes.lock().unwrap().get(&record.word(FUTEX).0).copied().unwrap_or(0)
    }
}

impl Os for Machine {
    fn sleep(&self, word: usize, expected: u32, timeout: Option<Duration>) {
        if let Some(meanwhile) = MEANWHILE.take() {
            meanwhile();
        }
        if self.region().at(Offset(word)).load() as u32 == expected {
            *self.clock.lock().unwrap() += timeout.expect("nothing will end this sleep");
        }
    }

    fn wake(&self, word: usize) {
        step(self.base + word * 8);
        *self.wakes.lock().unwrap().entry(word).or_default() += 1;
    }

    fn now(&self) -> Duration {
        let mut clock = self.clock.lock().unwrap();
        *clock += Duration::from_millis(1);
        *clock
    }
}
