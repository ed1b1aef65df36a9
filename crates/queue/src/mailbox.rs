//! A mailbox: an actor's channel. Nobody sleeps on one. Its messages are either *covered*, by a
//! worker that has promised to look, or their sender puts the mailbox in its side's run queue.
//!
//! A sender publishes, reads the cover, and if its message is not covered posts to the run queue and
//! only then notes that it has, so that its stalling holds up nobody. A worker that narrows the
//! cover then looks for messages beyond it. Each writes before it reads, so one sees the other.

use crate::channel::{FIRST_POSITION, STATE, WATCHED};
use crate::layout::{scaled, MAILBOXES, SEATS, SIDES};
use crate::receiver::Receiver;
use crate::sync::Word;
use crate::{ChannelId, Fault, Shared};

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
            Self::Before(position) => mailbox.generation() << 33 | 1 << 32 | u64::from(position),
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

/// The words that a mailbox has for its actor to publish, on a line of their own.
#[derive(Clone, Copy, Debug)]
pub enum ActorField {
    /// Calls handled.
    Calls,
    /// Calls failed.
    Errors,
    /// The mailbox that one of its handlers awaits a call to.
    AwaitsMailbox,
    /// That call's position there.
    AwaitsPosition,
    /// That call's ticket.
    AwaitsTicket,
    /// The ticket of the call whose handler that is, if it runs alone.
    Answers,
}

impl ChannelId {
    /// The place of mailbox `number` of `side`, in one generation.
    #[inline]
    pub(crate) fn of_mailbox(side: u32, number: usize, generation: u64) -> Self {
        Self::at(SIDES + SEATS + side as usize % SIDES * MAILBOXES + number % MAILBOXES, generation)
    }

    /// Whether this mailbox lies in the place of `side`.
    pub fn is_mailbox_of(self, side: u32) -> bool {
        self.index() == Self::of_mailbox(side, self.mailbox_number(), 0).index()
    }

    /// This mailbox's number within its side.
    #[inline]
    pub fn mailbox_number(self) -> usize {
        self.index().wrapping_sub(SIDES + SEATS) % MAILBOXES
    }
}

/// The receiving end of a mailbox. There is only one, so it needs no hazard pointer.
pub struct Mailbox(pub(crate) Receiver);

impl Mailbox {
    /// The mailbox's name.
    #[inline]
    pub fn id(&self) -> ChannelId {
        self.0.channel
    }

    /// The position of the next message, as of the last look.
    #[inline]
    pub fn position(&self) -> u32 {
        self.0.position()
    }
}

impl Shared {
    #[inline(always)]
    pub(crate) fn spare_word(&self, channel: ChannelId, number: usize) -> &Word {
        self.at(channel.word(scaled(16, 0) + number))
    }

    /// One of the words that `mailbox` has for its actor.
    pub fn actor_field(&self, mailbox: ChannelId, note: ActorField) -> u64 {
        self.spare_word(mailbox, note as usize).load()
    }

    /// Sets one of those words.
    #[inline(always)]
    pub fn set_actor_field(&self, mailbox: ChannelId, note: ActorField, value: u64) {
        self.spare_word(mailbox, note as usize).store(value);
    }

    /// Sets one, and orders that before every later read.
    pub fn publish_actor_field(&self, mailbox: ChannelId, note: ActorField, value: u64) {
        self.spare_word(mailbox, note as usize).swap(value);
    }

    /// The name that mailbox `number` of `side` last had.
    pub(crate) fn last_mailbox(&self, side: u32, number: usize) -> ChannelId {
        let state = self.at(ChannelId::of_mailbox(side, number, 0).word(STATE)).load();
        ChannelId::of_mailbox(side, number, (state >> 2).min(ChannelId::LAST_GENERATION))
    }

    /// Opens mailbox `number` of `side` under a new name. Fails with `Closed` if it has none left.
    pub fn open_mailbox(&self, side: u32, number: usize) -> Result<Mailbox, Fault> {
        let generation = self.last_mailbox(side, number).generation() + 1;
        if generation > ChannelId::LAST_GENERATION {
            return Err(Fault::Closed);
        }
        let id = ChannelId::of_mailbox(side, number, generation);
        self.note_mailbox_used(side, number);
        self.open(id)?;
        (0..=ActorField::Answers as usize).for_each(|note| self.spare_word(id, note).store(0));
        self.set_mark(id, ScheduleMark::Before(FIRST_POSITION));
        // Its "hazard pointer" is a word of its own that nobody reads.
        Receiver::new(self, id.word(scaled(16, 0) + 7), id).map(Mailbox)
    }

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
    pub fn set_mark(&self, mailbox: ChannelId, cover: ScheduleMark) {
        self.at(mailbox.word(WATCHED)).swap(cover.to_word(mailbox));
    }

    /// Changes the cover to one that covers more.
    #[inline(always)]
    pub fn widen_mark(&self, mailbox: ChannelId, cover: ScheduleMark) {
        self.at(mailbox.word(WATCHED)).store(cover.to_word(mailbox));
    }

    /// Notes that the mailbox has been put in the run queue, unless its cover has changed from `old`.
    pub fn mark_scheduled(&self, mailbox: ChannelId, old: ScheduleMark) {
        self.at(mailbox.word(WATCHED))
            .cas(old.to_word(mailbox), ScheduleMark::Scheduled.to_word(mailbox));
    }
}
