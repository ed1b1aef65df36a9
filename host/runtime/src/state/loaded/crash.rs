//! Ending an enclave whose workers cannot be counted on to come out: after a crash, at the process's
//! exit, and in the child of a fork.

use std::sync::MutexGuard;
use std::time::{Duration, Instant};

use fastsgx::Cause;

use super::{LoadedEnclave, State};
use crate::instance::Instance;
use crate::{lock, report, Error};

/// How long workers get to come out by themselves. Taking one out by force leaks its enclave.
const GRACE_PERIOD: Duration = Duration::from_millis(200);
/// How often an eviction is tried, and for how long.
const RETRY: Duration = Duration::from_millis(1);
const EVICTION_TIMEOUT: Duration = Duration::from_secs(5);
/// After a stack overflow on hardware, the other workers are told only that the enclave has crashed.
/// They wait this long for the one that knows why.
const BETTER_CAUSE: Duration = Duration::from_millis(20);

impl State {
    pub(super) fn is_empty(&self) -> bool {
        self.workers.is_empty() && !self.pool.in_fallback
    }
}

impl LoadedEnclave {
    /// Fails the enclave, and says why even to a program that never asks.
    pub(super) fn note_crash(&self, cause: Cause) -> MutexGuard<'_, State> {
        let wait = if cause == Cause::Crashed { BETTER_CAUSE } else { Duration::ZERO };
        let mut state = self.wait_until(Some(Instant::now() + wait), |state| state.crash.is_some());
        if state.crash.is_none() {
            state.crash = Some(cause);
            // First, since a caller that hears of it may well end the process.
            report(&Error::crashed(self.id, &self.name, cause));
        } else if state.crash == Some(Cause::Crashed) {
            state.crash = Some(cause);
        }
        self.fail_locked(&mut state, cause);
        self.changed.notify_all();
        state
    }

    /// The worker that crashed still holds its locks, and the others may spin on one for ever.
    pub(super) fn evict_after_crash(&self) {
        if lock(&self.state).instance.as_ref().is_some_and(|instance| instance.may_be_leaked()) {
            self.evict_until(GRACE_PERIOD, State::is_empty);
        }
    }

    /// A panic in a real enclave leaves locks held too. It is common enough that a leak would matter,
    /// so the other workers get until an unload's deadline.
    pub(super) fn evict_after_panic(&self, state: MutexGuard<'_, State>) {
        let holds_locks = |instance: &dyn Instance| instance.may_be_leaked() && !instance.unwinds();
        if state.panic.is_some() && state.instance.as_deref().is_some_and(holds_locks) {
            drop(state);
            self.evict_until(Duration::ZERO, |state| state.gone);
        }
    }

    /// Fails everyone who waits for the enclave, and tells its workers to stop.
    pub(crate) fn cut_off(&self) {
        self.fail_locked(&mut lock(&self.state), Cause::Unloaded);
    }

    /// After [`cut_off`](Self::cut_off): returns once no thread is inside.
    pub(crate) fn evict_for_exit(&self) {
        self.tear_down_if_empty(lock(&self.state));
        self.evict_until(GRACE_PERIOD, |state| state.gone);
    }

    pub(super) fn evict_until(&self, grace: Duration, done: impl Fn(&State) -> bool) {
        let (start, mut wait) = (Instant::now(), grace);
        while start.elapsed() < EVICTION_TIMEOUT {
            let state = self.wait_until(Some(Instant::now() + wait), &done);
            if done(&state) {
                return;
            }
            state.instance.iter().for_each(|instance| instance.evict());
            wait = RETRY;
        }
    }

    /// In the child of a fork. It takes no lock, and changes only the child's copy of the region.
    pub(crate) fn lose_to_fork(&self) {
        let shared = self.runtime.shared();
        if shared.is_open(self.channel()) {
            fastsgx::__private::host::refuse_sends(shared, self.id, Cause::Lost);
            shared.end(self.channel());
            self.actor_channels().for_each(|channel| shared.end(channel));
        }
    }
}
