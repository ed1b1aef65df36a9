//! When a caller enters an enclave whose program has not called `set_fallback`.
//!
//! Entering costs one transition. A worker that is spinning costs none, so a caller enters only where a
//! worker would cost one or more:
//! - **The call is rare.** A worker that was woken for it would have to leave again, to sleep.
//! - **A *trial* has just shown that the workers leave the enclave for every call**, to yield or to sleep, as they do
//!   when they share a CPU with the caller. That earns an *allowance* of entries. Another trial follows it.

use std::time::{Duration, Instant};

/// A worker spins for about half as long. After a longer pause, it would be asleep again.
const RARE: Duration = Duration::from_micros(200);
/// The most rare calls that are left to a worker after an entry that did not pay.
const MAX_PENALTY: u32 = 1023;
const TRIAL_CALLS: u64 = 32;
/// A worker that is preempted, and so need not yield, saves a transition now and then.
const TRIAL_TRANSITIONS: u64 = TRIAL_CALLS - 2;
/// The allowance doubles with each trial in a row that earns one.
const MIN_ALLOWANCE: u32 = 64;
const MAX_ALLOWANCE: u32 = 4096;

#[derive(Default)]
pub(super) struct EntryPolicy {
    /// When a caller last asked, or last came out.
    last_call: Option<Instant>,
    /// Whether the last caller entered because its call was rare.
    entered_for_rare_call: bool,
    /// How many more rare calls are left to a worker, and how many will be after the next entry that does not pay.
    skips: u32,
    penalty: u32,
    trial: Option<Trial>,
    /// Whether the last call was counted when it was new. Its caller may ask again, before it yields.
    is_counted: bool,
    /// The entries that are left, and how many the last trial earned.
    allowance: u32,
    earned: u32,
}

struct Trial {
    calls: u64,
    /// The enclave's count when it began.
    transitions: u64,
}

impl EntryPolicy {
    /// Whether callers enter even while a worker is awake.
    pub(super) fn has_allowance(&self) -> bool {
        self.allowance != 0
    }

    /// Whether to enter with a call that no worker is about to take. `transitions` is the enclave's count.
    pub(super) fn admits_new_call(
        &mut self,
        now: Instant,
        workers_are_asleep: bool,
        transitions: u64,
    ) -> bool {
        let is_rare = self.note_call(now);
        self.is_counted = workers_are_asleep && !is_rare && !self.has_allowance();
        if self.is_counted {
            self.continue_trial(transitions);
        }
        if !(is_rare && workers_are_asleep) {
            return self.spend_allowance();
        }
        self.entered_for_rare_call = self.skips == 0;
        self.skips = self.skips.saturating_sub(1);
        self.entered_for_rare_call
    }

    /// Whether to enter, for a caller that would otherwise yield its CPU.
    pub(super) fn admits_on_shared_cpu(&mut self, now: Instant, transitions: u64) -> bool {
        self.note_call(now);
        if !std::mem::take(&mut self.is_counted) && !self.has_allowance() {
            self.continue_trial(transitions);
        }
        self.spend_allowance()
    }

    /// A caller has come out. The enclave made `transitions` meanwhile, with that entry among them.
    pub(super) fn note_exit(&mut self, now: Instant, transitions: u64) {
        self.last_call = Some(now);
        // Its handler was suspended, or left work behind, so a worker had to be woken as well.
        if transitions > 1 {
            (self.allowance, self.earned) = (0, 0);
            self.judge_rare_entry(false);
        }
    }

    /// Returns whether the call is rare.
    fn note_call(&mut self, now: Instant) -> bool {
        let last = self.last_call.replace(now);
        let is_rare = last.map_or(true, |last| now.saturating_duration_since(last) >= RARE);
        // An entry has paid unless it only began a burst, which needs a worker anyway.
        self.judge_rare_entry(is_rare);
        if is_rare {
            (self.allowance, self.trial) = (0, None);
        }
        is_rare
    }

    fn judge_rare_entry(&mut self, has_paid: bool) {
        if std::mem::take(&mut self.entered_for_rare_call) {
            (self.skips, self.penalty) = match has_paid {
                true => (0, 0),
                false => (self.penalty, MAX_PENALTY.min(2 * self.penalty + 1)),
            };
        }
    }

