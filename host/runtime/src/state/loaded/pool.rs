//! How many workers an enclave's actors get.

mod entry_policy;
mod fallback;

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastsgx::__private::backend::queue::ChannelId;
use fastsgx::EnclaveId;

use self::entry_policy::EntryPolicy;
use self::fallback::{Caller, FallbackMode};
use super::{LoadedEnclave, State};
use crate::instance::{Instance, WorkerKind};
use crate::state::threads::ThreadLease;
use crate::{lock, Error, Result};

/// How long work must wait untouched for a worker to be added, and how long it must keep piling up
/// though it is being served.
const STALL: Duration = Duration::from_millis(1);
const PILE_UP: Duration = Duration::from_millis(10);
/// A worker that does nothing between two reviews is retired.
const REVIEW: Duration = Duration::from_millis(250);

pub(super) struct WorkerPool {
    range: RangeInclusive<usize>,
    mode: FallbackMode,
    policy: EntryPolicy,
    caller: Caller,
    /// Whether a caller's exit has yet to be reported. It uses the spare thread slot, and `fallback_lease`.
    pub(super) in_fallback: bool,
    pub(super) fallback_lease: Option<ThreadLease>,
}

impl WorkerPool {
    pub(super) fn new(id: EnclaveId, instance: &dyn Instance) -> Self {
        let min = usize::from(id != EnclaveId::HOST).min(instance.thread_slots());
        let range = if instance.serves() { min..=instance.thread_slots() } else { 0..=0 };
        let (mode, policy, caller) =
            (FallbackMode::Automatic, EntryPolicy::default(), Caller::Outside);
        Self { range, mode, policy, caller, in_fallback: false, fallback_lease: None }
    }
}

/// What the monitor remembers of one side.
pub(crate) struct LoadHistory {
    /// The side's progress, and when it was first seen.
    progress: (u32, Instant),
    /// Since when there has been work waiting and no worker asleep.
    behind_since: Option<Instant>,
    /// Since when there has been work waiting though a worker is asleep.
    unwoken_since: Option<Instant>,
    reviewed: Instant,
}

impl LoadHistory {
    pub(crate) fn new(now: Instant) -> Self {
        Self { progress: (0, now), behind_since: None, unwoken_since: None, reviewed: now }
    }
}

impl State {
    fn active_workers(&self) -> usize {
        self.workers.values().filter(|worker| worker.active).count()
    }
}

impl LoadedEnclave {
    pub(crate) fn active_workers(&self) -> usize {
        lock(&self.state).active_workers()
    }

    pub(crate) fn set_workers(self: &Arc<Self>, range: RangeInclusive<usize>) -> Result<()> {
        let mut state = self.state()?;
        self.ending(&state).map_or(Ok(()), Err)?;
        let limit = state.instance.as_ref().map_or(0, |instance| instance.thread_slots());
        if !self.serves {
            return Err(Error::Setting(format!(
                "{} has no actors; start its workers with `new_worker`",
                self.name
            )));
        } else if range.is_empty() {
            return Err(Error::Setting(format!(
                "{range:?} holds no number of workers; put the least first"
            )));
        } else if *range.start() > limit {
            return Err(Error::NoThreadSlot { enclave: self.id, limit });
        }
        state.pool.range = *range.start()..=limit.min(*range.end());
        drop(state);
        let resized = self.resize_pool();
        self.runtime.shared().call_monitor();
        resized
    }

    /// Brings the number of workers into its range.
    pub(crate) fn resize_pool(self: &Arc<Self>) -> Result<()> {
        let deadline = self.runtime.exit_deadline();
        loop {
            let mut state = lock(&self.state);
            let (count, range, inside) =
                (state.active_workers(), state.pool.range.clone(), state.workers.len());
            if count > *range.end() {
                self.retire(&mut state, |_| true);
            } else if count >= *range.start() {
                return Ok(());
            } else {
                drop(state);
                match self.start_worker(WorkerKind::Actors) {
                    // Its slot may be about to come free, from a worker that was just retired.
                    Err(error @ Error::NoThreadSlot { .. }) => {
                        // The monitor may fill that slot before this thread looks again.
                        let moved = |state: &State| {
                            state.workers.len() < inside || state.active_workers() > count
                        };
                        if !moved(&self.wait_until(deadline, moved)) {
                            return Err(error);
                        }
                    }
                    started => drop(started?),
                }
            }
        }
    }

