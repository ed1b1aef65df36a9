//! How long to leave a line alone before first looking at it.
//!
//! Looking at a line too early takes it from the thread that is about to write it, which must then
//! fetch it back: the message costs two trips between the cores and not one. So in an exchange of
//! messages the writer asks for its line in advance, and the reader holds off for about as long as
//! its last few messages took to come.
//!
//! Holding off too long delays a message that is there. So the lead grows only when a message was
//! just missed, or when none is ever caught. Where messages come like clockwork, it settles just
//! after most of them; where they come at all sorts of times, before most of them.

use super::backoff::Backoff;
use crate::cpu::tick;
use crate::region::layout::scaled;

/// A lead is counted in this many parts of a tick, and a message that is caught takes one off.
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
    /// First looks in a row that found nothing.
    misses: u32,
}

impl PollDelay {
    /// Holds off, unless spinning is off. A look must follow, and then [`note`](Self::note); and if
    /// the look found nothing, a wait with `backoff`.
    #[inline(always)]
    pub(crate) fn hold(&mut self, backoff: &mut Backoff) {
        // The last wait is judged now, when there is time to spare.
        self.parts = match (self.misses, backoff.take_polls_used()) {
            (0, _) => self.parts.saturating_sub(1),
            (misses, polls) if polls < NEAR || misses >= RUN => {
                (self.parts + GROWTH).min(MAX_PARTS)
            }
            _ => self.parts,
        };
        if backoff.polls() != 0 {
            (0..self.parts / PARTS).for_each(|_| tick());
        }
    }

    /// Notes whether the first look `found` a message.
    #[inline(always)]
    pub(crate) fn note(&mut self, found: bool) {
        self.misses = if found { 0 } else { self.misses.saturating_add(1) };
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Roughly how many ticks a poll lasts.
    const POLL: u32 = 5;

    /// The lead, in ticks, after many messages that each take `arrival()` ticks to come.
    fn settled(delay: &mut PollDelay, mut arrival: impl FnMut() -> u32) -> u32 {
        let mut backoff = Backoff::new();
        for _ in 0..6000 {
            delay.hold(&mut backoff);
            let mut late = arrival().saturating_sub(delay.parts / PARTS);
            delay.note(late == 0);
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