    fn continue_trial(&mut self, transitions: u64) {
        let trial = self.trial.get_or_insert(Trial { calls: 0, transitions });
        if trial.calls < TRIAL_CALLS {
            trial.calls += 1;
            return;
        }
        self.earned = match transitions - trial.transitions >= TRIAL_TRANSITIONS {
            true => (2 * self.earned).clamp(MIN_ALLOWANCE, MAX_ALLOWANCE),
            false => 0,
        };
        (self.allowance, self.trial) = (self.earned, None);
    }

    fn spend_allowance(&mut self) -> bool {
        let had_any = self.has_allowance();
        self.allowance = self.allowance.saturating_sub(1);
        had_any
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOON: Duration = Duration::from_micros(5);

    /// A policy, and the enclave and the clock that it watches.
    struct Calls {
        policy: EntryPolicy,
        now: Instant,
        transitions: u64,
    }

    impl Calls {
        fn new() -> Self {
            Self { policy: EntryPolicy::default(), now: Instant::now(), transitions: 0 }
        }

        /// Whether a call that finds the workers asleep after `pause` enters. If so, it makes `transitions`.
        fn after(&mut self, pause: Duration, transitions: u64) -> bool {
            self.now += pause;
            let enters = self.policy.admits_new_call(self.now, true, self.transitions);
            if enters {
                self.policy.note_exit(self.now, transitions);
            }
            enters
        }

        /// How many of `count` calls on a shared CPU enter. A worker takes one transition for `batch` of the others.
        fn on_shared_cpu(&mut self, count: u64, batch: u64) -> usize {
            let enters = |call: &u64| {
                self.now += SOON;
                let enters = self.policy.admits_on_shared_cpu(self.now, self.transitions);
                self.transitions += u64::from(enters || call % batch == 0);
                enters
            };
            (0..count).filter(enters).count()
        }
    }

    #[test]
    fn every_rare_call_enters_and_the_second_of_a_burst_wakes_a_worker() {
        let mut calls = Calls::new();
        assert!((0..100).all(|_| calls.after(RARE, 1)));
        assert!(!calls.after(SOON, 1));
        assert!((0..100).all(|_| calls.after(RARE, 1)));
    }

    #[test]
    fn a_rare_call_is_left_to_a_worker_that_is_awake() {
        assert!(!EntryPolicy::default().admits_new_call(Instant::now(), false, 0));
    }

    #[test]
    fn entries_that_do_not_spare_a_wake_become_few_and_come_back_once_they_pay() {
        let bursts: fn(&mut Calls) -> bool =
            |calls| [calls.after(RARE, 1), calls.after(SOON, 1)][0];
        for call in [bursts, |calls| calls.after(RARE, 2)] {
            let mut calls = Calls::new();
            assert_eq!((0..1000).filter(|_| call(&mut calls)).count(), 10);
            assert!((0..=MAX_PENALTY).any(|_| calls.after(RARE, 1)));
            assert!((0..100).all(|_| calls.after(RARE, 1)));
        }
    }

    #[test]
    fn on_a_shared_cpu_callers_enter_only_while_workers_cost_a_transition_a_call() {
        let mut calls = Calls::new();
        assert_eq!(calls.on_shared_cpu(10_000, 2), 0);
        assert!(calls.on_shared_cpu(100_000, 1) > 98_000);
        assert!(calls.on_shared_cpu(100_000, 2) <= MAX_ALLOWANCE as usize);
    }

    #[test]
    fn callers_enter_if_a_worker_sleeps_after_each_of_their_calls() {
        for asks_again in [false, true] {
            let mut calls = Calls::new();
            let enters = |_: &u32| {
                let enters = calls.after(SOON, 1)
                    || (asks_again
                        && calls.policy.admits_on_shared_cpu(calls.now, calls.transitions));
                calls.transitions += 1;
                enters
            };
            assert!((0..100_000).filter(enters).count() > 98_000);
        }
    }

    #[test]
    fn an_allowance_ends_with_a_pause_or_an_entry_that_needs_a_worker_too() {
        let ends: [fn(&mut Calls) -> bool; 2] = [|it| it.after(RARE, 1), |it| it.after(SOON, 2)];
        for end in ends {
            let mut calls = Calls::new();
            assert_eq!(calls.on_shared_cpu(TRIAL_CALLS + 1, 1), 1);
            assert!(calls.after(SOON, 1) && end(&mut calls));
            assert!(!calls.after(SOON, 1));
        }
    }
}
