//! What must stay flat, and the check that it does.

use fastsgx_host::Runtime;
use suite::{os, Counting};

use crate::Result;

/// Shows a leak long before resident memory does. Embedded enclaves allocate here too.
#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Each gauge's name, and how far it may rise as caches and pools of threads fill.
const GAUGES: [(&str, usize); 5] = [
    ("resident KiB", 8 << 10),
    ("allocated KiB", 128),
    ("region KiB", 1 << 10),
    ("threads", 8),
    ("descriptors", 4),
];

/// The process's threads and descriptors.
pub fn holdings() -> (usize, usize) {
    (os::threads(), std::fs::read_dir("/proc/self/fd").expect("Linux has it").count())
}

/// The readings of each gauge so far.
#[derive(Default)]
pub struct Gauges([Vec<usize>; GAUGES.len()]);

impl Gauges {
    /// Reads every gauge, while no chore is under way.
    pub fn read(&mut self, runtime: &Runtime) {
        // SAFETY: this takes no pointer. It makes `malloc` give back the free pages that it keeps.
        #[allow(unsafe_code)]
        unsafe {
            libc::malloc_trim(0)
        };
        let bytes = [os::resident_bytes(), ALLOCATOR.bytes(), runtime.stats().region_bytes];
        let now = bytes.into_iter().map(|bytes| bytes >> 10).chain(<[_; 2]>::from(holdings()));
        self.0.iter_mut().zip(now).for_each(|(readings, now)| readings.push(now));
    }

    /// Prints the levels, and fails if one has grown.
    pub fn report(&self) -> Result {
        println!("\n{:<14}{:>10}{:>10}{:>10}", "", "early", "late", "limit");
        let mut grown = Vec::new();
        for ((name, slack), readings) in GAUGES.into_iter().zip(&self.0) {
            let (early, late) = levels(readings);
            println!("{name:<14}{early:>10}{late:>10}{:>10}", early + slack);
            if late > early + slack {
                grown.push(format!("{name} grew: {readings:?}"));
            }
        }
        grown.is_empty().then_some(()).ok_or_else(|| grown.join("; ").into())
    }
}

/// The median of the second quarter, since the first warms up, and the least of the last. Work that
/// is still winding down raises some readings, but only a leak raises them all.
fn levels(readings: &[usize]) -> (usize, usize) {
    let quarter = readings.len() / 4;
    let mut early = readings[quarter..2 * quarter].to_vec();
    early.sort_unstable();
    (early[quarter / 2], *readings[3 * quarter..].iter().min().expect("there are readings"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict if only gauge `which` moves, as `reading` says for each lap and its slack.
    fn verdict(which: usize, reading: impl Fn(usize, usize) -> usize) -> Result {
        let mut gauges = Gauges(GAUGES.map(|_| vec![0; 20]));
        gauges.0[which] = (0..20).map(|lap| reading(lap, GAUGES[which].1)).collect();
        gauges.report()
    }

    #[test]
    fn steady_growth_of_any_gauge_is_caught_even_under_noise() {
        for (which, (name, _)) in GAUGES.into_iter().enumerate() {
            let error = verdict(which, |lap, slack| slack * (lap + lap % 3) / 4).unwrap_err();
            assert!(error.to_string().starts_with(name));
        }
    }

    #[test]
    fn warming_up_and_spikes_are_not_growth() {
        verdict(0, |lap, slack| lap.min(6) * slack).unwrap();
        verdict(0, |lap, slack| usize::from(lap > 15) * 100 * slack).unwrap();
    }
}
