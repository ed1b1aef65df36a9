//! The timed loops that contestants share.

use std::thread;
use std::time::{Duration, Instant};

use crate::cpus::Cpus;
use crate::Result;

/// Untimed round trips, which let a new thread start and fill its caches.
pub(crate) const WARM_UP: u64 = 200;

/// Says how much work to do, and records how long it took.
pub(crate) struct Stopwatch {
    pub(crate) iterations: u64,
    pub(crate) elapsed: Duration,
    /// The time of each operation, if that was asked for.
    pub(crate) laps: Option<Vec<Duration>>,
}

impl Stopwatch {
    pub(crate) fn new(iterations: u64) -> Self {
        Self { iterations, elapsed: Duration::ZERO, laps: None }
    }

    pub(crate) fn with_laps(iterations: u64) -> Self {
        Self { laps: Some(Vec::new()), ..Self::new(iterations) }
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
        self.expect_all(right)
    }

    /// As [`each`](Self::each), but sleeps for `gap` before each timed trip, off the clock. Every
    /// trip's time includes one reading of the clock.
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
        for number in WARM_UP..self.trips() {
            thread::sleep(gap);
            let start = Instant::now();
            right += u64::from(trip(number)?);
            laps.push(start.elapsed());
        }
        self.elapsed = laps.iter().sum();
        self.laps = self.laps.take().and(Some(laps));
        self.expect_all(right)
    }

    /// For trips that are made elsewhere: `trips` makes that many, and returns how many were right.
    pub(crate) fn delegated(&mut self, mut trips: impl FnMut(u64) -> Result<u64>) -> Result<()> {
        let mut right = trips(WARM_UP)?;
        let start = Instant::now();
        right += trips(self.iterations)?;
        self.elapsed = start.elapsed();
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
    use super::*;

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
