//! How long an operation may wait.

use core::time::Duration;

use crate::fault::Fault;
use crate::os::Os;

/// How long an operation may wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Not at all.
    Never,
    /// This long, counted from when it has finished spinning.
    For(Duration),
    /// Until it succeeds or cannot.
    Forever,
}

/// A [`Wait`] under way. It reads the clock only when the thread is about to sleep.
pub struct Deadline {
    pub(crate) wait: Wait,
    deadline: Option<Duration>,
}

impl Deadline {
    /// Starts `wait`.
    #[inline(always)]
    pub fn new(wait: Wait) -> Self {
        Self { wait, deadline: None }
    }

    /// Whether this is [`Wait::Never`].
    pub fn never_waits(&self) -> bool {
        self.wait == Wait::Never
    }

    /// The longest that the thread may now sleep.
    pub fn remaining(&mut self, os: &dyn Os) -> Result<Option<Duration>, Fault> {
        let Wait::For(limit) = self.wait else { return Ok(None) };
        let now = os.now();
        let left = self.deadline.get_or_insert(now.saturating_add(limit)).saturating_sub(now);
        match left.is_zero() {
            true => Err(Fault::TimedOut),
            false => Ok(Some(left.min(limit))),
        }
    }
}
