//! One thread's place at the tail of one channel. The protocol is in `channel.rs`.

use crate::channel::{Segment, ARRIVAL, HEAD, LAST_SLEEPER, NO_NEXT, TAIL, WATCHED};
use crate::entry::{Entry, SKIPPED, VACANT};
use crate::layout::{Class, SEGMENT_CLASSES};
use crate::region::Offset;
use crate::{ChannelId, Fault, Seat, Shared, RETRIES};

/// How many slots ahead a streaming sender asks for a line.
const PREFETCH_AHEAD: u32 = 8;

pub(crate) struct Sender {
    pub(crate) channel: ChannelId,
    hazard: Offset,
    /// A segment of `channel` that `hazard` protects.
    segment: Option<Segment>,
    /// The channel's head as it was when the channel was last found full.
    pub(crate) full_at: u64,
}

impl Sender {
    pub(crate) fn new(hazard: Offset, channel: ChannelId) -> Self {
        Self { channel, hazard, segment: None, full_at: 0 }
    }

    pub(crate) fn turn_to(&mut self, channel: ChannelId) {
        *self = Self::new(self.hazard, channel);
    }

    /// Publishes one or more of `entries`, from the front, wakes a receiver if need be, and
    /// returns how many. `entries` must not be empty.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        shared: &Shared,
        entries: &[Entry],
        streaming: bool,
    ) -> Result<usize, Fault> {
        match self.push_here(shared, entries, streaming)? {
            0 => self.push_onward(shared, entries),
            pushed => Ok(pushed),
        }
    }

    /// Steps 1 and 2, in the segment at hand. Returns zero if that took nothing.
    #[inline(always)]
    fn push_here(
        &self,
        shared: &Shared,
        entries: &[Entry],
        streaming: bool,
    ) -> Result<usize, Fault> {
        let Some(segment) = &self.segment else { return Ok(0) };
        if !shared.is_open(self.channel) {
            return Err(Fault::Closed);
        }
        let first = shared.at(segment.claimed()).add(entries.len() as u64);
        if first >= segment.slots.into() {
            return Ok(0);
        }
        let first = first as u32;
        let mut pushed = 0;
        for (entry, index) in entries.iter().zip(first..segment.slots) {
            let slot = segment.slot(index);
            if streaming && index + PREFETCH_AHEAD < segment.slots {
                shared.region.prefetch_for_write(segment.slot(index + PREFETCH_AHEAD));
            }
            entry.write_body(shared, slot);
            if !shared.at(slot).cas(VACANT, entry.0[0]) {
                abandon(shared, segment, index + 1, entries.len() - pushed - 1);
                break;
            }
            pushed += 1;
        }
        if pushed != 0 {
            announce(
                shared,
                self.channel,
                segment.position.wrapping_add(first + pushed as u32 - 1),
            );
        }
        Ok(pushed)
    }

    #[cold]
    fn push_onward(&mut self, shared: &Shared, entries: &[Entry]) -> Result<usize, Fault> {
        let (channel, Some(first)) = (self.channel, entries.first()) else { return Ok(0) };
        for _ in 0..RETRIES {
            match self.segment {
                None if !channel.exists() || !shared.is_open(channel) => return Err(Fault::Closed),
                // `push_here` then checks the state, and so that this tail was our generation's.
                None => self.segment = shared.protect(self.hazard, channel.word(TAIL))?,
                Some(segment) if shared.at(segment.claimed()).load() < segment.slots.into() => {}
                Some(segment) => {
                    if self.extend(shared, &segment, first)? {
                        return Ok(1);
                    }
                }
            }
            match self.push_here(shared, entries, false)? {
                0 => {}
                pushed => return Ok(pushed),
            }
        }
        Err(Fault::Corrupt)
    }

    /// Step 3. Returns whether `entry` was published.
    fn extend(&mut self, shared: &Shared, last: &Segment, entry: &Entry) -> Result<bool, Fault> {
        let mut linked = false;
        if shared.at(last.next()).load() == 0 {
            self.check_room(shared, last)?;
            let fresh = shared.new_segment(next_class(shared, last), last.end())?;
            entry.write_body(shared, fresh.slot(0));
            shared.at(fresh.slot(0)).store(entry.0[0]);
            shared.at(fresh.claimed()).store(1);
            linked = shared.at(last.next()).cas(0, fresh.link());
            if linked {
                announce(shared, self.channel, last.end());
            } else {
                shared.free(fresh.block);
            }
        }
        self.segment = None;
        match shared.at(last.next()).load() {
            NO_NEXT if !linked => return Err(Fault::Closed),
            next => shared.at(self.channel.word(TAIL)).cas(last.link(), next),
        };
        Ok(linked)
    }

    /// A channel is full when the segments behind its head hold `capacity` slots.
    fn check_room(&mut self, shared: &Shared, last: &Segment) -> Result<(), Fault> {
        self.full_at = shared.at(self.channel.word(HEAD)).load();
        if !shared.is_open(self.channel) {
            return Err(Fault::Closed);
        }
        // Negative if the head has already passed `last`.
        let waiting = last.end().wrapping_sub(shared.segment(self.full_at)?.end()) as i32;
        match i64::from(waiting) < shared.layout.limits().capacity as i64 {
            true => Ok(()),
            false => Err(Fault::Full),
        }
    }
}

/// Each segment is a size larger than the last, up to a quarter of the channel's capacity.
fn next_class<'a>(shared: &'a Shared, last: &Segment) -> &'a Class {
    let class = shared.layout.class_of(last.block);
    let larger = shared.layout.class((class.number + 1).min(SEGMENT_CLASSES - 1));
    match larger.slots() as usize <= shared.layout.limits().capacity / 4 {
        true => larger,
        false => class,
    }
}

/// Marks up to `count` claimed slots skipped, so that no receiver need wait to find that out.
#[cold]
fn abandon(shared: &Shared, segment: &Segment, first: u32, count: usize) {
    for index in (first..segment.slots).take(count) {
        shared.at(segment.slot(index)).swap(SKIPPED);
    }
}

/// Wakes a sleeper for the message at `position`, unless a spinning receiver answers for it.
#[inline(always)]
fn announce(shared: &Shared, channel: ChannelId, position: u32) {
    if shared.has_sleepers(channel.word(ARRIVAL)) {
        let watched = shared.at(channel.word(WATCHED)).load();
        if watched == 0 || ((watched as u32).wrapping_sub(position) as i32) < 0 {
            wake_receiver(shared, channel);
        }
    }
}

#[cold]
pub(crate) fn wake_receiver(shared: &Shared, channel: ChannelId) {
    let likely = Seat::new(shared.at(channel.word(LAST_SLEEPER)).load() as usize);
    shared.wake_one(channel.word(ARRIVAL), likely);
}
