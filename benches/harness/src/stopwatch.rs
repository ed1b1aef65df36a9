//! The timed loops that contestants share.

use std::rc::Rc;
use std::thread;
use std::time::{Duration, Instant};

use fastsgx_host::Enclave;

use crate::cpus::Cpus;
use crate::Result;

/// Untimed round trips, which let a new thread start and fill its caches.
pub(crate) const WARM_UP: u64 = 200;

/// Reads how many transitions a contestant's enclaves have made. The default has no enclave.
#[derive(Clone, Default)]
pub(crate) struct TransitionCounter(Option<Rc<dyn Fn() -> u64>>);

impl TransitionCounter {
    pub(crate) fn new(read: impl Fn() -> u64 + 'static) -> Self {
        Self(Some(Rc::new(read)))
    }

    pub(crate) fn of<'a>(enclaves: impl IntoIterator<Item = &'a Enclave>) -> Self {
        let enclaves: Vec<_> = enclaves.into_iter().cloned().collect();
        Self::new(move || enclaves.iter().map(|enclave| enclave.stats().transitions).sum())
    }

    pub(crate) fn read(&self) -> Option<u64> {
        self.0.as_ref().map(|read| read())
    }
}

/// Says how much work to do, and records how long it took.
pub(crate) struct Stopwatch {
    pub(crate) iterations: u64,
    pub(crate) elapsed: Duration,
    /// The time of each operation, if that was asked for.
    pub(crate) laps: Option<Vec<Duration>>,
    pub(crate) counter: TransitionCounter,
    /// The mean for a timed operation, if the contestant has an enclave.
    pub(crate) transitions: Option<f64>,
}

impl Stopwatch {
    pub(crate) fn new(iterations: u64) -> Self {
        let (laps, counter, transitions) = Default::default();
        Self { iterations, elapsed: Duration::ZERO, laps, counter, transitions }
    }

    pub(crate) fn with_laps(iterations: u64) -> Self {
        Self { laps: Some(Vec::new()), ..Self::new(iterations) }
    }

    /// Records the transitions of `operations` operations, which began when the counter read `before`.
    pub(crate) fn count_since(&mut self, before: Option<u64>, operations: u64) {
        let made = self.counter.read().zip(before).map(|(after, before)| after - before);
        self.transitions = made.map(|made| made as f64 / operations as f64);
    }

    /// Calls `trip` with 0, 1, 2 and so on, and times all but the warm-up. `trip` returns whether
    /// its answer was right. A wrong one fails the run only at its end, so no peer is left waiting.
    #[inline]
    pub(crate) fn each(&mut self, mut trip: impl FnMut(u64) -> Result<bool>) -> Result<()> {
        let mut right = 0;
        let mut laps = self.laps.take();
        if let Some(laps) = &mut laps {
            // Touches the pages now, so that no trip meets a page fault.
            laps.resize(self.iterations as usize, Duration::MAX);
        }
        for number in 0..WARM_UP {
            right += u64::from(trip(number)?);
        }
        let before = self.counter.read();
        let start = Instant::now();
        if let Some(laps) = &mut laps {
            for (number, lap) in (WARM_UP..).zip(laps) {
                let start = Instant::now();
                right += u64::from(trip(number)?);
                *lap = start.elapsed();
            }
        } else {
            for number in WARM_UP..self.trips() {
                right += u64::from(trip(number)?);
            }
        }
        (self.elapsed, self.laps) = (start.elapsed(), laps);
        self.count_since(before, self.iterations);
        self.expect_all(right)
    }

    /// As [`each`](Self::each), but sleeps for `gap` before each timed trip, off the clock. Every
    /// trip's time includes one reading of the clock. Its transitions include those of the gap after it,
    /// in which a worker that it woke goes back to sleep.
    pub(crate) fn spaced(
        &mut self,
        gap: Duration,
        mut trip: impl FnMut(u64) -> Result<bool>,
    ) -> Result<()> {
        let mut right = 0;
        for number in 0..WARM_UP {
            right += u64::from(trip(number)?);
        }
        let mut laps = Vec::with_capacity(self.iterations as usize);
        thread::sleep(gap);
        let before = self.counter.read();
        for number in WARM_UP..self.trips() {
            let start = Instant::now();
            right += u64::from(trip(number)?);
            laps.push(start.elapsed());
            thread::sleep(gap);
        }
        self.count_since(before, self.iterations);
        self.elapsed = laps.iter().sum();
        self.laps = self.laps.take().and(Some(laps));
        self.expect_all(right)
    }

    /// For trips that are made elsewhere: `trips` makes that many, and returns how many were right.
    pub(crate) fn delegated(&mut self, mut trips: impl FnMut(u64) -> Result<u64>) -> Result<()> {
        let mut right = trips(WARM_UP)?;
        let before = self.counter.read();
        let start = Instant::now();
        right += trips(self.iterations)?;
        self.elapsed = start.elapsed();
        self.count_since(before, self.iterations);
        self.expect_all(right)
    }

    /// As [`each`](Self::each), with a plain thread that calls `answer` once for each `call`.
    pub(crate) fn between_threads(
        &mut self,
        cpus: Cpus,
        mut call: impl FnMut(u64) -> bool,
        answer: impl FnMut(u64) + Send,
    ) -> Result<()> {
        let trips = self.trips();
        thread::scope(|scope| {
            let _placed = cpus.place(|| scope.spawn(move || (0..trips).for_each(answer)))?;
            self.each(|number| Ok(call(number)))
        })
    }

    fn trips(&self) -> u64 {
        WARM_UP + self.iterations
    }

    fn expect_all(&self, right: u64) -> Result<()> {
        if right == self.trips() {
            return Ok(());
        }
        Err(format!("only {right} of {} answers were right", self.trips()).into())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn transitions_are_those_of_the_timed_trips() {
        let made = Rc::new(Cell::new(0));
        let make = |count| made.set(made.get() + count);
        let trip = |number| {
            make(if number < WARM_UP { 100 } else { 3 });
            Ok(true)
        };
        let mut watch = Stopwatch::new(5);
        watch.each(trip).unwrap();
        assert_eq!(watch.transitions, None);

        let counted = Rc::clone(&made);
        watch.counter = TransitionCounter::new(move || counted.get());
        watch.each(trip).unwrap();
        assert_eq!(watch.transitions.take(), Some(3.0));
        watch.spaced(Duration::ZERO, trip).unwrap();
        assert_eq!(watch.transitions.take(), Some(3.0));
        let trips = |trips| {
            make(10);
            Ok(trips)
        };
        watch.delegated(trips).unwrap();
        assert_eq!(watch.transitions, Some(2.0));
    }

    #[test]
    fn one_wrong_answer_fails_the_run() {
        for mut watch in [Stopwatch::new(5), Stopwatch::with_laps(5)] {
            assert!(watch.each(|_| Ok(true)).is_ok());
            assert!(watch.each(|number| Ok(number != WARM_UP + 4)).is_err());
            assert!(watch.spaced(Duration::ZERO, |number| Ok(number != WARM_UP)).is_err());
            assert!(watch.delegated(|trips| Ok(trips - 1)).is_err());
        }
    }
}
