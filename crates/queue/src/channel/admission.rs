//! Whether a channel has room for a message: by count, and by bytes.
//!
//! A sender asks about slots only when it must link a segment, so a turn in the list of those who
//! wait for slots is worth a whole segment.
//!
//! A channel counts the bytes of its large payloads, from their send until they are received. An
//! actor counts its large results in the same way. Such a *backlog* may grow only in proportion to
//! the memory that is still free, so it always leaves some for the others. Small payloads need no
//! count, since the limit on their number keeps them to a fraction of the region.

use super::id::ChannelId;
use super::state::{BACKLOGS, HEAD, TAIL};
use super::wait_list::{Resource, WaitList};
use crate::bits::high_half;
use crate::fault::Fault;
use crate::memory::cache::BlockCache;
use crate::region::layout::{Block, Class, CELLS, LINE};
use crate::region::shared::Shared;
use crate::sync::Word;

/// Payloads are small if as many as there can be would take less than this fraction of the region.
const SMALL_FRACTION: usize = 8;
/// About how far a small capacity can be passed.
const CAPACITY_SLACK: usize = 32;
/// An actor's results may take this many times the free memory, and a channel's payloads only as
/// much as is free. Callers may collect results in any order, so a wait for them is the last resort.
/// The results that are counted with a run queue are being waited for, and so need no such share.
const RESULT_SHARE: usize = 7;

/// What a send may do that others may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// It goes behind those who wait.
    Newcomer,
    /// It will not wait, so no waiter may hold it up. It takes what room there is.
    Immediate,
    /// Its turn has come.
    Front,
    /// Another took the room on its turn. It may pass the capacity by one segment.
    Overtaken,
    /// It cannot be taken back, and always goes in. Its sender has a bound of its own.
    Forced,
}

/// Why a send was refused with [`Fault::Full`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortage {
    pub(crate) list: WaitList,
    pub(crate) cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// Others were waiting first.
    Waiters,
    /// The backlog is too long. The list is called when it shrinks.
    Backlog,
    /// The region cannot give `bytes` without passing `ceiling`.
    Memory { bytes: usize, ceiling: usize },
}

impl Cause {
    /// For a backlog that may grow once it has shrunk, or once anything else has freed memory.
    fn any_memory(shared: &Shared) -> Self {
        Self::Memory { bytes: 1, ceiling: shared.counted_bytes() }
    }
}

/// How one port's sends are admitted.
#[derive(Default)]
pub(crate) struct Admission {
    /// Set for one attempt. Otherwise a send is a newcomer.
    pub(crate) priority: Option<Priority>,
    /// Why the last refusal was made.
    pub(crate) shortage: Option<Shortage>,
    /// Whether the port's thread runs handlers. Their mailboxes may hold the very memory that they
    /// need in order to finish.
    pub(crate) runs_handlers: bool,
}

impl Admission {
    fn priority(&self) -> Priority {
        self.priority.unwrap_or(Priority::Newcomer)
    }

    fn refuse<T>(&mut self, list: WaitList, cause: Cause) -> Result<T, Fault> {
        self.shortage = Some(Shortage { list, cause });
        Err(Fault::Full)
    }

    /// Decides whether `channel`, with `waiting` slots behind its head segment, may have another
    /// segment. It gets one of `wanted`, or of the smallest class if memory is short.
    pub(crate) fn admit_segment<'a>(
        &mut self,
        shared: &'a Shared,
        channel: ChannelId,
        waiting: usize,
        wanted: &'a Class,
    ) -> Result<&'a Class, Fault> {
        let (list, priority) = (WaitList::slots(channel), self.priority());
        let (capacity, smallest) = (shared.layout.limits().capacity, shared.layout.class(0));
        // A run queue needs no capacity: each entry stands for an actor or an awaited call, and the
        // numbers of those are limited.
        let is_exempt = priority == Priority::Forced || channel.is_run_queue();
        let extra = if priority == Priority::Overtaken { wanted.slots() as usize } else { 0 };
        if !is_exempt && waiting >= capacity + extra {
            return self.refuse(list, Cause::Backlog);
        }
        if !is_exempt && priority == Priority::Newcomer && shared.has_waiters(list) {
            return self.refuse(list, Cause::Waiters);
        }
        let gets_smallest = is_exempt || waiting <= extra;
        if gets_smallest && wanted.number == smallest.number {
            return Ok(smallest);
        }
        match shared.affords_segment(wanted, waiting * LINE * 8) {
            true => Ok(wanted),
            false if gets_smallest => Ok(smallest),
            false => self.refuse(list, Cause::any_memory(shared)),
        }
    }

    /// Decides whether the backlog of `list` may grow by a block of `bytes`, of which `to_take` are
    /// not yet allocated. Returns the backlog.
    fn admit_bytes(
        &mut self,
        shared: &Shared,
        list: WaitList,
        bytes: usize,
        to_take: usize,
    ) -> Result<usize, Fault> {
        if self.priority() == Priority::Forced || !shared.is_large(list, bytes) {
            return Ok(0);
        }
        shared.check_open(list)?;
        let backlog = (shared.backlog_word(list).load() as i64).max(0) as usize;
        let goes_behind_waiters = match self.priority() {
            Priority::Newcomer => true,
            Priority::Immediate => backlog != 0,
            _ => false,
        };
        if goes_behind_waiters && shared.has_waiters(list) {
            return self.refuse(list, Cause::Waiters);
        }
        let is_of_actor = list.resource == Resource::Results && !list.channel.is_run_queue();
        let factor = if is_of_actor { RESULT_SHARE } else { 1 };
        let fits = |free: usize| backlog + bytes <= factor * free.saturating_sub(to_take);
        if backlog == 0 || fits(shared.spare_bytes()) {
            return Ok(backlog);
        }
        let cause = Cause::any_memory(shared);
        match fits(shared.layout.limits().memory.saturating_sub(backlog)) {
            // Memory may have been freed before `cause` noted how much is in use.
            true if fits(shared.spare_bytes()) => Ok(backlog),
            true => self.refuse(list, cause),
            false => self.refuse(list, Cause::Backlog),
        }
    }

    /// A block for `len` bytes that will join the backlog of `list`.
    #[inline(never)]
    pub(crate) fn take_block(
        &mut self,
        cache: &BlockCache,
        list: WaitList,
        len: usize,
    ) -> Result<Block, Fault> {
        let shared = &*cache.shared;
        if len > shared.layout.limits().payload {
            return Err(Fault::TooLarge(len));
        }
        let bytes = shared.layout.payload_class(len).bytes();
        let excess = match (self.admit_bytes(shared, list, bytes, bytes)?, list.resource) {
            (0, Resource::Results) => shared.layout.largest_block(),
            (0, _) if self.runs_handlers => bytes,
            _ => 0,
        };
        let ceiling = shared.layout.limits().memory + excess;
        match cache.take(len, ceiling) {
            Err(Fault::Exhausted) => {
                shared.check_open(list)?;
                self.refuse(list, Cause::Memory { bytes, ceiling })
            }
            taken => taken,
        }
    }

    /// Decides whether `block`, which the sender already has, may join the backlog of `list`.
    #[inline(never)]
    pub(crate) fn admit_block(
        &mut self,
        shared: &Shared,
        list: WaitList,
        block: Block,
    ) -> Result<(), Fault> {
        self.admit_bytes(shared, list, shared.layout.class_of(block).bytes(), 0).map(drop)
    }
}

