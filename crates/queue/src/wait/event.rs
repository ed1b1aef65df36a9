//! Sleeping and waking.
//!
//! An event is a word that counts the threads that wait for it. A thread sleeps on its own bell,
//! so one sleep can cover several events.
//!
//! A sleeper:
//! 1. reads its bell, and adds one to each event;
//! 2. declares itself, in its seat;
//! 3. looks once more for what it wants, and sleeps only if that is missing and the bell is as read.
//!
//! A waker:
//! 1. makes the thing true;
//! 2. reads the event, and if it is not zero, looks for a declared sleeper;
//! 3. changes that sleeper's bell and wakes it;
//! 4. only then clears the declaration and the counts. If it stalls before this, the next waker
//!    finds the same sleeper and does the job again.
//!
//! Each writes (2 for the sleeper, 1 for the waker) before it reads what the other writes, so at
//! least one of them sees the other.

use core::time::Duration;

use crate::region::access::Offset;
use crate::region::layout::SEATS_SEEN;
use crate::region::shared::Shared;
use crate::region::thread::{Seat, BELL, DECLARATIONS, DECLARED, EVENTS, INTEREST};

/// A digest of a filter or of a message. A filter may want a message only if the message has all
/// the filter's bits.
#[derive(Clone, Copy)]
pub(crate) struct Interest(pub(crate) u64);

impl Interest {
    /// As a filter's digest, wants every message.
    pub(crate) const ALL: Self = Self(0);
    /// As a message's digest, is wanted by every filter.
    const WANTED: Self = Self(u64::MAX);
}

/// A declaration. Dropping it withdraws it.
pub(crate) struct Nap<'a> {
    shared: &'a Shared,
    seat: Seat,
    bell: u32,
}

impl Nap<'_> {
    pub(crate) fn sleep(&self, timeout: Option<Duration>) {
        self.shared.sleep_on_bell(self.seat, self.bell, timeout);
    }
}

impl Drop for Nap<'_> {
    fn drop(&mut self) {
        self.shared.withdraw(self.seat);
    }
}

impl Shared {
    /// The sleeper's steps 1 and 2.
    pub(crate) fn declare(
        &self,
        seat: Seat,
        events: [Option<Offset>; 3],
        wants: Interest,
    ) -> Nap<'_> {
        let bell = self.read_bell(seat);
        for (i, event) in events.into_iter().enumerate() {
            self.at(seat.word(EVENTS + i)).store(event.map_or(0, |event| event.0 as u64));
            if let Some(event) = event {
                self.at(event).add(1);
            }
        }
        self.at(seat.word(INTEREST)).store(wants.0);
        let declaration = self.at(seat.word(DECLARATIONS)).load().wrapping_add(2) | 1;
        self.at(seat.word(DECLARATIONS)).store(declaration);
        self.at(seat.word(DECLARED)).swap(declaration);
        Nap { shared: self, seat, bell }
    }

    /// The declaration on `seat` and its events, if there is one. The events are that
    /// declaration's if it still stands afterwards.
    fn declaration(&self, seat: Seat) -> Option<(u64, [u64; 3])> {
        let declaration = self.at(seat.word(DECLARED)).load();
        (declaration != 0)
            .then(|| (declaration, [0, 1, 2].map(|i| self.at(seat.word(EVENTS + i)).load())))
    }

    fn clear(&self, seat: Seat, (declaration, events): (u64, [u64; 3])) {
        if self.at(seat.word(DECLARED)).cas(declaration, 0) {
            for event in events.into_iter().filter(|&event| event != 0) {
                self.at(Offset(event as usize)).sub(1);
            }
        }
    }

    pub(crate) fn withdraw(&self, seat: Seat) {
        if let Some(declaration) = self.declaration(seat) {
            self.clear(seat, declaration);
        }
    }

    /// Ends the current or the imminent sleep of the thread on `seat`. The bell counts down from
    /// zero, so that it wraps at once and not after months.
    pub fn ring(&self, seat: Seat) {
        self.at(seat.word(BELL)).sub(1);
        self.os.wake(seat.word(BELL).0);
    }

    /// The bell of `seat`, to be read before looking for what [`ring`](Self::ring) announces.
    pub fn read_bell(&self, seat: Seat) -> u32 {
        self.at(seat.word(BELL)).load() as u32
    }

    /// Sleeps unless the bell of `seat` has rung since it read `bell`.
    pub fn sleep_on_bell(&self, seat: Seat, bell: u32, timeout: Option<Duration>) {
        self.os.sleep(seat.word(BELL).0, bell, timeout);
    }

    /// Gives up the CPU for about `time`.
    pub fn pause(&self, time: Duration) {
        // Nobody wakes this word, and it hardly ever changes.
        self.os.sleep(SEATS_SEEN.0, self.at(SEATS_SEEN).load() as u32, Some(time));
    }

    #[inline(always)]
    pub(crate) fn has_sleepers(&self, event: Offset) -> bool {
        self.at(event).load() != 0
    }

    /// The waker's steps 3 and 4, if the thread on `seat` waits for `event` and may want `offer`.
    fn wake_seat(&self, seat: Seat, event: Offset, offer: Interest) -> bool {
        let Some(declaration) = self.declaration(seat) else { return false };
        let waits = declaration.1.contains(&(event.0 as u64))
            && self.at(seat.word(INTEREST)).load() & !offer.0 == 0;
        if waits {
            self.ring(seat);
            self.clear(seat, declaration);
        }
        waits
    }

    /// Wakes one thread that waits for `event`, trying `likely` first.
    #[cold]
    pub(crate) fn wake_one(&self, event: Offset, likely: Seat) {
        if !self.wake_seat(likely, event, Interest::WANTED) && self.has_sleepers(event) {
            self.seats().any(|seat| self.wake_seat(seat, event, Interest::WANTED));
        }
    }

    /// Wakes every thread that waits for `event` and may want `offer`.
    pub(crate) fn wake_interested(&self, event: Offset, offer: Interest) {
        if self.has_sleepers(event) {
            for seat in self.seats() {
                self.wake_seat(seat, event, offer);
            }
        }
    }

    pub(crate) fn wake_all(&self, event: Offset) {
        self.wake_interested(event, Interest::WANTED);
    }
}
