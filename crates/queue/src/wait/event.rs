//! Sleeping and waking.
//!
//! An event is a word that counts the threads that wait for it. A thread sleeps on its own futex,
//! so one sleep can cover several events.
//!
//! A sleeper:
//! 1. reads its futex word, and adds one to each event;
//! 2. declares in its thread record that it sleeps, and for which events;
//! 3. looks once more for what it wants, and sleeps only if that is missing and the futex word has
//!    not changed.
//!
//! A waker:
//! 1. makes the thing true;
//! 2. reads the event, and if it is not zero, looks for a declared sleeper;
//! 3. changes that sleeper's futex word and wakes it;
//! 4. only then clears the declaration and the counts. If it stalls before this, the next waker
//!    finds the same sleeper and does the job again.
//!
//! Each writes (2 for the sleeper, 1 for the waker) before it reads what the other writes, so at
//! least one of them sees the other.

use core::time::Duration;

use crate::region::access::Offset;
use crate::region::layout::{MONITOR_CALL, RECORDS_USED};
use crate::region::shared::Shared;
use crate::region::thread::{ThreadRecord, DECLARATIONS, DECLARED, EVENTS, FUTEX, INTEREST};

/// A digest of a filter or of a message. A filter may want a message only if the message has all
/// the filter's bits.
#[derive(Clone, Copy)]
pub(crate) struct Interest(pub(crate) u64);

impl Interest {
    /// As a filter's digest, wants every message.
    pub(crate) const ALL: Self = Self(0);
    /// As a message's digest, is wanted by every filter.
    pub(crate) const WANTED: Self = Self(u64::MAX);
}

/// A thread's declaration that it is about to sleep. Dropping it withdraws the declaration.
pub(crate) struct SleepGuard<'a> {
    shared: &'a Shared,
    record: ThreadRecord,
    futex: u32,
}

impl SleepGuard<'_> {
    pub(crate) fn sleep(&self, timeout: Option<Duration>) {
        self.shared.sleep_on_futex(self.record, self.futex, timeout);
    }
}

impl Drop for SleepGuard<'_> {
    fn drop(&mut self) {
        self.shared.withdraw(self.record);
    }
}

impl Shared {
    /// The sleeper's steps 1 and 2.
    pub(crate) fn declare_sleep(
        &self,
        record: ThreadRecord,
        events: [Option<Offset>; 3],
        wants: Interest,
    ) -> SleepGuard<'_> {
        let futex = self.read_futex(record);
        for (i, event) in events.into_iter().enumerate() {
            self.at(record.word(EVENTS + i)).store(event.map_or(0, |event| event.0 as u64));
            if let Some(event) = event {
                self.at(event).add(1);
            }
        }
        self.at(record.word(INTEREST)).store(wants.0);
        let declaration = self.at(record.word(DECLARATIONS)).load().wrapping_add(2) | 1;
        self.at(record.word(DECLARATIONS)).store(declaration);
        self.at(record.word(DECLARED)).swap(declaration);
        SleepGuard { shared: self, record, futex }
    }

    /// The declaration on `record` and its events, if there is one. The events may belong to a
    /// later declaration, unless this one is still in place afterwards.
    fn declaration(&self, record: ThreadRecord) -> Option<(u64, [u64; 3])> {
        let declaration = self.at(record.word(DECLARED)).load();
        (declaration != 0)
            .then(|| (declaration, [0, 1, 2].map(|i| self.at(record.word(EVENTS + i)).load())))
    }

    fn clear(&self, record: ThreadRecord, (declaration, events): (u64, [u64; 3])) {
        if self.at(record.word(DECLARED)).cas(declaration, 0) {
            for event in events.into_iter().filter(|&event| event != 0) {
                self.at(Offset(event as usize)).sub(1);
            }
        }
    }

    pub(crate) fn withdraw(&self, record: ThreadRecord) {
        if let Some(declaration) = self.declaration(record) {
            self.clear(record, declaration);
        }
    }

    /// Wakes the thread of `record`, or cancels the sleep that it is about to start. The futex word
    /// counts down from zero, so that it wraps at once, in every test, and not after months.
    pub fn wake_thread(&self, record: ThreadRecord) {
        self.at(record.word(FUTEX)).sub(1);
        self.os.wake(record.word(FUTEX).0);
    }

    /// The futex word of `record`. Read it before checking the condition to be waited for.
    fn read_futex(&self, record: ThreadRecord) -> u32 {
        self.at(record.word(FUTEX)).load() as u32
    }

    /// Sleeps, unless the thread has been woken since `read_futex` returned `futex`.
    fn sleep_on_futex(&self, record: ThreadRecord, futex: u32, timeout: Option<Duration>) {
        self.os.sleep(record.word(FUTEX).0, futex, timeout);
    }

    /// Gives up the CPU for about `time`.
    pub fn pause(&self, time: Duration) {
        // Nobody wakes this word, and it hardly ever changes.
        self.os.sleep(RECORDS_USED.0, self.at(RECORDS_USED).load() as u32, Some(time));
    }

    #[inline(always)]
    pub(crate) fn has_sleepers(&self, event: Offset) -> bool {
        self.at(event).load() != 0
    }

    /// The waker's steps 3 and 4, if the thread on `record` waits for `event` and may want
    /// `message`.
    pub(crate) fn wake_if_waiting(
        &self,
        record: ThreadRecord,
        event: Offset,
        message: Interest,
    ) -> bool {
        let Some(declaration) = self.declaration(record) else { return false };
        let waits = declaration.1.contains(&(event.0 as u64))
            && self.at(record.word(INTEREST)).load() & !message.0 == 0;
        if waits {
            self.wake_thread(record);
            self.clear(record, declaration);
        }
        waits
    }

    /// Wakes one thread that waits for `event`, trying `likely` first.
    #[cold]
    pub(crate) fn wake_one(&self, event: Offset, likely: ThreadRecord) {
        if !self.wake_if_waiting(likely, event, Interest::WANTED) && self.has_sleepers(event) {
            self.records().any(|record| self.wake_if_waiting(record, event, Interest::WANTED));
        }
    }

    /// Wakes every thread that waits for `event` and may want `message`.
    pub(crate) fn wake_interested(&self, event: Offset, message: Interest) {
        if self.has_sleepers(event) {
            for record in self.records() {
                if self.wake_if_waiting(record, event, message) && !self.has_sleepers(event) {
                    break;
                }
            }
        }
    }

    /// Wakes the host's monitor, unless it is polling.
    #[inline]
    pub fn call_monitor(&self) {
        if self.has_sleepers(MONITOR_CALL) {
            self.wake_all(MONITOR_CALL);
        }
    }

    pub(crate) fn wake_all(&self, event: Offset) {
        self.wake_interested(event, Interest::WANTED);
    }
}
