//! A channel: a linked list of segments, each an array of slots.
//!
//! To send (`sender.rs`):
//! 1. Claim slots in the tail segment by adding to its `claimed` count.
//! 2. Write each slot, and publish it by stamping its first word with compare-and-swap. If a
//!    receiver has skipped it first, give up the rest of the claim too, so that a batch keeps its
//!    order, and claim again.
//! 3. If the claim lies past the segment's end, link a new segment that already holds the message,
//!    unless the channel is full. Anyone may then move the tail.
//! 4. Or, if every slot has been taken and none was ever skipped, move the end on by a *lap*, and
//!    use the same slots again under the next stamp. Requests and replies then stay on a few lines,
//!    which a CPU passes between its cores faster than fresh ones.
//!
//! To receive (`receiver.rs`):
//! 1. Read the head segment's `taken` count, and the slot that it names.
//! 2. If the slot is published, copy it, and take it by raising `taken` with compare-and-swap. That
//!    fails if the slot could have been used again meanwhile.
//! 3. If it is vacant while a later one is published, its sender has stalled: mark it skipped. That
//!    sender may still write to it, which is why the segment then has no more laps.
//! 4. Past the segment's end, move the tail and then the head to the next one, and retire it.
//!
//! A message is taken once, because `taken` passes each count once. A thread's messages keep their
//! order, because each is published before the next is, at a later count. Nobody waits for anybody:
//! every failed step means that another thread's message was published or taken.
//!
//! Every message has a position, which counts from the channel's start modulo 2³². Positions start
//! just below the wrap, so that every run crosses it.

use crate::entry::Entry;
use crate::layout::{CHANNELS, CHANNEL_TABLE, CHANNEL_WORDS, SIDES};
use crate::region::Offset;
use crate::segment::{Segment, Sequel};
use crate::{Fault, Header, Seat, Shared, RETRIES};

const INDEX_BITS: u32 = 24;
pub(crate) const FIRST_POSITION: u32 = u32::MAX - 100;

// The words of a channel. All but the last change rarely.
/// The generation, over a phase.
pub(crate) const STATE: usize = 0;
pub(crate) const HEAD: usize = 1;
pub(crate) const TAIL: usize = 2;
/// The event of a message arriving.
pub(crate) const ARRIVAL: usize = 3;
/// The event of the head moving on.
pub(crate) const ROOM: usize = 4;
/// The event of the receivers ending.
pub(crate) const END: usize = 5;
/// The seat that last went to sleep for `ARRIVAL`. Its cache is the warmest.
pub(crate) const LAST_SLEEPER: usize = 6;
/// Why the channel was sealed.
const REASON: usize = 7;
/// The position that some receiver is spinning on, with bit 32 set; or zero.
pub(crate) const WATCHED: usize = 8;

pub(crate) const OPEN: u64 = 1;
const SEALED: u64 = 2;
const ENDED: u64 = 3;

/// The name of a channel: a place in the table, and a generation that is never used there again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ChannelId(u64);

impl ChannelId {
    /// The highest generation. It leaves a name's top bit clear.
    pub const LAST_GENERATION: u64 = u64::MAX >> (INDEX_BITS + 1);

    /// The channel that all threads of side `side` receive from.
    #[inline]
    pub const fn of_side(side: u32) -> Self {
        Self((side as u64) << INDEX_BITS | (side as usize % SIDES) as u64)
    }

    /// The inbox of one occupant of `seat`.
    pub fn of_seat(seat: Seat, generation: u64) -> Self {
        Self(generation << INDEX_BITS | (SIDES + seat.number()) as u64)
    }

    pub(crate) fn at(index: usize, generation: u64) -> Self {
        Self(generation << INDEX_BITS | index as u64)
    }

    pub(crate) fn generation(self) -> u64 {
        self.0 >> INDEX_BITS
    }

    /// Any word is safe to use as a channel.
    #[inline(always)]
    pub const fn from_raw(raw: u64) -> Self {
        Self(raw)
    }

    /// This name as a word.
    #[inline(always)]
    pub const fn raw(self) -> u64 {
        self.0
    }

    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        (self.0 & ((1 << INDEX_BITS) - 1)) as usize
    }

    /// Whether this names a seat's inbox, and not a side's channel or nothing.
    pub fn is_inbox(self) -> bool {
        (SIDES..CHANNELS).contains(&self.index())
    }

    /// The seat whose inbox this is.
    pub fn seat(self) -> Seat {
        Seat::new(self.index().wrapping_sub(SIDES))
    }

    #[inline(always)]
    pub(crate) fn exists(self) -> bool {
        self.index() < CHANNELS
    }

    #[inline(always)]
    pub(crate) fn word(self, word: usize) -> Offset {
        CHANNEL_TABLE + self.index() * CHANNEL_WORDS + word
    }

    #[inline(always)]
    pub(crate) fn state(self, phase: u64) -> u64 {
        self.0 >> INDEX_BITS << 2 | phase
    }
}

impl Shared {
    /// Opens `channel`, whose place in the table must be new or closed.
    pub fn open(&self, channel: ChannelId) -> Result<(), Fault> {
        let link = self.new_segment(self.layout.class(0), FIRST_POSITION)?.link();
        for (word, value) in [(HEAD, link), (TAIL, link), (REASON, 0), (WATCHED, 0)] {
            self.at(channel.word(word)).store(value);
        }
        self.at(channel.word(STATE)).swap(channel.state(OPEN));
        Ok(())
    }

