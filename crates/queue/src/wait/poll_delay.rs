//! How long a reader waits before it first polls for a message.
//!
//! A poll that comes too early takes the cache line from the thread that is about to write it,
//! which must then fetch it back. The message then costs two trips between the cores instead of
//! one. So in an exchange of messages the writer prefetches its line, and the reader delays its
//! first poll for about as long as its last few messages took to come.
//!
//! Too long a delay holds up a message that is already there. So the delay grows only when a
//! message came just after the first poll, or when many first polls in a row found nothing. If
//! messages come at a steady interval, it settles just after most of them. If they vary, it settles
//! before most.

use super::backoff::Backoff;
use crate::cpu::tick;
use crate::region::layout::scaled;

/// The delay is counted in this many parts of a tick. A first poll that succeeds takes one part
/// off.
const PARTS: u32 = 16;
/// About a microsecond. Whatever takes longer gains little from saving one trip.
const MAX_PARTS: u32 = scaled(256, 0) as u32 * PARTS;
/// What a miss adds, if it counts.
const GROWTH: u32 = 5;
/// A miss counts if the message came within this many polls, or if it ends a run of this many.
const NEAR: u32 = 3;
const RUN: u32 = 16;

#[derive(Default)]
pub(crate) struct PollDelay {
    parts: u32,
    /// First polls in a row that found nothing.
    misses: u32,
}

impl PollDelay {
    /// Waits for the delay, unless spinning is off. The caller must then poll once and pass the
    /// result to [`record_first_poll`](Self::record_first_poll). If the poll found nothing, it must
    /// wait with `backoff`.
    #[inline(always)]
    pub(crate) fn hold(&mut self, backoff: &mut Backoff) {
        // The delay is adjusted for the previous wait here, where the time would be spent idle
        // anyway.
        self.parts = match (self.misses, backoff.take_polls_used()) {
            (0, _) => self.parts.saturating_sub(1),
            (misses, polls) if polls < NEAR || misses >= RUN => {
                (self.parts + GROWTH).min(MAX_PARTS)
            }
            _ => self.parts,
        };
        if backoff.polls() != 0 {
            (0..self.ticks()).for_each(|_| tick());
        }
    }

    #[inline(always)]
    pub(crate) fn ticks(&self) -> u32 {
        self.parts / PARTS
    }

    /// Records whether the first poll `found` a message.
    #[inline(always)]
    pub(crate) fn record_first_poll(&mut self, found: bool) {
        self.misses = if found { 0 } else { self.misses.saturating_add(1) };
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Roughly how many ticks a poll lasts.
    const POLL: u32 = 5;

    /// The delay, in ticks, after many messages that each take `arrival()` ticks to come.
    fn settled(delay: &mut PollDelay, mut arrival: impl FnMut() -> u32) -> u32 {
        let mut backoff = Backoff::new();
        for _ in 0..6000 {
            delay.hold(&mut backoff);
            let mut late = arrival().saturating_sub(delay.parts / PARTS);
            delay.record_first_poll(late == 0);
            if late != 0 {
                assert!(backoff.spin_until(0, || {
                    late = late.saturating_sub(POLL);
                    late == 0
                }));
            }
        }
        delay.parts / PARTS
    }

    #[test]
    fn it_follows_messages_that_come_like_clockwork_up_and_down() {
        let mut delay = PollDelay::default();
        for arrival in [40, 200, 10, 0] {
            let ticks = settled(&mut delay, || arrival);
            assert!(ticks.abs_diff(arrival) <= 1, "{ticks} ticks for messages at {arrival}");
        }
        assert_eq!(settled(&mut delay, || 300), MAX_PARTS / PARTS);
    }

    #[test]
    fn it_stays_ahead_of_most_messages_that_come_at_all_sorts_of_times() {
        let mut random = fastrand::Rng::with_seed(1);
        let ticks = settled(&mut PollDelay::default(), || random.u32(..250));
        assert!(ticks < 125, "{ticks} ticks");
    }
}
