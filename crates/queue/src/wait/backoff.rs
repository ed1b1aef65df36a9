//! How long to spin, and how long to wait. Spinning is counted in polls, because reading a clock
//! from an enclave is a transition.

use core::hint::spin_loop;
use core::time::Duration;

use crate::os::{Os, Yield};
use crate::region::layout::scaled;

/// About 100 µs: longer than it takes to wake a sleeper, so that two threads can stop sleeping.
const MAX_POLLS: u32 = scaled(4096, 1) as u32;
const MAX_YIELDS: u32 = scaled(16, 0) as u32;
/// If another thread ran for longer than this, the yield has lost a whole time slice.
const STARVED: Duration = Duration::from_micros(500);
/// A lost time slice is overlooked if turns that brought news have taken this many times as long.
const CREDIT_FACTOR: u32 = 4;
const MAX_CREDIT: Duration = Duration::from_millis(100);
/// The most waits that one lost time slice bans yielding for.
const MAX_BAN: u128 = 1 << 14;
/// Failed waits from one trial of the whole budget to the next.
const TRIAL_GAP: u32 = 32;
/// While another thread shares the CPU, that gap doubles up to this, so that trials cost little.
const MAX_TRIAL_GAP: u32 = 4096;

/// How a thread waits before it sleeps, following what that has been achieving.
///
/// Where the other thread cannot run until this one gives way, spinning never pays, and the budget
/// falls to nothing. Where waits are long, it shrinks too, and in both cases an occasional trial
/// of the whole budget shows when that has changed.
pub(crate) struct Backoff {
    max: u32,
    budget: u32,
    until_trial: u32,
    /// The failed waits from the last trial to the next.
    trial_gap: u32,
    /// The polls that failed in the last spin.
    used: u32,
    /// How often to give way before sleeping.
    yields: u32,
    /// Waits that must go without, after a yield that lost a time slice.
    ban: u32,
    /// The time given to other threads in turns that brought news, less what has been overlooked.
    credit: Duration,
    /// Whether the last yield let another thread run. One alone may have met an interrupt.
    switched: bool,
}

impl Backoff {
    pub(crate) fn new() -> Self {
        Self::up_to(MAX_POLLS)
    }

    pub(crate) fn up_to(max: u32) -> Self {
        Self {
            max,
            budget: max,
            until_trial: TRIAL_GAP,
            trial_gap: TRIAL_GAP,
            used: 0,
            yields: MAX_YIELDS,
            ban: 0,
            credit: Duration::ZERO,
            switched: false,
        }
    }

    /// How many polls the wait that starts now may make.
    #[inline(always)]
    pub(crate) fn polls(&self) -> u32 {
        match self.until_trial {
            0 => self.max,
            _ => self.budget,
        }
    }

    /// How many polls failed in the last spin, if there has been one since this was last asked.
    #[inline(always)]
    pub(crate) fn take_polls_used(&mut self) -> u32 {
        core::mem::take(&mut self.used)
    }

    /// Polls `ready` within the budget, after up to `pauses` pauses. Returns whether it held.
    #[inline(always)]
    pub(crate) fn spin_until(&mut self, pauses: u32, mut ready: impl FnMut() -> bool) -> bool {
        let polls = self.polls();
        (0..pauses.min(polls)).for_each(|_| spin_loop());
        for used in 0..polls {
            spin_loop();
            if ready() {
                self.used = used;
                if self.budget < self.max {
                    self.succeeded(used);
                }
                return true;
            }
        }
        self.failed();
        false
    }

    /// After a spin that failed: polls `ready` between turns given to other threads. Where threads
    /// share a CPU, that costs one system call, and a sleep and a wake cost several times as much.
    #[cold]
    pub(crate) fn yield_until(&mut self, os: &dyn Os, mut ready: impl FnMut() -> bool) -> bool {
        if self.ban != 0 {
            self.ban -= 1;
            return false;
        }
        let mut alone = true;
        for _ in 0..self.yields {
            let (switched, away) = match os.give_way() {
                Yield::Alone => (false, Duration::ZERO),
                Yield::Switched(away) => (true, away),
            };
            if away > STARVED {
                // Threads that pass work on take turns well, and a hiccup must not end that.
                if let Some(rest) = self.credit.checked_sub(away.saturating_mul(CREDIT_FACTOR)) {
                    self.credit = rest;
                    return ready();
                }
                self.credit = Duration::ZERO;
                // Some other program wants the CPU, and only a sleeper gets it back promptly. One
                // wait for each microsecond lost keeps the loss below what sleeping costs.
                self.ban = away.as_micros().min(MAX_BAN) as u32;
                return false;
            }
            if core::mem::replace(&mut self.switched, switched) && switched {
                // Another thread is waiting for this CPU, so spinning only holds it up.
                (self.budget, alone) = (0, false);
            }
            if ready() {
                if alone && !self.switched {
                    self.budget = (2 * self.budget + 32).min(self.max);
                }
                if self.switched {
                    self.credit = (self.credit + away).min(MAX_CREDIT);
                }
                self.yields = MAX_YIELDS;
                return true;
            }
        }
        self.yields /= 2;
        false
    }

    /// For a host thread whose look is a system call anyway: gives way before each, since a spin
    /// that keeps finding news would never learn that another thread wants its CPU. While yields are
    /// banned, it only looks a few times.
    pub(crate) fn yield_then_poll(&mut self, os: &dyn Os, mut ready: impl FnMut() -> bool) -> bool {
        if self.ban != 0 {
            self.ban -= 1;
            return (0..MAX_YIELDS).any(|_| ready());
        }
        self.yields = 2 * MAX_YIELDS;
        self.yield_until(os, ready)
    }

    /// The budget grows slowly, since a thread that was preempted as it spun also finds its news.
    #[cold]
    fn succeeded(&mut self, used: u32) {
        self.budget = (self.budget + self.budget / 8).max(2 * used + 16).min(self.max);
        self.until_trial = self.trial_gap;
    }

    #[cold]
    fn failed(&mut self) {
        self.used = u32::MAX;
        // Slowly, or one hiccup leaves it shorter than a wake, and then every wait fails.
        self.budget -= self.budget.div_ceil(if self.ban == 0 { 16 } else { 4 });
        if self.until_trial != 0 {
            self.until_trial -= 1;
            return;
        }
        // A CPU that others want is no place for frequent trials.
        self.trial_gap = match (self.ban, self.switched) {
            (0, false) => TRIAL_GAP,
            (0, true) => (2 * self.trial_gap).min(MAX_TRIAL_GAP),
            _ => 4 * TRIAL_GAP,
        };
        self.until_trial = self.trial_gap;
        if self.ban == 0 {
            self.yields = MAX_YIELDS;
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests;
