//! A thread's record in the region: its hazard pointers, its bell, its orders and its counters.

use super::access::Offset;
use super::layout::{scaled, APART, MAX_THREADS, RECORDS_USED, RECORD_TABLE, RECORD_WORDS};
use super::shared::Shared;

/// The channels that a thread can send to in turn without moving a hazard pointer.
pub(crate) const SENDERS: usize = scaled(8, 1);
/// One for each sender, one for the inbox and one for the side's channel.
pub(crate) const PORT_HAZARDS: usize = SENDERS + 2;
/// A seat has a port for messages and another for calls.
pub(crate) const HAZARDS: usize = scaled(2, 1) * PORT_HAZARDS;

// The words of a seat, after its hazard pointers. Those that change with every message have a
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
pub(crate) const IDLE_REQUEST: usize = WAITING + 7;
/// Messages sent and then messages received, by each of the two ports.
pub(crate) const COUNTERS: [usize; 2] = [WAITING + 8, WAITING + scaled(12, 8)];
/// The last roll call that the thread has answered.
pub(crate) const IDLE_REPORT: usize = WAITING + 10;
pub(crate) const DECLARATIONS: usize = WAITING + 11;

/// The number of a thread's record. The host hands these out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadRecord(u32);

impl ThreadRecord {
    /// The seat numbered `number`, modulo [`MAX_THREADS`].
    pub fn new(number: usize) -> Self {
        Self((number % MAX_THREADS) as u32)
    }

    /// This seat's number.
    pub fn number(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub(crate) fn word(self, word: usize) -> Offset {
        RECORD_TABLE + self.number() * RECORD_WORDS + word
    }
}

impl Shared {
    /// Every seat that has ever been taken.
    pub(crate) fn records(&self) -> impl Iterator<Item = ThreadRecord> {
        (0..self.at(RECORDS_USED).load().min(MAX_THREADS as u64) as usize).map(ThreadRecord::new)
    }

    /// Whether [`stop_thread`](Self::stop_thread) has been called for the thread on `record`.
    #[inline(always)]
    pub fn is_told_to_stop(&self, record: ThreadRecord) -> bool {
        self.at(record.word(STOP)).load() != 0
    }
}
