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
pub struct Timer {
    pub(crate) wait: Wait,
    deadline: Option<Duration>,
}

impl Timer {
    /// Starts `wait`.
    #[inline(always)]
    pub fn new(wait: Wait) -> Self {
        Self { wait, deadline: None }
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

/// About 50 µs: longer than it takes to wake a sleeper, so that two threads can stop sleeping.
const MOST_POLLS: u32 = scaled(2048, 1) as u32;
const MOST_YIELDS: u32 = scaled(16, 0) as u32;
/// A yield that takes longer than these has let another thread run, or has lost a whole time slice.
const SWITCHED: Duration = Duration::from_nanos(1200);
const STARVED: Duration = Duration::from_micros(500);
/// Waits with no sign of another thread on this CPU, before spinning is tried again.
const SHARED_GAP: u32 = 32;
const LEAST_GAP: u32 = 2;
const MOST_GAP: u32 = 512;

/// A spin budget that follows what spinning has been achieving.
///
/// Where the other thread cannot run until this one sleeps, spinning never pays, and the budget
/// falls to nothing. From there only a trial can show that things have changed, and trials that
/// fail grow further apart.
pub(crate) struct Spin {
    most: u32,
    budget: u32,
    /// Waits between two trials, and waits until the next.
    gap: u32,
    until_trial: u32,
    /// How often to give way before sleeping.
    yields: u32,
    /// Waits that must go without, after a yield that lost a time slice.
    ban: u32,
}

impl Spin {
    pub(crate) fn new() -> Self {
        Self::up_to(MOST_POLLS)
    }

    #[inline(always)]
    pub(crate) fn up_to(most: u32) -> Self {
        Self {
            most,
            budget: most,
            gap: LEAST_GAP,
            until_trial: LEAST_GAP,
            yields: MOST_YIELDS,
            ban: 0,
        }
    }

    /// How many polls the wait that starts now may make.
    #[inline(always)]
    pub(crate) fn polls(&self) -> u32 {
        match self.until_trial {
            0 => self.most,
            _ => self.budget,
        }
    }

    /// Polls `ready` within the budget, after up to `pauses` pauses. Returns whether it held.
    #[inline(always)]
    pub(crate) fn until(&mut self, pauses: u32, mut ready: impl FnMut() -> bool) -> bool {
        let polls = self.polls();
        (0..pauses.min(polls)).for_each(|_| spin_loop());
        for used in 0..polls {
            spin_loop();
            if ready() {
                self.paid(used);
                return true;
            }
        }
        self.failed();
        false
    }

    /// After a spin that failed: polls `ready` between turns given to other threads. Where threads
    /// share a CPU, that costs one system call, and a sleep and a wake cost several times as much.
    #[cold]
    pub(crate) fn give_way_until(&mut self, os: &dyn Os, mut ready: impl FnMut() -> bool) -> bool {
        if self.ban != 0 {
            self.ban -= 1;
            return false;
        }
        for _ in 0..self.yields {
            let away = os.give_way();
            if away > STARVED {
                // Some other program wants the CPU, and only a sleeper gets it back promptly.
                // One wait for each microsecond lost keeps the loss below what sleeping costs.
                self.ban = away.as_micros().min(1 << 14) as u32;
                return false;
            }
            if away > SWITCHED {
                // Another thread was waiting for this CPU, so spinning only holds it up.
                (self.budget, self.until_trial) = (0, SHARED_GAP);
            }
            if ready() {
                self.yields = MOST_YIELDS;
                return true;
            }
        }
        self.yields /= 2;
        false
    }

    /// The budget grows slowly, since a thread that was preempted as it spun also finds its news.
    #[inline(always)]
    fn paid(&mut self, used: u32) {
        if self.budget < self.most {
            self.budget = (self.budget + self.budget / 8).max(used + used / 2 + 16).min(self.most);
            self.gap = (self.gap - self.gap / 8 - 1).max(LEAST_GAP);
            self.until_trial = self.gap;
        }
    }

    #[cold]
    fn failed(&mut self) {
        if self.until_trial == 0 {
            self.gap = (self.gap * 2).min(MOST_GAP);
            (self.until_trial, self.yields) = (self.gap, MOST_YIELDS);
        } else if self.budget == 0 {
            self.until_trial -= 1;
        }
        self.budget /= 4;
    }
}
