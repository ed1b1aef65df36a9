//! Making offers, and polling for them. The protocol is in `lane.rs`.

use super::cell::Ticket;
use super::lane::Offer;
use super::mailbox::{MailboxWatch, Taken};
use super::post::RequestWords;
use crate::channel::entry::{Entry, CELL_BYTES};
use crate::channel::id::ChannelId;
use crate::channel::payload::CallPayload;
use crate::channel::wait_list::WaitList;
use crate::port::lanes::Lane;
use crate::port::{Port, State};
use crate::region::layout::scaled;
use crate::region::shared::Shared;

/// How often a caller polls before it withdraws its offer. That takes a few microseconds, which is
/// about what a call through the run queue costs.
const OFFER_POLLS: u32 = scaled(128, 1) as u32;

/// What has come of an offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offered {
    /// The call has not been sent, and its payload is as it was.
    Withdrawn,
    /// A worker has started its handler.
    Started,
    /// Its reply is there too.
    Answered,
}

// The caller's side.
impl Port {
    /// Whether the call of `ticket` is worth offering to the actor of `mailbox`. If it goes to the mailbox
    /// instead, it asks for a lane for the next call. This thread must be about to spin for its reply.
    #[inline(always)]
    pub fn has_lane(&mut self, ticket: Ticket, mailbox: ChannelId) -> bool {
        let (shared, state) = (&*self.shared, &mut self.state);
        if state.reply_backoff.polls() == 0 {
            return false;
        }
        state.asks_for_lane = Some(ticket).into();
        // What this thread has just sent there is probably still waiting, and the offer would be declined.
        let follows_message = state.send_run != 0 && state.sender().channel == mailbox;
        !follows_message && !state.side.is_stopped() && shared.has_lane(ticket, mailbox)
    }

    /// Offers a call for which [`has_lane`](Self::has_lane) has just held, and spins briefly.
    #[inline(always)]
    pub fn call_in_lane(
        &mut self,
        mailbox: ChannelId,
        words: RequestWords,
        payload: &mut CallPayload,
    ) -> Offered {
        let (shared, state) = (&*self.shared, &mut self.state);
        let Some(ticket) = words.reply_to.ticket() else { return Offered::Withdrawn };
        let has_block = payload.as_inline().is_none();
        let mut entry = Entry::new(words.header(0));
        let to = Some((WaitList::payloads(mailbox), &mut state.admission));
        if payload.stage(&state.cache, to, (&mut entry, CELL_BYTES)).is_err() {
            return Offered::Withdrawn;
        }
        let offered = shared.write_offer(ticket, mailbox, (&entry, payload.second_line()));
        let outcome = state.await_decision(shared, ticket, offered);
        if has_block {
            payload.settle(&state.cache, &entry, outcome != Offered::Withdrawn);
        }
        if outcome != Offered::Withdrawn {
            state.count_sent(shared, 1);
        }
        outcome
    }
}

// The worker's side.
impl Port {
    /// Lets this port's replies open lanes. Its thread must then poll them with
    /// [`find_offer`](Self::find_offer).
    pub fn serve_lanes(&mut self) {
        self.state.lanes.is_enabled = true;
    }

    /// Copies an offer from the lane that has waited longest, and stops polling that lane. The offer must
    /// then be accepted or declined. `mailbox` is what else this worker is watching.
    #[inline(always)]
    pub fn find_offer(&mut self, mailbox: Option<MailboxWatch>) -> Option<Offer> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let is_first_poll = core::mem::take(&mut state.lanes.has_just_answered);
        if is_first_poll {
            state.lanes.delay.hold(&mut state.message_backoff);
        }
        let changed = state.lanes.poll(shared);
        if is_first_poll {
            // The delay holds up every kind of work, so it must not grow while any comes in time.
            let found = changed.is_some()
                || mailbox.is_some_and(|it| it.has_news(shared))
                || state.common.has_news(shared);
            state.lanes.delay.record_first_poll(found);
        }
        let (index, first) = changed?;
        let lane = state.lanes.remove(index)?;
        // Any other change means that the call has gone another way.
        let ticket = lane.ticket.ticket().filter(|ticket| ticket.is_offered_in(first))?;
        let sides = (lane.caller, state.side.id);
        let offer = shared.read_offer(ticket, sides, first, &mut state.second_line);
        // The line comes back for the reply while the handler runs.
        shared.region.prefetch_for_write(lane.word);
        Some(offer)
    }

    /// Makes an offer a call, unless it has been withdrawn.
    ///
    /// The actor's lock must be held, from finding its mailbox empty until the handler counts as running.
    #[inline(always)]
    pub fn accept(&mut self, offer: &Offer) -> Option<Taken> {
        let (shared, state) = (&*self.shared, &mut self.state);
        if !shared.decide(offer.ticket) {
            return None;
        }
        state.lanes.note_call(offer.header().reply_to, true);
        state.count_received(shared, 1);
        Some(Taken(offer.entry))
    }

    /// Has the caller send its call to the mailbox.
    #[inline(always)]
    pub fn decline(&mut self, offer: &Offer) {
        self.shared.close_lane(offer.ticket, self.state.side.id);
    }
}

impl State {
    /// Spins while the cell's first word is `offered`, and then withdraws the offer if it still can.
    #[inline(always)]
    fn await_decision(&mut self, shared: &Shared, ticket: Ticket, offered: u64) -> Offered {
        let word = &shared.cell(ticket)[0];
        self.sent_call = false;
        self.reply_delay.hold(&mut self.reply_backoff);
        // One trip then fetches the line both for the reply and for the next offer.
        shared.region.prefetch_for_write(ticket.offset());
        let is_prompt = word.load() != offered;
        self.reply_delay.record_first_poll(is_prompt);
        if !is_prompt {
            self.reply_backoff.spin_briefly(OFFER_POLLS, || word.load() != offered);
        }

        match ticket.is_answered_in(word.load()) {
            true => Offered::Answered,
            false if shared.decide(ticket) => Offered::Withdrawn,
            false => Offered::Started,
        }
    }

    /// Whether the reply to `ticket` is to open a lane. A worker that does not spin would see no offer in time.
    #[inline(always)]
    pub(super) fn opens_lane(&self, ticket: Ticket) -> bool {
        self.lanes.is_wanted_by(Some(ticket).into()) && self.message_backoff.polls() != 0
    }

    /// Starts to poll the lane that this thread has opened for the call of `next`.
    #[inline(never)]
    pub(super) fn watch_lane(&mut self, shared: &Shared, next: Ticket) {
        let lane = Lane {
            ticket: Some(next).into(),
            caller: shared.side_at(next.side_index()),
            word: next.offset(),
            idle: next.awaited_by(self.side.id),
        };
        // The next call will probably come as the last one did.
        if self.lanes.came_by_lane {
            (self.lanes.has_just_answered, self.last_reply_cell) = (true, None);
        }
        let displaced = self.lanes.add(lane).filter(|old| old.word != lane.word);
        if let Some(ticket) = displaced.and_then(|old| old.ticket.ticket()) {
            shared.close_lane(ticket, self.side.id);
        }
    }

    /// Stops polling every lane.
    pub(super) fn close_lanes(&mut self, shared: &Shared) {
        while let Some(ticket) = self.lanes.remove(0).and_then(|lane| lane.ticket.ticket()) {
            shared.close_lane(ticket, self.side.id);
        }
    }
}