    fn retire(&self, state: &mut State, wanted: impl Fn(ChannelId) -> bool) {
        let mut active = state.workers.iter_mut().rev().filter(|(_, worker)| worker.active);
        if let Some((inbox, worker)) = active.find(|(&inbox, _)| wanted(inbox)) {
            worker.active = false;
            self.runtime.shared().stop_thread(inbox.thread_record());
        }
    }

    /// An enclave needs a worker to serve what was sent to it, and to run its stop hooks.
    pub(crate) fn prepare_to_end(self: &Arc<Self>) {
        let needed =
            self.id != EnclaveId::HOST || self.runtime.shared().backlog(self.id.get()).0 != 0;
        if self.serves && needed && self.active_workers() == 0 {
            let _ = self.start_worker(WorkerKind::Actors);
        }
    }

    /// Adds or retires a worker if the load calls for it. Returns whether the side is busy, and when
    /// it should be looked at again even if it is not.
    pub(crate) fn follow_load(
        self: &Arc<Self>,
        history: &mut LoadHistory,
        now: Instant,
        cpus: usize,
    ) -> (bool, Option<Instant>) {
        let shared = self.runtime.shared();
        let (waiting, progress) = shared.backlog(self.id.get());
        let moved = progress != history.progress.0;
        if moved {
            history.progress = (progress, now);
        }
        let behind = waiting != 0 && shared.idle_workers(self.id.get()) == 0;
        history.behind_since = behind.then(|| history.behind_since.unwrap_or(now));
        // Workers do not wake more of their number than there are CPUs. Those that are awake may all be in long handlers.
        let unwoken = waiting != 0 && !behind;
        history.unwoken_since = unwoken.then(|| history.unwoken_since.unwrap_or(now));
        if history.unwoken_since.is_some_and(|since| now >= since.max(history.progress.1) + STALL) {
            history.unwoken_since = None;
            shared.wake_idle_worker(self.id.get());
        }

        let mut state = lock(&self.state);
        let (count, range) = (state.active_workers(), state.pool.range.clone());
        if self.id != EnclaveId::HOST {
            shared.set_surplus_workers(self.id.get(), count.saturating_sub(cpus));
        }
        // One worker always stays, to fire timers and to take replies to tasks.
        let spare = count > (*range.start()).max(1);
        if now >= history.reviewed + REVIEW {
            history.reviewed = now;
            self.review(&mut state, spare);
        }
        let room = count < *range.end() && (state.closing.is_none() || state.is_draining);

        // If nothing is being taken, the workers are in long handlers, and one more helps however
        // many CPUs there are. If work is taken but piles up, one more helps only with a free CPU.
        let short = |since: Instant| {
            count == 0
                || now >= since.max(history.progress.1) + STALL
                || (count < cpus && now >= since + PILE_UP)
        };
        let is_taken = state.has_caller_as_worker() && count + 1 == *range.end();
        if room && !is_taken && history.behind_since.is_some_and(short) {
            history.behind_since = None;
            // With no slot free, the work goes on waiting, and is looked at again.
            // The lock is still held, or `set_workers` could take the room first.
            let _ = self.start_worker_locked(state, WorkerKind::Actors);
        }
        (moved || unwoken || (behind && room), spare.then(|| history.reviewed + REVIEW))
    }

    fn review(&self, state: &mut State, may_retire: bool) {
        let shared = self.runtime.shared();
        let mut idle = None;
        for (&inbox, worker) in state.workers.iter_mut().filter(|(_, worker)| worker.active) {
            let done = Some(shared.message_counts(inbox.thread_record()).received);
            if std::mem::replace(&mut worker.reviewed_at, done) == done
                && shared.is_asleep(inbox.thread_record())
            {
                idle = Some(inbox);
            }
        }
        self.retire(state, |inbox| may_retire && Some(inbox) == idle);
    }
}
