//! The senders that wait for room, in the order in which they came.
//!
//! A list is one word: the next *number* to hand out, and the number at the *front*. A waiter's
//! *place* is a word in a table that all lists share, found by hashing the list and the number. A
//! number whose place does not name it is a *gap*, which anyone may pass.
//!
//! A waiter (`port/waiter.rs`):
//! 1. takes the place of the next number, and only then hands that number out (`join`);
//! 2. if it is at the front or its place is `CALLED`, changes that to `TRYING` and tries to send;
//! 3. if that fails, clears `TRYING` by compare-and-swap, and sleeps only if that succeeds;
//! 4. in the end empties its place. If it was at the front, it calls the next waiter.
//!
//! Whoever makes room (`call_front`):
//! 1. makes the room, and then reads the list;
//! 2. passes any gaps, and marks the front's place `CALLED`;
//! 3. wakes its thread. For a task it marks the list for the host's monitor, which posts to the
//!    run queue of the task's side.
//!
//! So one wake serves one waiter, and no step waits for another thread. A front that stays `CALLED`
//! or `TRYING` has stalled, and the monitor takes its place away (`host/wait_lists.rs`).

use super::id::ChannelId;
use super::state::{ROOM, WAIT_LISTS};
use crate::bits::{bitmap_bit, halves, high_half};
use crate::region::access::Offset;
use crate::region::layout::{
    LISTS_PER_CHANNEL, MARKED_GROUPS, MARKED_LISTS, PLACES, PLACE_TABLE, SIDES, TASK_CALLED,
};
use crate::region::shared::Shared;
use crate::region::thread::ThreadRecord;
use crate::wait::event::Interest;

// A place holds, from its lowest bit: these flags, its owner, and a tag.
/// There may be room, and the owner has not looked since.
pub(crate) const CALLED: u64 = 1;
/// The owner is awake.
pub(crate) const TRYING: u64 = 2;
/// The owner waits for the region's memory, and not for its channel to move.
pub(crate) const WANTS_MEMORY: u64 = 4;
const OWNER_SHIFT: u32 = 3;
/// In an owner, beside the index of a side. Without it, the owner is a thread's record.
const IS_TASK: u64 = 1 << 16;
const TAG_SHIFT: u32 = OWNER_SHIFT + 17;
/// A tag is a set bit, this many bits of the number, and the list's index.
const NUMBER_BITS: u32 = 18;

/// The most steps in one operation on a list. The monitor passes a longer run of gaps.
const MAX_STEPS: usize = 256;

/// What a list's waiters lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    /// A slot in the channel.
    Slots,
    /// Memory for the payload of a message to the channel.
    Payloads,
    /// Memory for a result of the mailbox's actor.
    Results,
}

impl Resource {
    #[cfg(any(test, feature = "host"))]
    pub(crate) const ALL: [Self; LISTS_PER_CHANNEL] = [Self::Slots, Self::Payloads, Self::Results];
}

/// One of a channel's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitList {
    pub(crate) channel: ChannelId,
    pub(crate) resource: Resource,
}

/// Whom to wake for a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Thread(ThreadRecord),
    /// A task of the side with this index.
    Task(u32),
}

impl Owner {
    pub(crate) fn task_of(side: u32) -> Self {
        Self::Task((side as usize % SIDES) as u32)
    }

    fn to_bits(self) -> u64 {
        let owner = match self {
            Self::Thread(record) => record.number() as u64,
            Self::Task(side) => IS_TASK | u64::from(side),
        };
        owner << OWNER_SHIFT
    }

    pub(crate) fn of(word: u64) -> Self {
        let owner = word >> OWNER_SHIFT;
        match owner & IS_TASK {
            0 => Self::Thread(ThreadRecord::new((owner % IS_TASK) as usize)),
            _ => Self::task_of((owner % IS_TASK) as u32),
        }
    }
}

/// One number in one list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) list: WaitList,
    pub(crate) number: u32,
}

impl WaitList {
    pub(crate) fn slots(channel: ChannelId) -> Self {
        Self { channel, resource: Resource::Slots }
    }

    /// Those who wait to send bytes to `channel`.
    #[inline(always)]
    pub fn payloads(channel: ChannelId) -> Self {
        Self { channel, resource: Resource::Payloads }
    }

    /// The results that wait to leave the actor of `mailbox`.
    #[inline(always)]
    pub fn results(mailbox: ChannelId) -> Self {
        Self { channel: mailbox, resource: Resource::Results }
    }

    pub(crate) fn index(self) -> usize {
        self.channel.index() * LISTS_PER_CHANNEL + self.resource as usize
    }

    fn ends(self) -> Offset {
        self.channel.word(WAIT_LISTS + self.resource as usize)
    }
}

impl Place {
    /// Names this place among all that are taken.
    pub(crate) fn tag(self) -> u64 {
        let number = u64::from(self.number) % (1 << NUMBER_BITS);
        ((self.list.index() as u64) << NUMBER_BITS | number) << 1 | 1
    }

