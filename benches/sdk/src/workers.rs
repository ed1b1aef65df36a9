//! What Intel's trusted workers report through their callbacks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::library::sys;
use crate::{Counters, Result};

/// The latest news of one worker.
#[derive(Clone, Copy, Default)]
pub(crate) struct Report {
    pub(crate) counters: Counters,
    /// How many times it has gone to sleep.
    pub(crate) sleeps: u64,
}

/// A callback does not name its enclave, so a worker is known by the address of its counters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Worker(usize);

struct Workers {
    reports: BTreeMap<Worker, Report>,
    /// The worker that has just started, until its creator takes it.
    started: Option<Worker>,
}

static WORKERS: Mutex<Workers> = Mutex::new(Workers { reports: BTreeMap::new(), started: None });
static CHANGED: Condvar = Condvar::new();

fn workers() -> MutexGuard<'static, Workers> {
    WORKERS.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wait(time: Duration, until: impl Fn(&Workers) -> bool) -> Option<MutexGuard<'static, Workers>> {
    let (workers, _) =
        CHANGED.wait_timeout_while(workers(), time, |workers| !until(workers)).ok()?;
    until(&workers).then_some(workers)
}

unsafe extern "C" fn on_event(
    kind: sys::sgx_uswitchless_worker_type_t,
    event: sys::sgx_uswitchless_worker_event_t,
    stats: *const sys::sgx_uswitchless_worker_stats_t,
) {
    if kind != sys::SGX_USWITCHLESS_WORKER_TYPE_TRUSTED {
        return;
    }
    let (worker, mut workers) = (Worker(stats as usize), workers());
    // SAFETY: the SDK passes its live counters: aligned words that it changes only atomically.
    let [processed, missed] = [0, 1].map(|at| unsafe {
        AtomicU64::from_ptr(stats.cast::<u64>().add(at).cast_mut()).load(Relaxed)
    });
    let report = workers.reports.entry(worker).or_default();
    report.counters = Counters { processed, missed };
    match event {
        sys::SGX_USWITCHLESS_WORKER_EVENT_START => workers.started = Some(worker),
        sys::SGX_USWITCHLESS_WORKER_EVENT_IDLE => report.sleeps += 1,
        sys::SGX_USWITCHLESS_WORKER_EVENT_EXIT => drop(workers.reports.remove(&worker)),
        _ => {}
    }
    CHANGED.notify_all();
}

impl Worker {
    /// Calls `create` with Intel's default configuration, and returns the worker that it starts.
    pub(crate) fn start(
        create: impl FnOnce(&sys::sgx_uswitchless_config_t) -> Result<()>,
    ) -> Result<Self> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        // A zero asks for the default.
        create(&sys::sgx_uswitchless_config_t {
            num_uworkers: 1,
            num_tworkers: 1,
            callback_func: [Some(on_event); 4],
            ..Default::default()
        })?;
        let workers = wait(Duration::from_secs(10), |workers| workers.started.is_some());
        let worker = workers.and_then(|mut workers| workers.started.take());
        Ok(worker.ok_or("the switchless worker did not start")?)
    }

    pub(crate) fn report(self) -> Report {
        workers().reports.get(&self).copied().unwrap_or_default()
    }

    /// Waits for the worker to go to sleep once more than it had `before`.
    pub(crate) fn sleeps_within(self, time: Duration, before: Report) -> bool {
        let slept = |report: &Report| report.sleeps > before.sleeps;
        wait(time, |workers| workers.reports.get(&self).is_some_and(slept)).is_some()
    }
}
