//! A side's run queue: the channel that tells its actor workers what needs them, and the words that
//! tell the host's monitor when the side needs another worker or has a timer due.

use core::time::Duration;

use crate::channel::ARRIVAL;
use crate::event::Interest;
use crate::layout::{ATTENTION, CELLS, MAILBOXES, SEATS, SIDES};
use crate::sender::wake_receiver;
use crate::sync::Word;
use crate::{ChannelId, Seat, Shared};

// The run queue's spare words.
/// How many of the side's mailboxes and cells have ever been used. They outlive the side.
const MAILBOXES_USED: usize = 0;
const CELLS_USED: usize = 1;
/// Tasks polled so far, over tasks that are ready to be.
const TASKS: usize = 2;
/// When the first timer is due, in nanoseconds; or zero.
const ALARM: usize = 3;

impl ChannelId {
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
        self.index() >= SIDES + SEATS && self.mailbox_number() == 0
    }
}

impl Shared {
    fn side_word(&self, side: u32, word: usize) -> &Word {
        self.spare_word(ChannelId::run_queue(side), word)
    }

    /// Only one thread of a side calls this at a time.
    fn raise(&self, side: u32, word: usize, number: usize) {
        if self.side_word(side, word).load() <= number as u64 {
            self.side_word(side, word).swap(number as u64 + 1);
        }
    }

    pub(crate) fn note_mailbox_used(&self, side: u32, number: usize) {
        self.raise(side, MAILBOXES_USED, number);
    }

    pub(crate) fn note_cell_used(&self, side: u32, number: usize) {
        self.raise(side, CELLS_USED, number);
    }

    pub(crate) fn cells_used(&self, side: u32) -> usize {
        self.side_word(side, CELLS_USED).load().min(CELLS as u64) as usize
    }

    /// The last name of each mailbox that an actor of `side` may have had.
    pub fn mailboxes(&self, side: u32) -> impl Iterator<Item = ChannelId> + '_ {
        let used = self.side_word(side, MAILBOXES_USED).load().min(MAILBOXES as u64) as usize;
        (ChannelId::FIRST_ACTOR..used).map(move |number| self.last_mailbox(side, number))
    }

    /// How many of the actor workers of `side` are asleep.
    #[inline]
    pub fn idle_workers(&self, side: u32) -> u64 {
        self.at(ChannelId::run_queue(side).word(ARRIVAL)).load()
    }

    /// Gets a worker of `side` to look for work: a sleeping one, or else perhaps a new one.
    pub fn wake_worker(&self, side: u32) {
        match self.idle_workers(side) {
            0 => self.call_monitor(),
            _ => wake_receiver(self, ChannelId::run_queue(side)),
        }
    }

    /// Wakes the host's monitor, unless it is already looking every so often.
    #[inline]
    pub fn call_monitor(&self) {
        if self.has_sleepers(ATTENTION) {
            self.wake_all(ATTENTION);
        }
    }

    /// Sleeps on `seat` as the monitor, unless `timeout` gives zero. It is woken by
    /// [`call_monitor`](Self::call_monitor) only if `on_call`.
    pub fn monitor_sleep(
        &self,
        seat: Seat,
        on_call: bool,
        timeout: impl FnOnce() -> Option<Duration>,
    ) {
        let nap = self.declare(seat, [on_call.then_some(ATTENTION), None, None], Interest::ALL);
        match timeout() {
            Some(Duration::ZERO) => {}
            timeout => nap.sleep(timeout),
        }
    }

    /// Publishes how many tasks `side` has polled, and how many are ready.
    pub fn set_tasks(&self, side: u32, polled: u32, ready: usize) {
        self.side_word(side, TASKS).swap(u64::from(polled) << 32 | ready as u64);
    }

    /// How much awaits the workers of `side`, and a number that changes whenever they take some.
    pub fn backlog(&self, side: u32) -> (usize, u32) {
        let (run_queue, tasks) = (ChannelId::run_queue(side), self.side_word(side, TASKS).load());
        let taken = self.head_position(run_queue).unwrap_or(0);
        (self.depth(run_queue) + tasks as u32 as usize, taken.wrapping_add((tasks >> 32) as u32))
    }

    /// Asks the monitor to tell `side` when the time is `due` nanoseconds; zero is never.
    pub fn set_alarm(&self, side: u32, due: u64) {
        self.side_word(side, ALARM).swap(due);
    }

    /// When `side` wants to be told the time.
    pub fn alarm(&self, side: u32) -> u64 {
        self.side_word(side, ALARM).load()
    }

    /// Clears the alarm of `side`, unless it has changed from `due`.
    pub fn clear_alarm(&self, side: u32, due: u64) {
        self.side_word(side, ALARM).cas(due, 0);
    }
}
