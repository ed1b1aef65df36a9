//! How long to spin, and how long to wait. Spinning is counted in polls, because reading a clock
//! from an enclave is a transition.

use core::hint::spin_loop;
use core::time::Duration;

use crate::layout::scaled;
use crate::{Fault, Os};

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
pub(crate) struct Timer {
    pub(crate) wait: Wait,
    deadline: Option<Duration>,
}

impl Timer {
    #[inline(always)]
    pub(crate) fn new(wait: Wait) -> Self {
        Self { wait, deadline: None }
    }

    /// The longest that the thread may now sleep.
    pub(crate) fn remaining(&mut self, os: &dyn Os) -> Result<Option<Duration>, Fault> {
        let Wait::For(limit) = self.wait else { return Ok(None) };
        let now = os.now();
        let left = self.deadline.get_or_insert(now.saturating_add(limit)).saturating_sub(now);
        match left.is_zero() {
            true => Err(Fault::TimedOut),
            false => Ok(Some(left.min(limit))),
        }
    }
}

/// About 50 µs: longer than it takes to wake a sleeper, so that two threads can stop sleeping.
const MOST_POLLS: u32 = scaled(2048, 1) as u32;
const LEAST_GAP: u32 = 2;
const MOST_GAP: u32 = 512;

/// A spin budget that follows what spinning has been achieving.
///
/// Where the other thread cannot run until this one sleeps, spinning never pays, and the budget
/// falls to nothing. From there only a trial can show that things have changed, and trials that
/// fail grow further apart.
pub(crate) struct Spin {
    budget: u32,
    /// Waits between two trials, and waits until the next.
    gap: u32,
    until_trial: u32,
}

impl Spin {
    pub(crate) fn new() -> Self {
        Self { budget: MOST_POLLS, gap: LEAST_GAP, until_trial: LEAST_GAP }
    }

    /// How many polls the wait that starts now may make.
    #[inline(always)]
    pub(crate) fn polls(&self) -> u32 {
        match self.until_trial {
            0 => MOST_POLLS,
            _ => self.budget,
        }
    }

    /// Polls `ready` within the budget, after up to `pauses` pauses. Returns whether it held.
    #[inline(always)]
    pub(crate) fn until(&mut self, pauses: u32, mut ready: impl FnMut() -> bool) -> bool {
        let polls = self.polls();
        (0..pauses.min(polls)).for_each(|_| spin_loop());
        for _ in 0..polls {
            spin_loop();
            if ready() {
                *self = Self::new();
                return true;
            }
        }
        self.failed();
        false
    }

    #[cold]
    fn failed(&mut self) {
        if self.until_trial == 0 {
            self.gap = (self.gap * 2).min(MOST_GAP);
            self.until_trial = self.gap;
        } else if self.budget == 0 {
            self.until_trial -= 1;
        }
        self.budget /= 4;
    }
}
