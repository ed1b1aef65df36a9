//! Random gets and puts, timed, and checked against a plain map.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use crate::{Result, Value, VALUE_BYTES};

/// The shares of gets that the example runs. The rest of the operations are puts.
pub const GET_PERCENTS: [u8; 5] = [100, 75, 50, 25, 0];

/// How many puts pass before a value is used again.
const DISTINCT_VALUES: usize = 1 << 16;

/// Every value is aligned as `malloc` would align it. Intel's SDK copies others far more slowly.
pub const VALUE_ALIGNMENT: usize = align_of::<AlignedValue>();

#[repr(align(16))]
struct AlignedValue(Value);

/// A map under test.
pub trait Store {
    /// Stores `value` under `key`. It may return before that is done, but a later get must see it.
    fn put(&mut self, key: u64, value: &Value) -> Result<()>;

    /// Copies the value under `key` into `value`, and returns whether there was one.
    fn get(&mut self, key: u64, value: &mut Value) -> Result<bool>;

    /// Waits until every put has been applied.
    fn flush(&mut self) -> Result<()>;

    /// How many transitions its enclaves have made so far.
    fn transitions(&self) -> u64;
}

/// The error for a get that disagrees with the plain map.
#[derive(Debug)]
pub struct WrongAnswer {
    /// The key that was asked for.
    pub key: u64,
}

impl fmt::Display for WrongAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "wrong answer for key {:#018x}: a plain map says otherwise", self.key)
    }
}

impl std::error::Error for WrongAnswer {}

/// How long a run took.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How many gets and puts it made.
    pub operations: usize,
    /// Until the last operation returned to the caller.
    pub issued: Duration,
    /// Until the last put had been applied too.
    pub applied: Duration,
    /// How many transitions the enclaves made meanwhile.
    pub transitions: u64,
}

impl Timing {
    /// The mean time for which an operation held up the caller.
    pub fn latency(&self) -> Duration {
        self.issued.div_f64(self.operations.max(1) as f64)
    }

    /// The mean number of transitions for an operation.
    pub fn transitions_each(&self) -> f64 {
        self.transitions as f64 / self.operations.max(1) as f64
    }

    /// Operations completed in a second.
    pub fn throughput(&self) -> f64 {
        self.operations as f64 / self.applied.as_secs_f64()
    }
}

/// A value, as its offset in [`Workload::noise`]. Making one costs nothing while the clock runs.
type ValueId = usize;

#[derive(Clone, Copy)]
enum Operation {
    Get { key: u64, expected: Option<ValueId> },
    Put { key: u64, value: ValueId },
}

/// Drives one store, and remembers what it must hold. The operations are the same in every process.
pub struct Workload {
    random: fastrand::Rng,
    /// Random bytes, of which every value is a window.
    noise: Vec<u8>,
    keys: Vec<u64>,
    plain: BTreeMap<u64, ValueId>,
    puts: usize,
}

impl Workload {
    /// Fills an empty store with `keys` random keys, of which there must be at least one.
    pub fn fill(store: &mut impl Store, keys: usize) -> Result<Self> {
        if keys == 0 {
            return Err("a workload needs at least one key".into());
        }
        let mut random = fastrand::Rng::with_seed(2024);
        let mut noise = vec![0; DISTINCT_VALUES * VALUE_ALIGNMENT + VALUE_BYTES];
        random.fill(&mut noise);
        let keys: Vec<_> = (0..keys).map(|_| random.u64(..)).collect();
        let mut this = Self { random, noise, keys: keys.clone(), plain: BTreeMap::new(), puts: 0 };

        let mut plan: Vec<_> = keys.iter().map(|&key| this.plan_put(key)).collect();
        // A key that was never put must be reported missing.
        plan.push(this.plan_get(!keys[0]));
        this.perform(store, &plan)?;
        Ok(this)
    }

    /// Times `operations` operations on random keys, about `get_percent` in 100 of them gets. Then,
    /// off the clock, reads back every key that was put. Fails with [`WrongAnswer`] if any get does
    /// not return exactly the expected bytes.
    pub fn run(
        &mut self,
        store: &mut impl Store,
        operations: usize,
        get_percent: u8,
    ) -> Result<Timing> {
        let mut plan = Vec::with_capacity(operations);
        let mut changed = Vec::new();
        for _ in 0..operations {
            let key = self.keys[self.random.usize(..self.keys.len())];
            if self.random.u8(..100) < get_percent {
                plan.push(self.plan_get(key));
            } else {
                plan.push(self.plan_put(key));
                changed.push(key);
            }
        }
        let timing = self.perform(store, &plan)?;

        let read_back: Vec<_> = changed.into_iter().map(|key| self.plan_get(key)).collect();
        self.perform(store, &read_back)?;
        Ok(timing)
    }

    fn plan_get(&self, key: u64) -> Operation {
        Operation::Get { key, expected: self.plain.get(&key).copied() }
    }

    fn plan_put(&mut self, key: u64) -> Operation {
        let first = self.noise.as_ptr().align_offset(VALUE_ALIGNMENT);
        let value = first + self.puts % DISTINCT_VALUES * VALUE_ALIGNMENT;
        self.puts += 1;
        self.plain.insert(key, value);
        Operation::Put { key, value }
    }

    fn perform(&self, store: &mut impl Store, plan: &[Operation]) -> Result<Timing> {
        let answer = &mut AlignedValue([0; VALUE_BYTES]).0;
        let before = store.transitions();
        let start = Instant::now();
        for &operation in plan {
            match operation {
                Operation::Put { key, value } => store.put(key, self.value(value))?,
                Operation::Get { key, expected } => {
                    let found = store.get(key, answer)?;
                    if found.then_some(&*answer) != expected.map(|value| self.value(value)) {
                        return Err(WrongAnswer { key }.into());
                    }
                }
            }
        }
        let issued = start.elapsed();
        store.flush()?;
        let applied = start.elapsed();
        let transitions = store.transitions() - before;
        Ok(Timing { operations: plan.len(), issued, applied, transitions })
    }

    fn value(&self, id: ValueId) -> &Value {
        self.noise[id..][..VALUE_BYTES].try_into().expect("the slice is one value long")
    }
}
