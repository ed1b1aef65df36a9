//! How long to spin and to yield before sleeping. Spinning is counted in polls, because reading a
//! clock from an enclave is a transition.

use core::hint::spin_loop;
use core::time::Duration;

use crate::os::{Os, Yield};
use crate::region::layout::scaled;

/// About 100 µs: longer than it takes to wake a sleeper, so that two threads can stop sleeping.
const MAX_POLLS: u32 = scaled(4096, 1) as u32;
const MAX_YIELDS: u32 = scaled(16, 0) as u32;
/// If another thread ran for longer than this, the yield has lost a whole time slice.
const STARVED: Duration = Duration::from_micros(500);
/// A lost time slice is forgiven if successful yields have given away this many times as long.
const CREDIT_FACTOR: u32 = 4;
const MAX_CREDIT: Duration = Duration::from_millis(100);
/// The most waits that one lost time slice bans yielding for.
const MAX_BAN: u128 = 1 << 14;
/// Failed waits from one trial of the whole budget to the next.
const TRIAL_GAP: u32 = 32;
/// While another thread shares the CPU, that gap doubles up to this, so that trials cost little.
const MAX_TRIAL_GAP: u32 = 4096;

/// How long a thread spins and yields before it sleeps. It adapts to how recent waits have ended.
///
/// If the other thread cannot run until this one yields, spinning never succeeds, and the budget
/// falls to zero. If waits are long, the budget shrinks too. In both cases an occasional *trial*, a
/// spin with the whole budget, shows when that has changed.
pub(crate) struct Backoff {
    max: u32,
    budget: u32,
    until_trial: u32,
    /// The failed waits from the last trial to the next.
    trial_gap: u32,
    /// The polls that failed in the last spin.
    used: u32,
    /// How often to yield before sleeping.
    yields: u32,
    /// How many more waits must not yield, because a yield lost a whole time slice.
    ban: u32,
    /// The time given away in yields after which the poll succeeded, less what has been forgiven.
    credit: Duration,
    /// Whether the last yield let another thread run. One such yield proves little, since an
    /// interrupt can cause it, so it takes two in a row to stop the spinning.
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
    pub(crate) fn spin_until(&mut self, pauses: u32, ready: impl FnMut() -> bool) -> bool {
        let polls = self.polls();
        (0..pauses.min(polls)).for_each(|_| spin_loop());
        let is_ready = self.spin_briefly(polls, ready);
        if !is_ready {
            self.failed();
        }
        is_ready
    }

    /// Polls `ready` up to `polls` times, and returns whether it held. A failure leaves the budget alone.
    #[inline(always)]
    pub(crate) fn spin_briefly(&mut self, polls: u32, mut ready: impl FnMut() -> bool) -> bool {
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
        self.used = u32::MAX;
        false
    }

    /// After a spin that failed: yields the CPU a few times, and polls `ready` after each. If two
    /// threads share a CPU, a yield costs one system call, and a sleep and a wake cost several
    /// times as much.
    #[cold]
    pub(crate) fn yield_until(&mut self, os: &dyn Os, mut ready: impl FnMut() -> bool) -> bool {
        if self.ban != 0 {
            self.ban -= 1;
            return false;
        }
        let mut alone = true;
        for _ in 0..self.yields {
            let (switched, away) = match os.yield_cpu() {
                Yield::Alone => (false, Duration::ZERO),
                Yield::Switched(away) => (true, away),
            };
            if away > STARVED {
                // Yielding has been paying off, so one slow yield does not end it.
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

    /// Waits for a host thread whose poll is itself a system call. It yields before each poll,
    /// since otherwise a thread that keeps finding work would never learn that another thread wants
    /// its CPU. While yields are banned, it only polls a few times.
    #[cfg(any(test, feature = "host"))]
    pub(crate) fn yield_then_poll(&mut self, os: &dyn Os, mut ready: impl FnMut() -> bool) -> bool {
        if self.ban != 0 {
            self.ban -= 1;
            return (0..MAX_YIELDS).any(|_| ready());
        }
        self.yields = 2 * MAX_YIELDS;
        self.yield_until(os, ready)
    }

    /// Grows the budget, but slowly: a spin also succeeds when its thread was preempted meanwhile.
    #[cold]
    fn succeeded(&mut self, used: u32) {
        self.budget = (self.budget + self.budget / 8).max(2 * used + 16).min(self.max);
        self.until_trial = self.trial_gap;
    }

    #[cold]
    fn failed(&mut self) {
        // Shrink slowly. If one bad moment left the budget shorter than a wake takes, every later
        // spin would fail too.
        self.budget -= self.budget.div_ceil(if self.ban == 0 { 16 } else { 4 });
        if self.until_trial != 0 {
            self.until_trial -= 1;
            return;
        }
        // A CPU that others want should not be spent on frequent trials.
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
