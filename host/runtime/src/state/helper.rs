//! A host thread that works for an enclave, such as its I/O loop, and has writes to finish after it ends.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use crate::lock;

/// How far a helper has got with what its enclave has left.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HelperProgress {
    /// Rises whenever it gets something done.
    pub steps: u64,
    /// Sockets and files whose writes would be lost if it stopped now.
    pub pending_writes: u64,
    /// Those whose writes it has given up.
    pub lost_writes: u64,
    /// Whether all that it waits for has a time limit of its own, so that it cannot stall.
    pub limits_itself: bool,
    /// Set by the runtime, once the enclave's unload has begun.
    pub is_awaited: bool,
    /// Whether it has ended.
    pub is_finished: bool,
}

/// Where a helper reports, and an unload waits for it.
#[derive(Debug)]
pub struct Helper {
    progress: Mutex<HelperProgress>,
    changed: Condvar,
}

impl Helper {
    pub(super) fn new() -> Self {
        // Until it reports, it may have requests that it has not even taken.
        let progress = HelperProgress { pending_writes: 1, ..HelperProgress::default() };
        Self { progress: Mutex::new(progress), changed: Condvar::new() }
    }

    /// Changes what it has reported.
    pub fn report(&self, change: impl FnOnce(&mut HelperProgress)) {
        change(&mut lock(&self.progress));
        self.changed.notify_all();
    }

    /// Whether it has ended, and has lost nothing.
    pub(super) fn has_succeeded(&self) -> bool {
        let progress = lock(&self.progress);
        progress.is_finished && progress.lost_writes == 0
    }

    /// Waits for it to end: until `deadline`, or with none until it takes no step for `stall`. Returns how
    /// many sockets and files have writes that are lost or unfinished.
    pub(super) fn wait(&self, deadline: Option<Instant>, stall: Duration) -> u64 {
        let mut progress = lock(&self.progress);
        while !progress.is_finished {
            let seen = *progress;
            let limit = deadline.map_or(stall, |it| it.saturating_duration_since(Instant::now()));
            let waited = self.changed.wait_timeout_while(progress, limit, |now| *now == seen);
            progress = waited.unwrap_or_else(PoisonError::into_inner).0;
            let gives_up = match deadline {
                Some(deadline) => Instant::now() >= deadline,
                None => *progress == seen && !seen.limits_itself,
            };
            if gives_up {
                break;
            }
        }
        progress.lost_writes + if progress.is_finished { 0 } else { progress.pending_writes }
    }
}
