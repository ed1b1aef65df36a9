//! A thread's record in the region: its hazard pointers, its futex, the host's requests to it,
//! and its counters.

use super::access::Offset;
use super::layout::{
    scaled, APART, LIVE_RECORDS, MAX_THREADS, RECORDS_USED, RECORD_TABLE, RECORD_WORDS,
};
use super::shared::Shared;
use crate::bits::ones;

/// The channels that a thread can send to in turn without moving a hazard pointer.
pub(crate) const SENDERS: usize = scaled(8, 1);
/// One for each sender, one for the inbox and one for the side's channel.
pub(crate) const PORT_HAZARDS: usize = SENDERS + 2;
/// A thread has a port for messages and another for calls.
pub(crate) const HAZARDS: usize = scaled(2, 1) * PORT_HAZARDS;

// The words of a record, after its hazard pointers. Those that change with every message have a
// line to themselves.
const WAITING: usize = scaled(3 * APART, HAZARDS);
/// The futex word.
pub(crate) const FUTEX: usize = WAITING;
/// Nonzero while the thread is a declared sleeper, and different each time.
pub(crate) const DECLARED: usize = WAITING + 1;
/// Three words that name the events that it waits for.
pub(crate) const EVENTS: usize = WAITING + 2;
pub(crate) const INTEREST: usize = WAITING + 5;
pub(crate) const STOP: usize = WAITING + 6;
/// How many times the host has asked the thread to report when it is idle.
pub(crate) const IDLE_REQUEST: usize = WAITING + 7;
/// Messages sent and then messages received, by each of the two ports.
pub(crate) const COUNTERS: [usize; 2] = [WAITING + 8, WAITING + scaled(12, 8)];
/// The value of `IDLE_REQUEST` when the thread last found nothing to do.
pub(crate) const IDLE_REPORT: usize = WAITING + 10;
/// The last value of `DECLARED` that was not zero.
pub(crate) const DECLARATIONS: usize = WAITING + 11;

/// Names the record that one thread has in the region. The host hands these out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadRecord(u32);

impl ThreadRecord {
    /// The record numbered `number`, modulo [`MAX_THREADS`].
    pub fn new(number: usize) -> Self {
        Self((number % MAX_THREADS) as u32)
    }

    /// This record's number.
    pub fn number(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub(crate) fn word(self, word: usize) -> Offset {
        RECORD_TABLE + self.number() * RECORD_WORDS + word
    }
}

impl Shared {
    /// Every record that is in use. A record is marked so before its thread first writes to it.
    pub(crate) fn records(&self) -> impl Iterator<Item = ThreadRecord> + '_ {
        let used = self.at(RECORDS_USED).load().min(MAX_THREADS as u64) as usize;
        (0..used.div_ceil(64)).flat_map(move |word| {
            ones(self.at(LIVE_RECORDS + word).load())
                .map(move |bit| ThreadRecord::new(word * 64 + bit))
        })
    }

    /// Whether the host has told the thread of `record` to stop.
    #[inline(always)]
    pub fn is_told_to_stop(&self, record: ThreadRecord) -> bool {
        self.at(record.word(STOP)).load() != 0
    }
}
