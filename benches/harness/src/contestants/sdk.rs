//! Intel's own mechanisms: ecalls, and switchless calls in their default configuration.

use std::rc::Rc;
use std::time::Duration;

use bench_sdk::{Counters, Enclave, Mechanism, Mode, Role};
use fastsgx_host::Backend;

use super::ping::Ping;
use crate::cpus::Cpus;
use crate::stopwatch::{Stopwatch, TransitionCounter};
use crate::{Result, Runner};

/// A call falls back to an ecall whenever another program has the worker's CPU, so a run in which
/// too many did is repeated.
const ATTEMPTS: usize = 5;

/// Passes `cpus` on, or gives the reason why these contestants cannot run.
pub(crate) fn on(cpus: Result<Cpus>) -> Result<Cpus> {
    bench_sdk::available().and(mode()).and(cpus)
}

pub(super) fn mode() -> Result<Mode> {
    match Backend::from_env()? {
        Backend::Simulation => Ok(Mode::Simulation),
        Backend::Hardware => Ok(Mode::Hardware),
        _ => Err("needs a real enclave; set SGX_MODE to SIM or HW".into()),
    }
}

/// An enclave whose workers, if it has any, are on the peer's CPUs.
pub(super) fn load(
    cpus: Cpus,
    mechanism: Mechanism,
    role: Option<Role>,
) -> Result<Box<dyn Enclave>> {
    cpus.place(|| bench_sdk::load(mode()?, mechanism, role))?.0
}

/// Runs `work` on the caller's CPUs, and leaves every worker asleep. Fails unless the calls to each
/// switchless enclave really went switchless.
pub(super) fn counted(
    cpus: Cpus,
    enclaves: &[Box<dyn Enclave>],
    watch: &mut Stopwatch,
    mut work: impl FnMut(&mut Stopwatch) -> Result<()>,
) -> Result<()> {
    let _pinned = cpus.place(|| ())?;
    let mut verdict = Ok(());
    for _ in 0..ATTEMPTS {
        let before = enclaves.iter().map(|enclave| enclave.wake()).collect::<Result<Vec<_>>>()?;
        work(watch)?;
        let after = enclaves.iter().map(|enclave| enclave.rest()).collect::<Result<Vec<_>>>()?;
        let mut workers = before.into_iter().flatten().zip(after.into_iter().flatten());
        verdict = workers.try_for_each(|(before, after)| judge(before, after, watch.iterations));
        if verdict.is_ok() {
            break;
        }
    }
    verdict
}

/// The worker must have taken 9 in 10 of the calls, of which each operation makes at least one.
fn judge(before: Counters, after: Counters, operations: u64) -> Result<()> {
    let (processed, missed) = (after.processed - before.processed, after.missed - before.missed);
    if processed * 10 >= operations.max(processed + missed) * 9 {
        return Ok(());
    }
    Err(format!(
        "in {operations} operations, {processed} calls went switchless and {missed} fell back to \
         ecalls; measure with nothing else running"
    )
    .into())
}

fn runner(
    cpus: Cpus,
    mechanism: Mechanism,
    mut work: impl FnMut(&dyn Enclave, &mut Stopwatch) -> Result<()> + 'static,
) -> Result<Runner> {
    let enclaves = Rc::new([load(cpus, mechanism, None)?]);
    let theirs = Rc::clone(&enclaves);
    let counter = TransitionCounter::new(move || theirs[0].transitions());
    Ok(Runner::counted(counter, move |watch| {
        counted(cpus, &*enclaves, watch, |watch| work(&*enclaves[0], watch))
    }))
}

pub(crate) fn round_trip(cpus: Cpus, mechanism: Mechanism) -> Result<Runner> {
    runner(cpus, mechanism, |enclave, watch| {
        watch.each(|number| Ok(enclave.ping(number)? == number + 1))
    })
}

pub(crate) fn rare_call(cpus: Cpus, mechanism: Mechanism, gap: Duration) -> Result<Runner> {
    runner(cpus, mechanism, move |enclave, watch| {
        watch.spaced(gap, |number| Ok(enclave.ping(number)? == number + 1))
    })
}

/// The SDK's bridge copies the bytes into the enclave.
pub(crate) fn copy(cpus: Cpus, mechanism: Mechanism, len: usize) -> Result<Runner> {
    let mut ping = Ping::new(len);
    runner(cpus, mechanism, move |enclave, watch| {
        watch.each(|number| {
            let (bytes, expected) = ping.stamped(number);
            Ok(enclave.digest(bytes)? == expected)
        })
    })
}

/// The enclave gets a `[user_check]` pointer to one buffer, checks its range, and reads none of it.
pub(crate) fn reference(cpus: Cpus, mechanism: Mechanism, len: usize) -> Result<Runner> {
    let bytes = Ping::new(len).stamped(0).0.to_vec();
    runner(cpus, mechanism, move |enclave, watch| {
        watch.each(|number| Ok(enclave.lend(number, &bytes)? == number + 1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_that_fell_back_or_were_never_counted_fail_the_run() {
        let before = Counters { processed: 5_000, missed: 50 };
        let passes = |processed: u64, missed: u64| {
            let after = Counters { processed: 5_000 + processed, missed: 50 + missed };
            judge(before, after, 1_000).is_ok()
        };
        assert!(passes(1_000, 0) && passes(900, 100));
        assert!(!passes(899, 101) && !passes(2_000, 300) && !passes(0, 0));
    }
}
