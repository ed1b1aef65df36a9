//! The names of channels.

use crate::region::access::Offset;
use crate::region::layout::{
    CHANNELS, CHANNEL_TABLE, CHANNEL_WORDS, MAILBOXES, MAX_THREADS, SIDES,
};
use crate::region::thread::ThreadRecord;

/// A name is a generation above an index of this many bits.
const INDEX_BITS: u32 = 24;
/// A channel's `STATE` word is its generation above a phase of this many bits.
const PHASE_BITS: u32 = 2;

/// The name of a channel: an index in the table, and a generation that is never used there again.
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

    /// The inbox of the thread that has `record` in this generation.
    pub fn of_thread(record: ThreadRecord, generation: u64) -> Self {
        Self(generation << INDEX_BITS | (SIDES + record.number()) as u64)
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

    pub(crate) fn is_side(self) -> bool {
        self.index() < SIDES
    }

    /// Whether this names a thread's inbox, and not a side's channel or nothing.
    pub fn is_inbox(self) -> bool {
        (SIDES..CHANNELS).contains(&self.index())
    }

    /// The record of the thread whose inbox this is.
    pub fn thread_record(self) -> ThreadRecord {
        ThreadRecord::new(self.index().wrapping_sub(SIDES))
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
        self.0 >> INDEX_BITS << PHASE_BITS | phase
    }

    /// The generation in a channel's `STATE` word.
    #[inline(always)]
    pub(crate) fn generation_in(state: u64) -> u64 {
        state >> PHASE_BITS
    }

    /// The name of mailbox `number` of `side`, in one generation.
    #[inline]
    pub(crate) fn of_mailbox(side: u32, number: usize, generation: u64) -> Self {
        Self::at(
            SIDES + MAX_THREADS + side as usize % SIDES * MAILBOXES + number % MAILBOXES,
            generation,
        )
    }

    /// Whether this mailbox belongs to `side`, or to another side with the same index.
    pub fn is_mailbox_of(self, side: u32) -> bool {
        self.index() == Self::of_mailbox(side, self.mailbox_number(), 0).index()
    }

    /// The index in the tables of the side that this mailbox belongs to.
    #[inline(always)]
    pub(crate) fn side_index(self) -> usize {
        self.index().wrapping_sub(SIDES + MAX_THREADS) / MAILBOXES % SIDES
    }

    /// This mailbox's number within its side.
    #[inline]
    pub fn mailbox_number(self) -> usize {
        self.index().wrapping_sub(SIDES + MAX_THREADS) % MAILBOXES
    }

    /// A name for the same place, under which no mailbox is ever open.
    #[must_use]
    pub fn never_opened(self) -> Self {
        Self::at(self.index(), 0)
    }

    /// The first mailbox number that is free for an actor.
    pub const FIRST_ACTOR: usize = 2;

    /// The run queue of `side`.
    #[inline]
    pub fn run_queue(side: u32) -> Self {
        Self::of_mailbox(side, 0, side.into())
    }

    /// The host's channel for log records.
    pub fn log() -> Self {
        Self::of_mailbox(0, 1, 0)
    }

    pub(crate) fn is_run_queue(self) -> bool {
        self.index() >= SIDES + MAX_THREADS && self.mailbox_number() == 0
    }
}
