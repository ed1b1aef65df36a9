//! What a port knows of lanes. Their protocol is in `calls/lane.rs`.

use crate::channel::entry::ReplyTo;
use crate::region::access::Offset;
use crate::region::layout::scaled;
use crate::region::shared::Shared;
use crate::wait::poll_delay::PollDelay;

/// The most lanes that a worker polls. Any further caller takes the place of the one that has been
/// quiet for longest.
const LANES: usize = scaled(8, 1);

/// A cell that a worker polls for its caller's next call.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lane {
    /// The ticket of that call, and the side that will make it.
    pub(crate) ticket: ReplyTo,
    pub(crate) caller: u32,
    /// The cell's first word, and what that holds until then.
    pub(crate) word: Offset,
    pub(crate) idle: u64,
}

/// The lanes of one worker.
#[derive(Default)]
pub(crate) struct Lanes {
    pub(crate) is_enabled: bool,
    /// The one that was answered longest ago is first.
    lanes: [Lane; LANES],
    len: usize,
    /// The ticket of the last call whose caller asked for a lane, and whether it came by one.
    wanted_by: ReplyTo,
    pub(crate) came_by_lane: bool,
    /// Whether the lanes have yet to be polled since a call that came by one was answered.
    pub(crate) has_just_answered: bool,
    pub(crate) delay: PollDelay,
}

impl Lanes {
    #[inline(always)]
    fn open(&self) -> &[Lane] {
        &self.lanes[..self.len.min(LANES)]
    }

    /// The index of the first lane whose word has changed, and what that holds now.
    #[inline(always)]
    pub(crate) fn poll(&self, shared: &Shared) -> Option<(usize, u64)> {
        for (index, lane) in self.open().iter().enumerate() {
            let word = shared.at(lane.word).load();
            if word != lane.idle {
                return Some((index, word));
            }
        }
        None
    }

    /// This worker has taken a call whose caller will use a lane for its next.
    #[inline(always)]
    pub(crate) fn note_call(&mut self, ticket: ReplyTo, came_by_lane: bool) {
        (self.wanted_by, self.came_by_lane) = (ticket, came_by_lane);
    }

    #[inline(always)]
    pub(crate) fn is_wanted_by(&self, ticket: ReplyTo) -> bool {
        self.is_enabled && self.wanted_by == ticket
    }

    /// Takes out the lane at `index`, if there is one.
    #[inline(always)]
    pub(crate) fn remove(&mut self, index: usize) -> Option<Lane> {
        let lane = *self.open().get(index)?;
        self.len -= 1;
        if index != self.len {
            self.lanes.copy_within(index + 1.., index);
        }
        Some(lane)
    }

    /// Adds a lane. Returns the one that had to make room, if any. That may be an older one of the same cell.
    #[inline(always)]
    pub(crate) fn add(&mut self, lane: Lane) -> Option<Lane> {
        let same_cell = self.open().iter().position(|open| open.word == lane.word);
        let index = same_cell.or((self.len == LANES).then_some(0));
        let displaced = index.and_then(|index| self.remove(index));
        self.lanes[self.len % LANES] = lane;
        self.len += 1;
        displaced
    }
}
