//! What must stay flat, and the check that it does.

use std::sync::atomic::Ordering::Relaxed;

use test_helpers::{os, Counting};

use crate::world::World;
use crate::Result;

/// Shows a leak long before resident memory does. Embedded enclaves allocate here too.
#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Each gauge's name, and how far it may rise as caches and pools of threads fill.
const GAUGES: [(&str, usize); 6] = [
    ("KiB resident elsewhere", 4 << 10),
    // Loads take the region's 255 places in turn, and the pages of each place's tables stay.
    ("KiB resident in the region", 255 * 128),
    ("KiB in use in the region", 1 << 10),
    ("KiB allocated", 64),
    ("threads", 8),
    ("descriptors", 4),
];

/// Keeps `malloc` to one arena, since it holds on to free pages in the others, and their number grows
/// with the machine. Call it before any other thread starts.
pub fn use_one_arena() {
    // SAFETY: this takes no pointer.
    unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

/// The process's threads and descriptors.
pub fn holdings() -> (usize, usize) {
    (os::threads(), std::fs::read_dir("/proc/self/fd").expect("Linux has it").count())
}

/// The resident bytes outside the region and in it. It is the only mapping of 4 GiB or more.
fn resident() -> [usize; 2] {
    let maps = std::fs::read_to_string("/proc/self/smaps").expect("Linux has it");
    let field = |name| {
        let lines = maps.lines().filter_map(move |line| line.strip_prefix(name));
        lines.map(|kib| kib.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10)
    };
    let mut sums = [0; 2];
    field("Size:")
        .zip(field("Rss:"))
        .for_each(|(size, rss)| sums[usize::from(size >= 4 << 30)] += rss);
    sums
}

/// The bytes in which the runtime remembers the last 65,536 host actors that panicked. That takes longer
/// than most soaks to fill, and would look like a leak meanwhile. The limit is the manual's and not the runtime's own, so
/// that a record which outgrows it shows as a leak.
fn remembered_panics(world: &World) -> usize {
    world.host_panics.load(Relaxed).min(65_536).next_power_of_two() * size_of::<u64>()
}

/// The readings of each gauge so far.
#[derive(Default)]
pub struct Gauges([Vec<usize>; GAUGES.len()]);

impl Gauges {
    /// Reads every gauge, while no scenario is under way.
    pub fn read(&mut self, world: &World) {
        // SAFETY: this takes no pointer. It makes `malloc` give back the free pages that it keeps.
        unsafe { libc::malloc_trim(0) };
        let [elsewhere, region] = resident();
        let allocated = ALLOCATOR.bytes() - remembered_panics(world);
        let bytes = [elsewhere, region, world.runtime.stats().region_bytes, allocated];
        let now = bytes.into_iter().map(|bytes| bytes >> 10).chain(<[_; 2]>::from(holdings()));
        self.0.iter_mut().zip(now).for_each(|(readings, now)| readings.push(now));
    }

    /// Prints the levels, and fails if one has grown.
    pub fn report(&self) -> Result {
        println!("\n{:<26}{:>10}{:>10}{:>10}", "", "early", "late", "limit");
        let mut grown = Vec::new();
        for ((name, slack), readings) in GAUGES.into_iter().zip(&self.0) {
            let (early, late) = levels(readings);
            println!("{name:<26}{early:>10}{late:>10}{:>10}", early + slack);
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