/// The backlog that a message's block is counted in, as the last two words of its entry.
#[derive(Clone, Copy, Default)]
pub(crate) struct Charge(pub(crate) [u64; 2]);

impl Charge {
    #[inline(always)]
    pub(crate) fn to(list: WaitList) -> Self {
        Self([list.channel.raw(), list.resource as u64])
    }

    #[inline(always)]
    pub(crate) fn list(self) -> Option<WaitList> {
        let resource = [Resource::Payloads, Resource::Results]
            .into_iter()
            .find(|&resource| resource as u64 == self.0[1])?;
        Some(WaitList { channel: ChannelId::from_raw(self.0[0]), resource })
    }
}

impl Shared {
    #[inline]
    fn is_large(&self, list: WaitList, bytes: usize) -> bool {
        let limits = self.layout.limits();
        let most = match list.resource {
            Resource::Results => CELLS,
            _ => limits.capacity + CAPACITY_SLACK,
        };
        bytes * most > limits.memory / SMALL_FRACTION
    }

    /// Fails if the waiters of `list` can never send. An actor that is stopping still has results.
    pub(crate) fn check_open(&self, list: WaitList) -> Result<(), Fault> {
        let is_open = list.channel.exists()
            && (list.resource == Resource::Results || self.is_open(list.channel));
        is_open.then_some(()).ok_or(Fault::Closed)
    }

    fn backlog_word(&self, list: WaitList) -> &Word {
        self.at(list.channel.word(BACKLOGS + usize::from(list.resource == Resource::Results)))
    }

    /// Counts `block` in the backlog of `list`, if it is large.
    #[inline]
    pub(crate) fn charge(&self, list: WaitList, block: Block) -> Charge {
        let bytes = self.layout.class_of(block).bytes();
        if !self.is_large(list, bytes) || self.has_ended(list.channel) {
            return Charge::default();
        }
        self.backlog_word(list).add(bytes as u64);
        Charge::to(list)
    }

    /// Undoes `charge`, which may be the host's invention. Opening a channel clears its backlogs.
    #[inline]
    pub(crate) fn refund(&self, charge: Charge, block: Block) {
        let Some(list) = charge.list() else { return };
        if !self.has_ended(list.channel) {
            self.backlog_word(list).sub(self.layout.class_of(block).bytes() as u64);
            self.call_front(list);
        }
    }

    /// The slots from the end of the head segment of `channel` to position `end`. If that is not
    /// zero, the head has yet to move, and its list will then be called.
    pub(crate) fn slots_before(&self, channel: ChannelId, end: u32) -> Result<usize, Fault> {
        let head = self.at(channel.word(HEAD));
        let link = head.load();
        if !self.is_open(channel) {
            return Err(Fault::Closed);
        }
        let head_end = high_half(self.at(self.segment(link)?.next()).load());
        // Negative if the head has already passed `end`.
        let waiting = (end.wrapping_sub(head_end) as i32).max(0) as usize;
        // No hazard pointer protects the head, so `head_end` is stale if the head has moved. But in
        // that case there is room anyway.
        Ok(if waiting != 0 && head.load() == link { waiting } else { 0 })
    }

    /// As `slots_before`, up to the end of the tail segment. It is zero if anything is amiss.
    pub(crate) fn slots_waiting(&self, channel: ChannelId) -> usize {
        let tail = self.at(channel.word(TAIL));
        let count = || {
            let link = tail.load();
            let end = high_half(self.at(self.segment(link).ok()?.next()).load());
            (tail.load() == link).then(|| self.slots_before(channel, end).ok())
        };
        // A tail that has just moved is read again, or a full channel would seem empty.
        count().or_else(count).flatten().unwrap_or(0)
    }
}
