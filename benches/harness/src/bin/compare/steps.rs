//! The stepped load, with the default range of workers and with fixed numbers.

use std::io::Write;
use std::time::Duration;

use fastsgx_benches::load::{self, Sample, CLIENTS};
use fastsgx_benches::Result;

const FIXED: [Option<usize>; 4] = [None, Some(1), Some(2), Some(4)];

/// One pass through the steps.
pub struct Pass {
    /// Which workers it had.
    pub name: String,
    pub steps: Vec<Vec<Sample>>,
}

/// Shares `budget` among the passes. Returns them, the default first, and the length of a step.
pub fn measure(budget: Duration) -> Result<(Vec<Pass>, Duration)> {
    let step = budget / (FIXED.len() * CLIENTS.len()) as u32;
    let pass = |fixed: Option<usize>| {
        let name = fixed.map_or("default".into(), |count| format!("fixed at {count}"));
        Ok(Pass { name, steps: load::run(fixed.map(|count| count..=count), step)? })
    };
    Ok((FIXED.into_iter().map(pass).collect::<Result<_>>()?, step))
}

pub fn write_table(out: &mut dyn Write, passes: &[Pass], step: Duration) -> Result<()> {
    writeln!(out, "\nload: clients that each call an actor without pause, in steps of {step:?}")?;
    writeln!(out, "  step  clients  workers       calls a second  CPUs busy  workers at end")?;
    for (index, clients) in CLIENTS.into_iter().enumerate() {
        let mut lead = format!("{:>4}{clients:>9}", index + 1);
        for Pass { name, steps } in passes {
            let Some(all) = steps[index].iter().copied().reduce(Sample::then) else { continue };
            let (throughput, cpus, workers) = (all.throughput(), all.cpus(), all.workers);
            writeln!(out, "  {lead:<15}{name:<12}{throughput:>16.0}{cpus:>11.2}{workers:>16}")?;
            lead.clear();
        }
    }
    Ok(writeln!(out, "CPU use is the whole process's, clients included.")?)
}
