//! A key-value store: half gets, as in YCSB's workload A, and the rest puts and deletes.

use std::alloc::{GlobalAlloc, Layout};

use fastrand::Rng;
use fastsgx_heap::{Heap, Mmap, Policy, Stats};

use crate::{allocate, Workload, HEAP};

const KEYS: usize = 800;
const REQUESTS_PER_STEP: usize = 2000;
/// With values of 10 KiB on average.
const KEYS_PER_GROWTH: usize = 850;

struct Value {
    start: *mut u8,
    layout: Layout,
}

/// Values from 64 bytes to 64 KiB, as many in each power of two. Each is filled with its key.
pub struct Store {
    heap: Heap<Mmap>,
    random: Rng,
    /// By key. Requests name only the first `KEYS`.
    values: Vec<Option<Value>>,
}

impl Store {
    fn get(&self, key: usize) {
        if let Some(Value { start, layout }) = &self.values[key] {
            // SAFETY: `put` wrote the whole of it.
            let ends = unsafe { [*start.add(0), *start.add(layout.size() - 1)] };
            assert_eq!(ends, [key as u8; 2]);
        }
    }

    fn put(&mut self, key: usize) {
        let min = 64 << self.random.u32(..10);
        let layout = Layout::array::<u8>(self.random.usize(min..2 * min)).expect("it is small");
        let start = allocate(&self.heap, layout);
        // SAFETY: it is the whole of a new block.
        unsafe { start.write_bytes(key as u8, layout.size()) };
        self.delete(key);
        self.values[key] = Some(Value { start, layout });
    }

    fn delete(&mut self, key: usize) {
        self.get(key);
        if let Some(Value { start, layout }) = self.values[key].take() {
            // SAFETY: `put` allocated it, and it has left the table.
            unsafe { self.heap.dealloc(start, layout) };
        }
    }

    fn add(&mut self, keys: usize) {
        for _ in 0..keys {
            self.values.push(None);
            self.put(self.values.len() - 1);
        }
    }
}

impl Workload for Store {
    fn new(policy: Policy) -> Self {
        let heap = Heap::new(Mmap::new(), HEAP, policy);
        let mut store = Self { heap, random: Rng::with_seed(1), values: Vec::new() };
        store.add(KEYS);
        store
    }

    fn step(&mut self) {
        for _ in 0..REQUESTS_PER_STEP {
            let key = self.random.usize(..KEYS);
            match self.random.u8(..10) {
                0..5 => self.get(key),
                5..9 => self.put(key),
                _ => self.delete(key),
            }
        }
    }

    fn grow(&mut self) {
        self.add(KEYS_PER_GROWTH);
    }

    fn shrink(&mut self) {
        let keep = KEYS.max(self.values.len().saturating_sub(KEYS_PER_GROWTH));
        (keep..self.values.len()).for_each(|key| self.delete(key));
        self.values.truncate(keep);
    }

    fn stats(&self) -> Stats {
        self.heap.stats()
    }
}
