//! Seeded batches, and the check that every switch ends with the same table.

use std::time::{Duration, Instant};

use fastrand::Rng;
use flows_enclave::{Action, Pattern, Table};

use crate::{Batch, Result, Switch};

/// The thesis's sizes of batch.
pub const BATCH_SIZES: [usize; 5] = [1, 2, 4, 8, 16];

/// About how many flows the table holds between batches.
const FLOWS: usize = 1000;

/// What a batch does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    Add,
    Modify,
    Delete,
    Evict,
}

impl Operation {
    /// All four.
    pub const ALL: [Self; 4] = [Self::Add, Self::Modify, Self::Delete, Self::Evict];
}

/// A header is the destination address, the source address, the two ports, the protocol and the port
/// that it came in on. A mask has a prefix of the first, and some of the rest.
fn mask(random: &mut Rng) -> u128 {
    const FIELDS: [u128; 3] = [0, 0xffff_ff00 << 64, 0xffff << 32 | 0xff << 24];
    u128::MAX << (128 - [24, 28, 32][random.usize(..3)]) | FIELDS[random.usize(..3)]
}

/// Makes batches, and keeps the table that they should lead to.
pub struct Workload {
    random: Rng,
    model: Table,
    /// Patterns of flows that were added. Some have gone since.
    added: Vec<Pattern>,
}

impl Workload {
    /// A workload, and the batch that fills a table for it.
    pub fn new(seed: u64) -> Result<(Self, Batch)> {
        let mut workload =
            Self { random: Rng::with_seed(seed), model: Table::default(), added: Vec::new() };
        workload.next(Operation::Add, FLOWS).map(|fill| (workload, fill))
    }

    fn action(&mut self) -> Action {
        Some(self.random.u16(..48)).filter(|&port| port != 0).map_or(Action::Drop, Action::Output)
    }

    /// A pattern that has a flow within it, and is at times a whole network's.
    fn target(&mut self) -> Pattern {
        while !self.added.is_empty() {
            let index = self.random.usize(..self.added.len());
            let Pattern { bits, mask } = self.added[index];
            if !self.model.within(Pattern { bits, mask }).is_empty() {
                return Pattern {
                    bits,
                    mask: if self.random.bool() { mask } else { u128::MAX << 104 },
                };
            }
            self.added.swap_remove(index);
        }
        Pattern { bits: 0, mask: 0 }
    }

    /// A batch of `size` operations.
    pub fn next(&mut self, operation: Operation, size: usize) -> Result<Batch> {
        let batch = match operation {
            Operation::Add => {
                // 4,096 networks, so that some flows overlap.
                let patterns = Vec::from_iter((0..size).map(|_| {
                    let bits = 10 << 120 | self.random.u128(..) >> 12;
                    Pattern { bits, mask: mask(&mut self.random) }
                }));
                self.added.extend(&patterns);
                let priorities = (0..size).map(|_| self.random.u16(..8)).collect();
                Batch::Add(patterns, priorities, (0..size).map(|_| self.action()).collect())
            }
            Operation::Modify => {
                Batch::Modify((0..size).map(|_| self.target()).collect(), self.action())
            }
            Operation::Delete => Batch::Delete((0..size).map(|_| self.target()).collect()),
            Operation::Evict => Batch::Evict(self.model.count().saturating_sub(size)),
        };
        self.model.apply(&batch).map(|()| batch)
    }

    /// A batch that brings the table back to its usual size.
    pub fn restore(&mut self) -> Result<Batch> {
        let count = self.model.count();
        self.next(
            if count < FLOWS { Operation::Add } else { Operation::Evict },
            count.abs_diff(FLOWS),
        )
    }

    /// Fails unless `switch` has the table that the batches so far lead to.
    pub fn check(&self, switch: &dyn Switch) -> Result<()> {
        let same = switch.dump()? == self.model.flows();
        Ok(same.then_some(()).ok_or("a switch ended with another table")?)
    }

    /// Gives `rounds` batches to `switch`, restoring its size off the clock, and returns their time.
    pub fn time(
        &mut self,
        switch: &mut dyn Switch,
        operation: Operation,
        size: usize,
        rounds: usize,
    ) -> Result<Duration> {
        let mut elapsed = Duration::ZERO;
        for first in (0..rounds).step_by(8) {
            let batches = (first..rounds.min(first + 8)).map(|_| self.next(operation, size));
            let (batches, restore) = (batches.collect::<Result<Vec<_>>>()?, self.restore()?);
            // It does nothing, but wakes a worker that fell asleep while the batches were made.
            switch.apply(&Batch::Evict(usize::MAX))?;
            let start = Instant::now();
            batches.iter().try_for_each(|batch| switch.apply(batch))?;
            elapsed += start.elapsed();
            switch.apply(&restore)?;
        }
        self.check(switch).map(|()| elapsed)
    }
}

/// Gives the same batches to each of some empty switches, checks that all end with the same table, and
/// returns the mean time of a batch for each.
pub fn compare<const N: usize>(
    switches: [&mut dyn Switch; N],
    operation: Operation,
    size: usize,
    rounds: usize,
) -> Result<[Duration; N]> {
    let mut times = [Duration::ZERO; N];
    for (switch, time) in switches.into_iter().zip(&mut times) {
        let (mut workload, fill) = Workload::new(size as u64)?;
        switch.apply(&fill)?;
        *time = workload.time(switch, operation, size, rounds)? / rounds.max(1) as u32;
    }
    Ok(times)
}
