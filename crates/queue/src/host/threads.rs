//! Preparing, stopping and observing the threads that use the region.

use crate::bits::bitmap_bit;
use crate::fault::RETRIES;
use crate::region::layout::{LIVE_RECORDS, RECORDS_USED};
use crate::region::shared::Shared;
use crate::region::thread::{
    ThreadRecord, COUNTERS, DECLARED, HAZARDS, IDLE_REPORT, IDLE_REQUEST, STOP,
};

/// What one thread has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MessageCounts {
    /// Messages sent.
    pub sent: u64,
    /// Messages received.
    pub received: u64,
}

impl Shared {
    /// Readies an unused record for a new thread.
    pub fn prepare_record(&self, record: ThreadRecord) {
        let counters = COUNTERS.into_iter().flat_map(|sent| [sent, sent + 1]);
        for word in [STOP, IDLE_REQUEST, IDLE_REPORT].into_iter().chain(counters) {
            self.at(record.word(word)).store(0);
        }
        self.at(LIVE_RECORDS + record.number() / 64).set_bits(bitmap_bit(record.number()));
        let needed = record.number() as u64 + 1;
        for _ in 0..RETRIES {
            let seen = self.at(RECORDS_USED).load();
            if seen >= needed || self.at(RECORDS_USED).cas(seen, needed) {
                return;
            }
        }
    }

    /// Clears what the thread of `record` left behind, however it ended.
    pub fn clear_record(&self, record: ThreadRecord) {
        (0..HAZARDS).for_each(|hazard| self.at(record.word(hazard)).store(0));
        self.withdraw(record);
        self.at(LIVE_RECORDS + record.number() / 64).clear_bits(bitmap_bit(record.number()));
    }

    /// Tells the thread of `record` to stop, and wakes it.
    pub fn stop_thread(&self, record: ThreadRecord) {
        self.at(record.word(STOP)).swap(1);
        self.wake_thread(record);
    }

    /// Asks the thread of `record` to report when it next finds nothing to receive.
    pub fn request_idle_report(&self, record: ThreadRecord) {
        self.at(record.word(IDLE_REQUEST)).add(1);
        self.wake_thread(record);
    }

    /// Whether the thread of `record` has answered the last
    /// [`request_idle_report`](Self::request_idle_report).
    pub fn has_reported_idle(&self, record: ThreadRecord) -> bool {
        self.at(record.word(IDLE_REPORT)).load() == self.at(record.word(IDLE_REQUEST)).load()
    }

    /// The counters of `record`.
    pub fn message_counts(&self, record: ThreadRecord) -> MessageCounts {
        let sum = |which| {
            let [messages, calls] = COUNTERS.map(|sent| self.at(record.word(sent + which)).load());
            messages.wrapping_add(calls)
        };
        MessageCounts { sent: sum(0), received: sum(1) }
    }

    /// Whether the thread of `record` is a declared sleeper.
    pub fn is_asleep(&self, record: ThreadRecord) -> bool {
        self.at(record.word(DECLARED)).load() != 0
    }
}
