//! Percentiles of single round trips.

use std::io::Write;
use std::time::{Duration, Instant};

use fastsgx_benches::{Contestant, Group, Result};

use crate::rounds::{alternate, quantile, Sampler};

const SHOWN: [&str; 3] = ["fastsgx", "floor", "crossbeam"];

/// Every lap is kept until the end, so this limits the memory that a run takes.
const MAX_LAPS_PER_TURN: u64 = 10_000;

pub fn report(out: &mut dyn Write, group: &Group, budget: Duration) -> Result<()> {
    let wanted = |contestant: &Contestant| SHOWN.contains(&contestant.name.as_str());
    let mut samplers = alternate(group, wanted, budget, |sampler: &mut Sampler<u32>| {
        let laps = sampler.runner.laps(sampler.iterations.min(MAX_LAPS_PER_TURN))?;
        sampler.samples.extend(laps.into_iter().map(nanoseconds));
        Ok(())
    })?;
    samplers.iter_mut().for_each(|sampler| sampler.samples.sort_unstable());

    writeln!(out, "\nSingle round trips, in ns")?;
    writeln!(out, "  {:<12}{:>9}{:>9}{:>9}{:>11}", "contestant", "p50", "p99", "p99.9", "trips")?;
    for contestant in group.contestants.iter().filter(|contestant| wanted(contestant)) {
        let name = &contestant.name;
        let variants = samplers.iter().filter(|sampler| sampler.contestant.name == *name);
        let row = match variants.min_by_key(|sampler| quantile(&sampler.samples, 0.5)) {
            Some(Sampler { samples, label, .. }) => {
                let [p50, p99, p999] = [0.5, 0.99, 0.999].map(|part| quantile(samples, part));
                format!("{p50:>9}{p99:>9}{p999:>9}{:>11}  {label}", samples.len())
            }
            None => format!("skipped: {}", contestant.skipped.as_deref().unwrap_or_default()),
        };
        writeln!(out, "  {name:<12}{}", row.trim_end())?;
    }
    Ok(writeln!(out, "Each figure includes about {} ns for reading the clock.", clock_overhead())?)
}

fn nanoseconds(time: Duration) -> u32 {
    time.as_nanos().try_into().unwrap_or(u32::MAX)
}

/// The median time of an empty lap.
fn clock_overhead() -> u32 {
    let mut laps: Vec<_> = (0..10_000).map(|_| nanoseconds(Instant::now().elapsed())).collect();
    laps.sort_unstable();
    quantile(&laps, 0.5)
}
