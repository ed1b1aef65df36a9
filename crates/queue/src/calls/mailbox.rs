//! A mailbox: an actor's channel. Nobody sleeps on one. Its messages are either *covered*, by a
//! worker that has promised to look, or their sender puts the mailbox in its side's run queue.
//!
//! A sender publishes, reads the cover, and if its message is not covered posts to the run queue
//! and only then notes that it has, so that its stalling holds up nobody. A worker that narrows the
//! cover then looks for messages beyond it. Each writes before it reads, so one sees the other.

use super::mark::ScheduleMark;
use crate::channel::entry::{Entry, Header};
use crate::channel::id::ChannelId;
use crate::channel::payload::Payload;
use crate::channel::receiver::{Look, Quick, Receiver};
use crate::channel::state::{FIRST_POSITION, STATE};
use crate::fault::Fault;
use crate::port::receive::STREAM;
use crate::port::Port;
use crate::region::access::Offset;
use crate::region::layout::scaled;
use crate::region::shared::Shared;
use crate::sync::Word;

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
    pub fn actor_field(&self, mailbox: ChannelId, field: ActorField) -> u64 {
        self.spare_word(mailbox, field as usize).load()
    }

    /// Sets one of those words.
    #[inline(always)]
    pub fn set_actor_field(&self, mailbox: ChannelId, field: ActorField, value: u64) {
        self.spare_word(mailbox, field as usize).store(value);
    }

    /// Sets one, and orders that before every later read.
    pub fn publish_actor_field(&self, mailbox: ChannelId, field: ActorField, value: u64) {
        self.spare_word(mailbox, field as usize).swap(value);
    }

    /// The name that mailbox `number` of `side` last had.
    pub(crate) fn last_mailbox(&self, side: u32, number: usize) -> ChannelId {
        let state = self.at(ChannelId::of_mailbox(side, number, 0).word(STATE)).load();
        ChannelId::of_mailbox(
            side,
            number,
            ChannelId::generation_in(state).min(ChannelId::LAST_GENERATION),
        )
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
        (0..=ActorField::Answers as usize).for_each(|field| self.spare_word(id, field).store(0));
        self.set_mark(id, ScheduleMark::Before(FIRST_POSITION));
        // A mailbox's only receiver needs no hazard pointer, so it gets a word that nobody reads.
        Receiver::new(self, id.word(scaled(16, 0) + 7), id).map(Mailbox)
    }
}

/// What an idle worker watches of a mailbox, without holding it.
#[derive(Clone, Copy)]
pub struct MailboxWatch(pub(crate) (Offset, u64));

impl Mailbox {
    /// After finding the mailbox empty: what changes when it may no longer be. The segment may be
    /// reused meanwhile, which can only mislead the watcher about when to look.
    #[inline]
    pub fn watch_point(&self) -> MailboxWatch {
        MailboxWatch(self.0.watch)
    }
}

impl Port {
    /// Takes the next message from `mailbox` if `admit` accepts it. Fails with `Empty` if there is
    /// none, and with `Full` if `admit` refuses it.
    ///
    /// Returns what `admit` returned, the header, and whether the message's payload was valid. A
    /// valid one is now in `payload`.
    #[inline(always)]
    pub fn take_from<T>(
        &mut self,
        mailbox: &mut Mailbox,
        look: Look,
        payload: &mut Payload,
        admit: impl FnOnce(&Header) -> Option<T>,
    ) -> Result<(T, Header, bool), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let mut entry = Entry::default();
        let last_reply_cell = state.last_reply_cell.take();
        if let Some(cell) = last_reply_cell {
            state.call_delay.hold(&mut state.message_backoff);
            // The caller will use the same cell again, so fetch its line while the call is on its
            // way.
            shared.region.prefetch_for_write(cell);
        }
        let at_head = mailbox.0.peek_here(shared, &mut entry);
        if last_reply_cell.is_some() {
            state.call_delay.note(at_head != Quick::Empty);
        }
        if at_head != Quick::Found {
            // The slow path fills a copy, so that the fast path can keep `entry` in registers.
            let mut found = Entry::default();

            if (at_head == Quick::Empty && look == Look::HeadOnly)
                || !mailbox.0.advance_to_message(shared, &state.side.set_aside, look, &mut found)?
            {
                return Err(Fault::Empty);
            }
            entry = found;
        }
        let header = entry.header();
        if let Some(ticket) = header.reply_to.ticket() {
            shared.region.prefetch_for_write(ticket.offset());
        }
        let admitted = admit(&header).ok_or(Fault::Full)?;
        mailbox.0.take_alone(shared);
        if state.receive_run >= STREAM {
            mailbox.0.prefetch(shared);
        }
        state.count_received(shared, 1);
        Ok((admitted, header, payload.receive(&state.cache, &entry).is_ok()))
    }

    /// Whether `mailbox` holds a message.
    pub fn holds_message(&self, mailbox: &mut Mailbox) -> bool {
        let found = mailbox.0.peek(
            &self.shared,
            &self.state.side.set_aside,
            Look::Thorough,
            &mut Entry::default(),
        );
        found == Ok(true)
    }

    /// After finding `mailbox` empty, with no later message covered: frees what a burst left in it.
    pub fn shrink(&self, mailbox: &mut Mailbox) {
        if mailbox.0.shrink(&self.shared) {
            // Looking moves the head on, and retires the old segment.
            self.holds_message(mailbox);
        }
    }
}
