//! Where threads run. Every contestant of a group is placed in the same way.

use std::fs;

use rustix::thread::{sched_getaffinity, sched_setaffinity, CpuSet};

use crate::Result;

/// The CPUs of the side that calls or sends, and of the side that answers or receives.
#[derive(Clone, Copy)]
pub(crate) struct Cpus {
    caller: CpuSet,
    peer: CpuSet,
}

impl Cpus {
    /// Each side has a CPU to itself.
    pub(crate) fn apart() -> Result<Self> {
        let [caller, peer] = two_allowed()?;
        Ok(Self { caller: set_of(&[caller]), peer: set_of(&[peer]) })
    }

    /// As [`apart`](Self::apart), with a second CPU for two peers if a third is allowed.
    pub(crate) fn apart_with_two_peers() -> Result<Self> {
        let (mut cpus, taken) = (Self::apart()?, two_allowed()?);
        let mut spare = allowed()?;
        spare.retain(|cpu| !taken.contains(cpu));
        let own_core = spare.iter().find(|&&cpu| !taken.map(core).contains(&core(cpu)));
        if let Some(&third) = own_core.or(spare.first()) {
            cpus.peer.set(third);
        }
        Ok(cpus)
    }

    /// How many CPUs the peers have.
    pub(crate) fn for_peers(&self) -> u32 {
        self.peer.count()
    }

    /// All threads share two CPUs, however many the machine has.
    pub(crate) fn crowded() -> Result<Self> {
        let both = set_of(&two_allowed()?);
        Ok(Self { caller: both, peer: both })
    }

    /// All threads share one CPU.
    pub(crate) fn together() -> Result<Self> {
        let one = set_of(&allowed()?[..1]);
        Ok(Self { caller: one, peer: one })
    }

    /// Runs `start_peers` on the peer's CPUs, which the threads that it starts inherit, and then
    /// keeps this thread on the caller's until the guard is dropped.
    pub(crate) fn place<T>(&self, start_peers: impl FnOnce() -> T) -> Result<(T, Pinned)> {
        let pinned = Pinned { before: sched_getaffinity(None)? };
        // Try both first: a failure after the peers have started would leave them waiting.
        sched_setaffinity(None, &self.caller)?;
        sched_setaffinity(None, &self.peer)?;
        let peers = start_peers();
        sched_setaffinity(None, &self.caller)?;
        Ok((peers, pinned))
    }
}

/// Gives the thread its CPUs back when dropped.
pub(crate) struct Pinned {
    before: CpuSet,
}

impl Drop for Pinned {
    fn drop(&mut self) {
        sched_setaffinity(None, &self.before).ok();
    }
}

fn set_of(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    set
}

/// Never empty, since this thread is running.
fn allowed() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect())
}

/// The same for two threads of one core.
fn core(cpu: usize) -> Option<String> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    fs::read_to_string(path).ok()
}

/// Prefers two cores to two threads of one core, which share their caches.
fn two_allowed() -> Result<[usize; 2]> {
    let allowed = allowed()?;
    let (first, others) = (allowed[0], &allowed[1..]);
    let second = others.iter().find(|&&cpu| core(cpu) != core(first)).or(others.first());
    Ok([first, *second.ok_or("needs two CPUs, and only one is allowed")?])
}