    /// Fibonacci hashing spreads one list's numbers evenly, and so they seldom meet each other.
    pub(crate) fn offset(self) -> Offset {
        let key = halves(self.list.index() as u32, self.number);
        PLACE_TABLE
            + (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - PLACES.ilog2())) as usize
    }
}

impl Shared {
    /// The place at the front of `list`, and how many numbers are in the list, gaps included.
    pub(crate) fn front(&self, list: WaitList) -> (Place, u32) {
        let ends = self.at(list.ends()).load();
        (Place { list, number: ends as u32 }, high_half(ends).wrapping_sub(ends as u32))
    }

    pub(crate) fn has_waiters(&self, list: WaitList) -> bool {
        self.front(list).1 != 0
    }

    /// The word of `place`, unless it is a gap.
    pub(crate) fn occupant(&self, place: Place) -> Option<u64> {
        Some(self.at(place.offset()).load()).filter(|word| word >> TAG_SHIFT == place.tag())
    }

    /// Moves the front past `place`, which is a gap, unless the list has changed meanwhile.
    pub(crate) fn pass(&self, place: Place) {
        let ends = self.at(place.list.ends());
        let old = ends.load();
        // A waiter that failed to join has a number that may not have been handed out.
        if old as u32 == place.number && high_half(old) != place.number {
            ends.cas(old, halves(high_half(old), place.number.wrapping_add(1)));
        }
    }

    /// The waiter's step 1. Gives no place if the table is nearly full.
    pub(crate) fn join(&self, list: WaitList, owner: Owner) -> Option<Place> {
        let ends = self.at(list.ends());
        for _ in 0..MAX_STEPS {
            let place = Place { list, number: high_half(ends.load()) };
            let word = place.tag() << TAG_SHIFT | owner.to_bits() | TRYING;
            let is_taken = self.at(place.offset()).cas(0, word);
            // A number that was handed out before its place was taken may have been passed as a gap.
            let now = ends.load();
            let is_next = high_half(now) == place.number;
            // This also steps over a place that another waiter has, in this list or in another.
            let is_handed_out = is_next && ends.cas(now, now.wrapping_add(halves(1, 0)));
            if is_taken && is_handed_out {
                if now as u32 != place.number {
                    self.mark_for_monitor(list);
                }
                return Some(place);
            }
            if is_taken {
                self.leave(place, None, || true);
            }
        }
        None
    }

    /// Empties `place`, and returns what it held.
    pub(crate) fn vacate(&self, place: Place) -> Option<u64> {
        (0..MAX_STEPS)
            .map_while(|_| self.occupant(place))
            .find(|&word| self.at(place.offset()).cas(word, 0))
    }

    /// The waiter's step 4. `has_room` may say no only if more room is sure to come, with a call.
    /// Returns what [`call_front_as`](Self::call_front_as) does.
    pub(crate) fn leave(
        &self,
        place: Place,
        caller: Option<Owner>,
        has_room: impl FnOnce() -> bool,
    ) -> Option<Place> {
        self.vacate(place);
        if self.front(place.list).0 != place {
            return None;
        }
        self.pass(place);
        has_room().then(|| self.call_front_as(place.list, caller))?
    }

    /// Has the first waiter in `list`, if there is one, try again.
    #[inline]
    pub fn call_front(&self, list: WaitList) {
        if list.channel.exists() && self.has_waiters(list) {
            self.call_front_as(list, None);
        }
    }

    /// Steps 2 and 3. If the front is a task of the same side as `caller`, that is left to wake it,
    /// and gets its place.
    #[cold]
    fn call_front_as(&self, list: WaitList, caller: Option<Owner>) -> Option<Place> {
        for _ in 0..MAX_STEPS {
            let (place, len) = self.front(list);
            if len == 0 {
                return None;
            }
            let Some(word) = self.occupant(place) else {
                self.pass(place);
                continue;
            };
            if !self.at(place.offset()).cas(word, word | CALLED) {
                continue;
            }
            match Owner::of(word) {
                Owner::Thread(record) => {
                    // The list is read again: one who joined before the call saw no stalled front.
                    if self.front(list).1 > 1 {
                        self.mark_for_monitor(list);
                    }
                    self.wake_waiter(record, list);
                }
                task if Some(task) == caller => {
                    self.mark_for_monitor(list);
                    return Some(place);
                }
                Owner::Task(_) => {
                    self.mark_for_monitor(list);
                    self.wake_all(TASK_CALLED);
                }
            }
            return None;
        }
        self.mark_for_monitor(list);
        None
    }

    pub(crate) fn wake_waiter(&self, record: ThreadRecord, list: WaitList) {
        self.wake_if_waiting(record, list.channel.word(ROOM), Interest::WANTED);
    }

    /// Has the monitor look at `list`. Each bit of the groups stands for 64 words of the lists'.
    pub(crate) fn mark_for_monitor(&self, list: WaitList) {
        let (index, group) = (list.index(), list.index() / (64 * 64));
        self.at(MARKED_LISTS + index / 64).set_bits(bitmap_bit(index));
        self.at(MARKED_GROUPS + group / 64).set_bits(bitmap_bit(group));
        self.call_monitor();
    }
}
