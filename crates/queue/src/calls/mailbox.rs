//! A mailbox: an actor's channel. Nobody sleeps on one: `mark.rs` says how a call gets a worker.

use super::mark::ScheduleMark;

use super::run_queue::MAILBOXES_USED;
use crate::channel::entry::{Entry, Header, WANTS_LANE};
use crate::channel::id::ChannelId;
use crate::channel::inline::InlineBytes;
use crate::channel::payload::CallPayload;
use crate::channel::receiver::{Look, Quick, Receiver};
use crate::channel::side::Side;
use crate::channel::state::STATE;
use crate::fault::{Fault, RETRIES};
use crate::port::receive::STREAM;
use crate::port::Port;
use crate::region::access::Offset;
use crate::region::layout::{MAILBOXES, SPARE_WORDS};
use crate::region::shared::Shared;
use crate::sync::Word;

/// The last of a mailbox's spare words, after its actor's fields.
const UNREAD_WORD: usize = 7;

/// The words that a mailbox has for its actor to publish, on a line of their own.
#[derive(Clone, Copy, Debug)]
pub enum ActorField {
    /// Calls handled.
    Calls,
    /// Calls failed.
    Errors,
    /// How many calls have been sent that may outdate its memoized answers. Senders write this one.
    ChangesSent,
}

/// The receiving end of a mailbox. There is only one, so it needs no hazard pointer.
pub struct Mailbox {
    pub(crate) receiver: Receiver,
    /// The mark that a worker last wrote. A sender may since have changed `Before` to `Scheduled`.
    pub(super) last_mark: ScheduleMark,
}

impl Mailbox {
    /// The mailbox's name.
    #[inline]
    pub fn id(&self) -> ChannelId {
        self.receiver.channel
    }

    /// The position of the next message, as of the last look.
    #[inline]
    pub fn position(&self) -> u32 {
        self.receiver.position()
    }

    /// The opposite of [`holds_message`](Self::holds_message). It is quicker, and moves no
    /// [`watch_point`](Self::watch_point), if no sender has come since the last message.
    #[inline(always)]
    pub fn is_empty(&mut self, side: &Side) -> bool {
        self.receiver.has_no_claim(&side.shared) || !self.holds_message(side)
    }

    /// Whether a message is waiting, even behind a sender that has stalled.
    #[inline(never)]
    pub fn holds_message(&mut self, side: &Side) -> bool {
        let entry = &mut Entry::default();
        self.receiver.peek(&side.shared, &side.set_aside, Look::Thorough, entry) == Ok(true)
    }

    /// For a mailbox that refuses sends and seems empty: shuts out the senders that saw it open and have
    /// yet to publish. Returns whether a message is waiting after all. If not, none ever will be.
    pub fn shut_out_senders(&mut self, side: &Side) -> bool {
        let entry = &mut Entry::default();
        for _ in 0..RETRIES {
            match self.receiver.peek(&side.shared, &side.set_aside, Look::Thorough, entry) {
                Ok(true) => return true,
                Ok(false) => self.receiver.close_tail(&side.shared),
                Err(_) => break,
            }
        }
        false
    }

    /// Frees the large segment that a burst left. The mailbox must have just been found empty.
    pub(crate) fn shrink(&mut self, side: &Side) {
        if self.receiver.shrink(&side.shared) {
            // Looking moves the head on, and retires the old segment.
            self.holds_message(side);
        }
    }
}

impl Shared {
    #[inline(always)]
    pub(crate) fn spare_word(&self, channel: ChannelId, number: usize) -> &Word {
        self.at(channel.word(SPARE_WORDS + number))
    }

    /// One of the words that `mailbox` has for its actor.
    #[inline]
    pub fn actor_field(&self, mailbox: ChannelId, field: ActorField) -> u64 {
        self.spare_word(mailbox, field as usize).load()
    }

    /// Sets one of those words.
    #[inline(always)]
    pub fn set_actor_field(&self, mailbox: ChannelId, field: ActorField, value: u64) {
        self.spare_word(mailbox, field as usize).store(value);
    }

    /// Adds one to one of those words, after every earlier write.
    #[inline]
    pub fn increment_actor_field(&self, mailbox: ChannelId, field: ActorField) {
        self.spare_word(mailbox, field as usize).add(1);
    }

