//! What an unload or a shutdown could not finish.

use std::fmt;

use fastsgx::Address;

use crate::{Error, Result};

/// The most failures that are kept with their texts.
const MAX_FAILURES: usize = 16;

/// The counts in [`Error::Abandoned`].
///
/// ```
/// use fastsgx_host::{Error, Runtime};
///
/// match Runtime::from_env()?.shutdown() {
///     Err(Error::Abandoned(lost)) => eprintln!("{} calls never ran", lost.calls),
///     other => other?,
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Abandoned {
    /// Calls that were accepted, and were still waiting to start.
    pub calls: u64,
    /// Calls sent with `tell` that failed, and whose handles never reported that.
    pub failed_tells: u64,
    /// Handlers, hooks, tasks and I/O requests that had started, and were cut off.
    pub interrupted: u64,
    /// Actors whose `on_stop` did not run to its end.
    pub actors: u64,
    /// Messages to an enclave's workers that none received.
    pub messages: u64,
    /// Sockets and files with writes that the host did not finish.
    pub writes: u64,
    /// Panics, crashes and other failures, in enclaves and in the host's actors and tasks.
    pub panics: u64,
    /// Why enclaves failed, as [`Enclave::status`](crate::Enclave::status) gives it. At most 16 are kept.
    pub failures: Vec<Error>,
    /// Workers that were still inside their enclaves.
    pub stuck: Vec<Address>,
}

impl Abandoned {
    /// Saturates, because counts come from the region and may be anything.
    pub(crate) fn add(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.failed_tells = self.failed_tells.saturating_add(other.failed_tells);
        self.interrupted = self.interrupted.saturating_add(other.interrupted);
        self.actors = self.actors.saturating_add(other.actors);
        self.messages = self.messages.saturating_add(other.messages);
        self.writes = self.writes.saturating_add(other.writes);
        self.panics = self.panics.saturating_add(other.panics);
        self.failures.extend(other.failures);
        self.failures.truncate(MAX_FAILURES);
        self.stuck.extend(other.stuck);
    }

    fn counts(&self) -> [(&'static str, u64); 7] {
        [
            ("calls that never ran", self.calls),
            ("tells that failed", self.failed_tells),
            ("handlers, hooks, tasks or I/O requests cut off", self.interrupted),
            ("actors that did not finish `on_stop`", self.actors),
            ("messages that no worker received", self.messages),
            ("sockets or files with unfinished writes", self.writes),
            ("panics or crashes", self.panics),
        ]
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.stuck.is_empty() && self.counts().iter().all(|&(_, count)| count == 0)
    }

    pub(crate) fn into_result(mut self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        // A worker that is stuck in a handler accounts for that handler's actor.
        let rest = Self { failures: Vec::new(), stuck: Vec::new(), actors: 0, ..self };
        match rest.is_empty() && self.actors <= self.stuck.len() as u64 {
            true => Err(Error::Stuck(std::mem::take(&mut self.stuck))),
            false => Err(Error::Abandoned(Box::new(self))),
        }
    }
}

impl fmt::Display for Abandoned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts().into_iter().filter(|&(_, count)| count != 0);
        let counts = Vec::from_iter(counts.map(|(what, count)| format!("{what}: {count}")));
        write!(f, "work was lost ({})", counts.join("; "))?;
        for failure in &self.failures {
            write!(f, "; {failure}")?;
        }
        if !self.stuck.is_empty() {
            write!(f, "; {}", Error::Stuck(self.stuck.clone()))?;
        } else if self.panics == 0 && (self.calls | self.interrupted | self.actors) != 0 {
            f.write_str("; if it only needed more time, set a longer `shutdown_timeout`")?;
        }
        Ok(())
    }
}