    /// Whether `channel` takes messages.
    #[inline(always)]
    pub fn is_open(&self, channel: ChannelId) -> bool {
        self.at(channel.word(STATE)).load() == channel.state(OPEN)
    }

    /// Whether the receivers of `channel` have sent their last, or never existed.
    pub fn has_ended(&self, channel: ChannelId) -> bool {
        let state = self.at(channel.word(STATE)).load();
        !channel.exists() || (state != channel.state(OPEN) && state != channel.state(SEALED))
    }

    /// Whether `channel` has ever been opened. For a generation that was passed over, says yes.
    pub fn was_opened(&self, channel: ChannelId) -> bool {
        channel.exists() && self.at(channel.word(STATE)).load() >= channel.state(OPEN)
    }

    /// The reason that `channel` was sealed with, until its place is used again; otherwise zero.
    pub fn reason(&self, channel: ChannelId) -> u64 {
        let reason = self.at(channel.word(REASON)).load();
        let current = self.at(channel.word(STATE)).load() | ENDED == channel.state(ENDED);
        reason * u64::from(current)
    }

    /// Refuses further sends, and fails those that wait for room. Receivers can go on.
    pub fn refuse_sends(&self, channel: ChannelId, reason: u64) {
        self.at(channel.word(REASON)).store(reason);
        self.at(channel.word(STATE)).cas(channel.state(OPEN), channel.state(SEALED));
        self.wake_all(channel.word(ROOM));
    }

    /// Refuses further sends, and fails those who wait for a message from this channel's receivers.
    pub fn end(&self, channel: ChannelId) {
        self.at(channel.word(STATE)).swap(channel.state(ENDED));
        self.wake_all(channel.word(ROOM));
        self.wake_all(channel.word(END));
    }

    /// Ends `channel` and frees all that it holds. It must have no receiver left, so its segments
    /// need no hazard pointer; it may still have senders.
    pub fn close(&self, channel: ChannelId) {
        self.close_with(channel, &mut |_| {});
    }

    /// As [`close`](Self::close), showing `lost` each message that it throws away.
    pub fn close_with(&self, channel: ChannelId, lost: &mut dyn FnMut(Header)) {
        self.end(channel);
        self.at(channel.word(TAIL)).swap(0);
        let mut link = self.at(channel.word(HEAD)).swap(0);
        let start = (link >> 32) as u32;
        let advance = |link: u64| ((link >> 32) as u32).wrapping_sub(start) as i32;
        for _ in 0..crate::Limits::MAX_CAPACITY {
            let Ok(segment) = self.segment(link) else { return };
            let next = self.discard_segment(segment, lost);
            // Positions rise, and not as far as their wrap, so no cycle is followed twice.
            link = if advance(next) > advance(link) { next } else { 0 };
            if self.retire(segment.block) {
                self.reclaim(self.layout.class_of(segment.block));
            }
        }
    }

    /// Fixes the segment's end, frees what waits in it, and returns the link to the next.
    fn discard_segment(&self, mut segment: Segment, lost: &mut dyn FnMut(Header)) -> u64 {
        let mut link = 0;
        for _ in 0..RETRIES {
            match self.sequel(&mut segment) {
                Ok(Sequel::Open) => {
                    self.at(segment.next()).cas(segment.open(), segment.closed());
                }
                Ok(Sequel::Closed) => break,
                Ok(Sequel::Next(next)) => {
                    link = next;
                    break;
                }
                Err(_) => return 0,
            }
        }
        let mut entry = Entry::default();
        // The low half only: a receiver that was lost may have left a mark above it.
        let taken = u64::from(self.at(segment.taken()).load() as u32);
        for index in segment.index_of(taken).unwrap_or(segment.slots)..segment.slots {
            let slot = self.region.line(segment.slot(index));
            segment.skip(slot);
            let first = slot[0].load();
            if segment.holds_message(first) {
                entry.read(slot, first);
                self.discard(&entry);
                lost(entry.header());
            }
        }
        link
    }

    /// The position that the head or the tail has reached.
    fn position(
        &self,
        channel: ChannelId,
        end: usize,
        count: fn(&Segment) -> Offset,
    ) -> Option<u32> {
        for _ in 0..RETRIES {
            let link = self.at(channel.word(end)).load();
            let mut segment = self.segment(link).ok()?;
            let count = self.at(count(&segment)).load() as u32;
            let known = self.sequel(&mut segment).is_ok();
            // With no hazard pointer, these are this segment's only if it is still linked.
            if self.at(channel.word(end)).load() == link {
                return known.then(|| segment.position.wrapping_add(count.min(segment.limit())));
            }
        }
        None
    }

    /// The position of the next message to be taken from `channel`.
    pub fn head_position(&self, channel: ChannelId) -> Option<u32> {
        self.position(channel, HEAD, Segment::taken).filter(|_| !self.has_ended(channel))
    }

    /// About how many messages wait in `channel`: exact while nothing moves and none was skipped.
    pub fn depth(&self, channel: ChannelId) -> usize {
        match (self.position(channel, TAIL, Segment::claimed), self.head_position(channel)) {
            (Some(tail), Some(head)) => (tail.wrapping_sub(head) as i32).max(0) as usize,
            _ => 0,
        }
    }
}
