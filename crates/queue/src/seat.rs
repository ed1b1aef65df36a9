//! A thread's record in the region: its hazard pointers, its bell, its orders and its counters.

use crate::layout::{scaled, APART, SEATS, SEATS_SEEN, SEAT_TABLE, SEAT_WORDS};
use crate::region::Offset;
use crate::{Shared, RETRIES};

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
pub(crate) const BELL: usize = WAITING;
/// Nonzero while the thread is a declared sleeper, and different each time.
pub(crate) const DECLARED: usize = WAITING + 1;
/// Three words that name the events that it waits for.
pub(crate) const EVENTS: usize = WAITING + 2;
pub(crate) const INTEREST: usize = WAITING + 5;
const STOP: usize = WAITING + 6;
pub(crate) const ROLL_CALL: usize = WAITING + 7;
/// Messages sent and then messages received, by each of the two ports.
pub(crate) const COUNTERS: [usize; 2] = [WAITING + 8, WAITING + scaled(12, 8)];
/// The last roll call that the thread has answered.
pub(crate) const ANSWERED: usize = WAITING + 10;
pub(crate) const DECLARATIONS: usize = WAITING + 11;

/// The number of a thread's record. The host hands these out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(u32);

impl Seat {
    /// The seat numbered `number`, modulo [`SEATS`].
    pub fn new(number: usize) -> Self {
        Self((number % SEATS) as u32)
    }

    /// This seat's number.
    pub fn number(self) -> usize {
        self.0 as usize
    }

    #[inline(always)]
    pub(crate) fn word(self, word: usize) -> Offset {
        SEAT_TABLE + self.number() * SEAT_WORDS + word
    }
}

/// What the thread on a seat has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Messages sent.
    pub sent: u64,
    /// Messages received.
    pub received: u64,
}

impl Shared {
    /// Every seat that has ever been taken.
    pub(crate) fn seats(&self) -> impl Iterator<Item = Seat> {
        (0..self.at(SEATS_SEEN).load().min(SEATS as u64) as usize).map(Seat::new)
    }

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

    /// Whether [`stop_seat`](Self::stop_seat) has been called for the thread on `seat`.
    #[inline(always)]
    pub fn is_told_to_stop(&self, seat: Seat) -> bool {
        self.at(seat.word(STOP)).load() != 0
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
