//! Preparing, stopping and observing the threads that use the region.

use crate::fault::RETRIES;
use crate::region::layout::SEATS_SEEN;
use crate::region::shared::Shared;
use crate::region::thread::{Seat, ANSWERED, COUNTERS, DECLARED, HAZARDS, ROLL_CALL, STOP};

/// What the thread on a seat has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Messages sent.
    pub sent: u64,
    /// Messages received.
    pub received: u64,
}

impl Shared {
    /// Readies a vacant seat for a new thread.
    pub fn prepare_seat(&self, seat: Seat) {
        let counters = COUNTERS.into_iter().flat_map(|sent| [sent, sent + 1]);
        for word in [STOP, ROLL_CALL, ANSWERED].into_iter().chain(counters) {
            self.at(seat.word(word)).store(0);
        }
        let needed = seat.number() as u64 + 1;
        for _ in 0..RETRIES {
            let seen = self.at(SEATS_SEEN).load();
            if seen >= needed || self.at(SEATS_SEEN).cas(seen, needed) {
                return;
            }
        }
    }

    /// Clears what the thread on `seat` left behind, however it ended.
    pub fn vacate_seat(&self, seat: Seat) {
        (0..HAZARDS).for_each(|hazard| self.at(seat.word(hazard)).store(0));
        self.withdraw(seat);
    }

    /// Tells the thread on `seat` to stop, and wakes it.
    pub fn stop_seat(&self, seat: Seat) {
        self.at(seat.word(STOP)).swap(1);
        self.ring(seat);
    }

    /// Asks the thread on `seat` to say when it next finds nothing to receive.
    pub fn call_roll(&self, seat: Seat) {
        self.at(seat.word(ROLL_CALL)).add(1);
        self.ring(seat);
    }

    /// Whether the thread on `seat` has answered the last [`call_roll`](Self::call_roll).
    pub fn has_answered(&self, seat: Seat) -> bool {
        self.at(seat.word(ANSWERED)).load() == self.at(seat.word(ROLL_CALL)).load()
    }

    /// The counters of `seat`.
    pub fn tally(&self, seat: Seat) -> Tally {
        let sum = |which| {
            let [messages, calls] = COUNTERS.map(|sent| self.at(seat.word(sent + which)).load());
            messages.wrapping_add(calls)
        };
        Tally { sent: sum(0), received: sum(1) }
    }

    /// Whether the thread on `seat` is a declared sleeper.
    pub fn is_asleep(&self, seat: Seat) -> bool {
        self.at(seat.word(DECLARED)).load() != 0
    }
}
