//! The schedule mark.

use crate::channel::id::ChannelId;
use crate::channel::state::WATCHED;
use crate::region::shared::Shared;

/// In a mark's word, `Before` is this flag, with the position below it and the generation above.
const BEFORE: u64 = 1 << 32;
const GENERATION_SHIFT: u32 = 33;

/// Which of a mailbox's messages need nothing more from their senders.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleMark {
    /// All: a worker is serving the mailbox.
    Served,
    /// All: the mailbox is in the run queue.
    Scheduled,
    /// All: the next one must wait for a handler, whose end will look again.
    Blocked,
    /// Those before this position.
    Before(u32),
}

impl ScheduleMark {
    /// `Before` carries the generation, so that a sender which stalls while the place is used again
    /// cannot mark the next mailbox there as scheduled.
    #[inline(always)]
    fn to_word(self, mailbox: ChannelId) -> u64 {
        match self {
            Self::Served => 0,
            Self::Scheduled => 1,
            Self::Blocked => 2,
            Self::Before(position) => {
                mailbox.generation() << GENERATION_SHIFT | BEFORE | u64::from(position)
            }
        }
    }

    #[inline(always)]
    fn from_word(word: u64) -> Self {
        match word {
            0 => Self::Served,
            1 => Self::Scheduled,
            2 => Self::Blocked,
            _ => Self::Before(word as u32),
        }
    }

    /// Whether the message at `position` is covered.
    #[inline(always)]
    pub fn covers(self, position: u32) -> bool {
        !matches!(self, Self::Before(end) if position.wrapping_sub(end) as i32 >= 0)
    }
}

impl Shared {
    /// Which of the messages in `mailbox` are covered.
    #[inline(always)]
    pub fn mark(&self, mailbox: ChannelId) -> ScheduleMark {
        ScheduleMark::from_word(self.at(mailbox.word(WATCHED)).load())
    }

    /// Asks for the cover's line, which is soon to be changed.
    #[inline(always)]
    pub fn prefetch_mark(&self, mailbox: ChannelId) {
        self.region.prefetch_for_write(mailbox.word(WATCHED));
    }

    /// Changes the cover, and orders that before every later read.
    #[inline]
    pub fn set_mark(&self, mailbox: ChannelId, mark: ScheduleMark) {
        self.at(mailbox.word(WATCHED)).swap(mark.to_word(mailbox));
    }

    /// Changes the cover to one that covers more.
    #[inline(always)]
    pub fn widen_mark(&self, mailbox: ChannelId, mark: ScheduleMark) {
        self.at(mailbox.word(WATCHED)).store(mark.to_word(mailbox));
    }

    /// Notes that the mailbox has been put in the run queue, unless its cover has changed from
    /// `old`.
    pub fn mark_scheduled(&self, mailbox: ChannelId, old: ScheduleMark) {
        self.at(mailbox.word(WATCHED))
            .cas(old.to_word(mailbox), ScheduleMark::Scheduled.to_word(mailbox));
    }
}