    /// The last name of each mailbox that an actor of `side` may have had.
    pub fn mailboxes(&self, side: u32) -> impl Iterator<Item = ChannelId> + '_ {
        let used = self.side_word(side, MAILBOXES_USED).load().min(MAILBOXES as u64) as usize;
        (ChannelId::FIRST_ACTOR..used).map(move |number| self.last_mailbox(side, number))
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
        if self.is_down_to_runtime_segments() {
            return Err(Fault::Exhausted);
        }
        let id = ChannelId::of_mailbox(side, number, generation);
        self.note_mailbox_used(side, number);
        self.open(id)?;
        (0..=ActorField::ChangesSent as usize)
            .for_each(|field| self.spare_word(id, field).store(0));
        // A mailbox's only receiver needs no hazard pointer, so it gets a word that nobody reads.
        let receiver = Receiver::new(self, id.word(SPARE_WORDS + UNREAD_WORD), id)?;
        Ok(Mailbox::unscheduled(self, receiver))
    }
}

/// What an idle worker watches of a mailbox, without holding it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct MailboxWatch(pub(crate) (Offset, u64));

impl MailboxWatch {
    #[inline(always)]
    pub(super) fn has_news(self, shared: &Shared) -> bool {
        let Self((at, old)) = self;
        shared.at(at).load() != old
    }
}

impl Mailbox {
    /// After finding the mailbox empty: what changes when it may no longer be. The segment may be
    /// reused meanwhile, which can only mislead the watcher about when to look.
    #[inline]
    pub fn watch_point(&self) -> MailboxWatch {
        MailboxWatch(self.receiver.watch)
    }
}

/// A message that an actor's worker has taken. The host can forge all of it.
#[must_use = "its payload is lost unless it is inline, or is given to `Port::receive_payload`"]
pub struct Taken(pub(super) Entry);

impl Taken {
    /// Who sent it, and its words.
    #[inline(always)]
    pub fn header(&self) -> Header {
        self.0.header()
    }

    /// Its payload, if that came in its slot.
    #[inline(always)]
    pub fn inline_bytes(&self) -> Option<InlineBytes> {
        self.0.inline_bytes()
    }
}

impl Port {
    /// Puts the payload of `message` in `payload`, before this port finds another offer. Returns false if it is
    /// not valid.
    #[inline(always)]
    pub fn receive_payload(&self, message: Taken, payload: &mut CallPayload) -> bool {
        // A slot that claims to have a second line gets bytes which the host could have written there too.
        let second_line = |out: &mut [u8]| out.copy_from_slice(&self.state.second_line);
        payload.receive_from_cell(&self.state.cache, &message.0, second_line).is_ok()
    }

    /// Takes the next message from `mailbox` if `admit` accepts it, and returns it with what that
    /// returned. Fails with `Empty` if there is none, and with `Full` if `admit` refuses it.
    #[inline(always)]
    pub fn take_from<T>(
        &mut self,
        mailbox: &mut Mailbox,
        look: Look,
        admit: impl FnOnce(&Header) -> Option<T>,
    ) -> Result<(T, Taken), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let mut entry = Entry::default();
        let last_reply_cell = state.last_reply_cell.take();
        if let Some(cell) = last_reply_cell {
            state.call_delay.hold(&mut state.message_backoff);
            // The caller will use the same cell again, so fetch its line while the call is on its
            // way.
            shared.region.prefetch_for_write(cell);
        }
        let at_head = mailbox.receiver.peek_here(shared, &mut entry);
        if last_reply_cell.is_some() {
            let found = at_head != Quick::Empty || state.lanes.poll(shared).is_some();
            state.call_delay.record_first_poll(found);
        }
        if at_head != Quick::Found {
            // The slow path fills a copy, so that the fast path can keep `entry` in registers.
            let mut found = Entry::default();

            if (at_head == Quick::Empty && look == Look::HeadOnly)
                || !mailbox.receiver.advance_to_message(
                    shared,
                    &state.side.set_aside,
                    look,
                    &mut found,
                )?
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
        mailbox.receiver.take_alone(shared);
        if entry.0[0] & WANTS_LANE != 0 {
            state.lanes.note_call(header.reply_to, false);
        }
        if state.receive_run >= STREAM {
            mailbox.receiver.prefetch(shared);
        }
        state.count_received(shared, 1);
        Ok((admitted, Taken(entry)))
    }
}
