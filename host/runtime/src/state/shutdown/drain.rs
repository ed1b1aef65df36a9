//! Waiting until some sides have nothing left to do.
//!
//! In each round, every worker is asked to report when it finds nothing to receive. If all have reported,
//! nothing is suspended, and none has sent or received since the round began, then no message is being
//! handled or is on its way between two workers.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use fastsgx::__private::backend::queue::SideCount;

use super::generation::{backlog, Generation};
use super::progress::{Progress, Verdict};
use super::traffic;
use crate::state::inner::RuntimeInner;
use crate::state::loaded::LoadedEnclave;

const MAX_PAUSE: Duration = Duration::from_millis(2);
/// How often progress is measured. A wait that is shorter measures nothing.
const SAMPLE_PERIOD: Duration = Duration::from_millis(20);
/// Long enough for a worker to wake, or to start, and take what is waiting.
const REACTION: Duration = Duration::from_millis(200);

/// What a wait is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// The work that was accepted before the shutdown, and what that leads to.
    AcceptedWork,
    /// The actors that have just been told to stop.
    StoppedActors,
    /// Whatever is left. The workers are stopped next.
    Everything,
}

/// Why the last wait ended with work left.
#[derive(Clone, Copy)]
enum Setback {
    /// This many stop hooks were among what had stalled.
    Stalled {
        hooks: u64,
    },
    Endless,
}

pub(super) struct Drain<'a> {
    runtime: &'a RuntimeInner,
    /// The sides that are ending, and have not failed.
    sides: Vec<Arc<LoadedEnclave>>,
    /// Whether the host is among them.
    ends_runtime: bool,
    setback: Option<Setback>,
}

impl<'a> Drain<'a> {
    pub(super) fn new(
        runtime: &'a RuntimeInner,
        sides: &[Arc<LoadedEnclave>],
        ends_runtime: bool,
    ) -> Self {
        Self { runtime, sides: sides.to_vec(), ends_runtime, setback: None }
    }

    /// Whether the last wait left no work.
    pub(super) fn is_complete(&self) -> bool {
        self.setback.is_none()
    }

    /// Waits until `deadline`, or with none for as long as the work advances.
    pub(super) fn wait(&mut self, goal: Goal, deadline: Option<Instant>) {
        let (shared, start) = (self.runtime.shared(), Instant::now());
        let (mut progress, mut generation) = (Progress::new(start), None);
        let (mut sampled, mut needed) = (start, start);
        let mut pause = Duration::from_micros(20);
        // After a setback, an actor that may never stop must leave time for the groups after it.
        let share = deadline.map(|deadline| deadline.saturating_duration_since(start) / 2);
        let reaction = share.map_or(REACTION, |share| REACTION.min(share / 2));
        self.sides.retain(|side| side.is_draining());
        let mut before = self.begin_round();
        loop {
            let now = Instant::now();
            self.sides.retain(|side| side.is_draining());
            let busy = self.sides.iter().filter(|side| !side.is_idle(now - start >= REACTION));
            if busy.inspect(|side| side.prepare_to_end()).count() == 0 {
                if traffic(&self.sides) == before {
                    self.setback = None;
                    return;
                }
                before = self.begin_round();
            }
            if deadline.is_some_and(|deadline| now >= deadline) {
                self.setback = Some(Setback::Endless);
                return;
            }
            thread::sleep(pause);
            pause = (pause * 2).min(MAX_PAUSE);
            if now - sampled < SAMPLE_PERIOD {
                continue;
            }
            sampled = now;
            let current = generation.get_or_insert_with(|| Generation::begin(shared, &self.sides));
            let sample = current.sample(shared, &self.sides);
            if sample.ends_generation {
                *current = Generation::begin(shared, &self.sides);
            }
            if let (Some(verdict), None) = (progress.judge(sample, now), deadline) {
                return self.give_up(verdict);
            }
            // Until now, a thread of the program may have held what the accepted work was waiting for.
            if self.ends_runtime && progress.has_done_first_generation() {
                self.runtime.side_runtime.refuse_callers();
            }
            let has_time = share.map_or(true, |share| now - start < share);
            if self.must_go_on(goal, has_time) || (goal == Goal::Everything && deadline.is_some()) {
                needed = now;
            }
            if now - needed.max(progress.advanced()) >= reaction {
                return;
            }
        }
    }

    /// Returns the traffic so far.
    fn begin_round(&self) -> (u64, u64) {
        let before = traffic(&self.sides);
        for side in &self.sides {
            side.metrics.for_each_worker(|inbox| {
                self.runtime.shared().request_idle_report(inbox.thread_record())
            });
        }
        before
    }

    fn total(&self, count: SideCount) -> u64 {
        self.sides.iter().map(|side| side.count(count)).fold(0, u64::saturating_add)
    }

    fn give_up(&mut self, verdict: Verdict) {
        let (setback, why) = match verdict {
            Verdict::Stalled => {
                (Setback::Stalled { hooks: self.total(SideCount::StopHooks) }, "has stalled")
            }
            Verdict::Endless => (Setback::Endless, "keeps making more"),
        };
        tracing::warn!("a shutdown or an unload no longer waits for work that {why}");
        self.setback = Some(setback);
    }

    /// After a setback the sides may never be idle, and waiting for that at every step would only repeat
    /// it. So a wait then goes on only while there is other work that it is for.
    fn must_go_on(&mut self, goal: Goal, has_time: bool) -> bool {
        let running = self.total(SideCount::StopHooks);
        match &mut self.setback {
            None => true,
            Some(Setback::Stalled { hooks }) => {
                *hooks = running.min(*hooks);
                running > *hooks
            }
            Some(Setback::Endless) => {
                running != 0
                    || (has_time && self.total(SideCount::StoppingActors) != 0)
                    || (goal == Goal::Everything
                        && backlog(self.runtime.shared(), &self.sides) != 0)
            }
        }
    }
}
