//! A side's run queue: the channel that tells its actor workers what needs them, and the words that
//! tell the host's monitor when the side needs another worker or has a timer due.

use crate::bits::halves;
use crate::channel::id::ChannelId;
use crate::channel::sender::wake_receiver;
use crate::channel::state::ARRIVAL;
use crate::region::shared::Shared;
use crate::sync::Word;

// The run queue's spare words.
/// How many of the side's mailboxes and cells have ever been used. They outlive the side.
pub(crate) const MAILBOXES_USED: usize = 0;
pub(crate) const CELLS_USED: usize = 1;
/// In the high half, tasks polled so far. In the low half, tasks that are ready.
pub(crate) const TASKS: usize = 2;
/// When the first timer is due, in nanoseconds; or zero.
pub(crate) const ALARM: usize = 3;
/// How many more workers the side has than there are CPUs. Words 4 and 5 are in `channel/state.rs`.
const SURPLUS_WORKERS: usize = 6;

impl Shared {
    pub(crate) fn side_word(&self, side: u32, word: usize) -> &Word {
        self.spare_word(ChannelId::run_queue(side), word)
    }

    /// Raises a count to at least `number + 1`. Only one thread of a side calls this at a time.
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

    /// How many of the actor workers of `side` are asleep.
    #[inline]
    pub fn idle_workers(&self, side: u32) -> u64 {
        self.at(ChannelId::run_queue(side).word(ARRIVAL)).load()
    }

    /// Gets a worker of `side` to look for work. While as many are awake as there are CPUs, one more would only take
    /// turns with them, at two transitions a turn. The monitor then wakes or adds one if the work goes on waiting.
    pub fn wake_worker(&self, side: u32) {
        match self.idle_workers(side) <= self.side_word(side, SURPLUS_WORKERS).load() {
            true => self.call_monitor(),
            false => self.wake_idle_worker(side),
        }
    }

    /// Wakes a worker of `side`, if one is asleep.
    pub fn wake_idle_worker(&self, side: u32) {
        wake_receiver(self, ChannelId::run_queue(side));
    }

    /// Publishes how many more workers `side` has than there are CPUs.
    pub fn set_surplus_workers(&self, side: u32, count: usize) {
        self.side_word(side, SURPLUS_WORKERS).store(count as u64);
    }

    /// Publishes how many tasks `side` has polled, and how many are ready.
    pub fn set_tasks(&self, side: u32, polled: u32, ready: usize) {
        self.side_word(side, TASKS).swap(halves(polled, ready as u32));
    }

    /// Asks the monitor to tell `side` when the time is `due` nanoseconds; zero is never.
    pub fn set_alarm(&self, side: u32, due: u64) {
        self.side_word(side, ALARM).swap(due);
    }
}
