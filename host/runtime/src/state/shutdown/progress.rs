//! Deciding whether work advances, for a shutdown that has no time limit.
//!
//! Activity is not enough, since two actors can tell each other for ever. So work is divided into
//! *generations*. The first is all that was waiting or under way when the wait began. When that is done, the
//! second is all that it left behind, and so on. Work *advances* while one of the first few generations
//! shrinks, and after those whenever there is less work in all than there has yet been.

use std::time::{Duration, Instant};

/// How long nothing may end and nothing be sent.
pub(super) const STALL: Duration = Duration::from_secs(10);
/// How long generations may follow each other without advancing.
const ENDLESS: Duration = Duration::from_secs(5);
/// How long one generation may go on without advancing, if it keeps sending.
const LONG_HANDLER: Duration = Duration::from_secs(60);
/// How many generations are waited for even if each is larger than the last.
const FREE_GENERATIONS: u32 = 4;

/// One look at the work of the sides that are ending.
#[derive(Clone, Copy, Default)]
pub(super) struct Sample {
    /// What is left of the current generation.
    pub(super) old_work: u64,
    /// Every call, message, suspended handler and actor.
    pub(super) all_work: u64,
    /// How many messages the workers have sent.
    pub(super) sent: u64,
    /// Whether the generation is done, so that the next sample is of a new one.
    pub(super) ends_generation: bool,
}

/// Why a wait should end, though there is still work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// Some handler or worker does not finish.
    Stalled,
    /// Work gets done, but makes as much again.
    Endless,
}

pub(super) struct Progress {
    last: Option<Sample>,
    generations: u32,
    least_work: u64,
    /// The most work that there has been, and the least since then.
    peak: (u64, u64),
    advanced: Instant,
    active: Instant,
}

impl Progress {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            last: None,
            generations: 0,
            least_work: u64::MAX,
            peak: (0, 0),
            advanced: now,
            active: now,
        }
    }

    /// When the work last advanced.
    pub(super) fn advanced(&self) -> Instant {
        self.advanced
    }

    /// Whether all that was accepted before the wait began has been done.
    pub(super) fn has_done_first_generation(&self) -> bool {
        self.generations != 0
    }

    pub(super) fn judge(&mut self, sample: Sample, now: Instant) -> Option<Verdict> {
        let last = self.last.replace(sample).unwrap_or(sample);
        let has_shrunk = sample.ends_generation || sample.old_work < last.old_work;
        let is_free = self.generations < FREE_GENERATIONS;
        // What a handler has sent and is waiting for is in the next generation, and may take long.
        let is_draining = sample.all_work < self.peak.1;
        self.peak = match sample.all_work > self.peak.0 {
            true => (sample.all_work, sample.all_work),
            false => (self.peak.0, self.peak.1.min(sample.all_work)),
        };
        if ((has_shrunk || is_draining) && is_free) || sample.all_work < self.least_work {
            self.advanced = now;
            self.least_work = sample.all_work;
        }
        if has_shrunk || sample.sent != last.sent || self.advanced == now {
            self.active = now;
        }
        self.generations = self.generations.saturating_add(sample.ends_generation.into());
        if sample.ends_generation && now - self.advanced >= ENDLESS {
            return Some(Verdict::Endless);
        }
        (now - self.active >= STALL || now - self.advanced >= LONG_HANDLER)
            .then_some(Verdict::Stalled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes one sample a second for an hour, and returns the first verdict and its second.
    fn verdict(sample_at: impl Fn(u64) -> Sample) -> Option<(Verdict, u64)> {
        let start = Instant::now();
        let mut progress = Progress::new(start);
        (0..3600).find_map(|second| {
            let now = start + Duration::from_secs(second);
            Some((progress.judge(sample_at(second), now)?, second))
        })
    }

    #[test]
    fn a_backlog_that_shrinks_is_waited_for_even_while_it_makes_more() {
        let sample = |second: u64| Sample {
            old_work: 5000 - second / 9,
            all_work: 5000 + second,
            ..Sample::default()
        };
        assert_eq!(verdict(sample), None);
    }

    #[test]
    fn any_number_of_generations_are_waited_for_while_the_total_falls() {
        let sample = |second: u64| Sample {
            all_work: 5000 - second / 4,
            ends_generation: true,
            ..Sample::default()
        };
        assert_eq!(verdict(sample), None);
    }

    #[test]
    fn a_handler_is_waited_for_while_the_calls_that_it_has_sent_are_served() {
        let all_work = |second: u64| if second == 0 { 1 } else { 5000 - second / 9 };
        assert_eq!(
            verdict(|second| Sample {
                old_work: 1,
                all_work: all_work(second),
                ..Sample::default()
            }),
            None
        );
    }

    #[test]
    fn a_handler_that_sends_nothing_has_stalled() {
        let sample = |_| Sample { old_work: 1, all_work: 1, ..Sample::default() };
        assert_eq!(verdict(sample), Some((Verdict::Stalled, 10)));
    }

    #[test]
    fn a_handler_that_keeps_sending_gets_a_minute() {
        let sample = |sent| Sample { old_work: 1, all_work: 1, sent, ends_generation: false };
        assert_eq!(verdict(sample), Some((Verdict::Stalled, 60)));
    }

    #[test]
    fn work_that_replaces_itself_is_endless_though_its_amount_goes_up_and_down() {
        let sample =
            |sent| Sample { old_work: 0, all_work: 5 + sent % 3, sent, ends_generation: true };
        assert_eq!(verdict(sample), Some((Verdict::Endless, 8)));
    }
}
