//! What a port does for actors: requests into mailboxes, replies into cells, and a worker's wait.

use super::receive::STREAM;
use super::wait::STREAM_PAUSES;
use super::Port;
use crate::channel::{ARRIVAL, LAST_SLEEPER, STATE, WATCHED};
use crate::entry::Entry;
use crate::event::Interest;
use crate::receiver::Look;
use crate::seat::{ANSWERED, ROLL_CALL};
use crate::{ChannelId, Deadline, Fault, Header, Listener, Mailbox, Payload, Source, Ticket, Wait};

/// What an idle worker watches of a mailbox, without holding it.
#[derive(Clone, Copy)]
pub struct MailboxWatch(pub(crate) (crate::region::Offset, u64));

impl Port {
    /// Sends a message whose `from` is any word, and returns its position.
    #[inline(always)]
    pub fn post(
        &mut self,
        to: ChannelId,
        [from, id, word]: [u64; 3],
        source: Source<'_>,
        timer: &mut Deadline,
    ) -> Result<u32, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let header = Header { side: state.side.id, from: ChannelId::from_raw(from), id, word };
        let mut entry = [Entry::new(header)];
        source.stage(&state.stock, &mut entry[0])?;
        let result = state.push(shared, to, &entry, timer);
        source.settle(&state.stock, &entry[0], result.is_ok());
        state.asked = from != 0;
        // Calls that follow each other with no reply between have a prefetch of their own.
        if state.asked && state.send_run == 1 {
            state.sender().prefetch_next(shared);
        }
        result.map(|_| state.sender().last)
    }

    /// Whether `to` is short of its capacity.
    pub fn has_room(&mut self, to: ChannelId) -> bool {
        self.state.turn_to(to);
        self.state.sender().has_room(&self.shared)
    }

    /// As [`post`](Self::post), even if `to` is full: for a message that cannot be taken back. Its
    /// sender must have a bound of its own, such as asking [`has_room`](Self::has_room) first.
    #[inline]
    pub fn force_send(
        &mut self,
        to: ChannelId,
        words: [u64; 3],
        source: Source<'_>,
    ) -> Result<u32, Fault> {
        self.state.turn_to(to);
        self.state.sender().ignores_capacity = true;
        let posted = self.post(to, words, source, &mut Deadline::new(Wait::Never));
        self.state.sender().ignores_capacity = false;
        posted
    }

    /// While this is on, even a stopped side may send: to announce what it has already delivered.
    pub fn set_following_up(&mut self, on: bool) {
        self.state.following_up = on;
    }

    /// Answers a call. Returns the run queue to post to if its caller is a task, and fails with
    /// `Closed` if it was given up.
    #[inline(always)]
    pub fn answer(
        &mut self,
        ticket: Ticket,
        [id, word]: [u64; 2],
        payload: &mut Payload,
    ) -> Result<Option<u32>, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let mut entry =
            Entry::new(Header { side: state.side.id, from: state.inbox.channel, id, word });
        let source = Source::Payload(payload);
        source.stage(&state.stock, &mut entry)?;
        let listener = shared.fill(ticket, &entry);
        source.settle(&state.stock, &entry, listener.is_some());
        state.count_sent(shared, 1);
        state.answered = Some(ticket.offset());
        match listener.ok_or(Fault::Closed)? {
            Listener::Polling => {}
            Listener::Asleep(seat) => shared.ring(seat),
            Listener::Task => {
                let channel = ChannelId::of_side(ticket.side_place());
                return Ok(Some((shared.at(channel.word(STATE)).load() >> 2) as u32));
            }
        }
        Ok(None)
    }

    /// Takes a reply that is there, and puts its bytes in `payload`.
    #[inline(always)]
    pub fn take_reply(&mut self, ticket: Ticket, payload: &mut Payload) -> Result<Header, Fault> {
        let entry = self.shared.empty_cell(ticket);
        self.state.count_received(&self.shared, 1);
        payload.receive(&self.state.stock, &entry).map(|()| entry.header())
    }

    /// Spins for a reply, `briefly` or for as long as that has been paying.
    #[inline(always)]
    pub fn spin_for_reply(&mut self, ticket: Ticket, briefly: bool) -> bool {
        let (cell, state) = (&self.shared.cell(ticket)[0], &mut self.state);
        let spin = if briefly { &mut state.brief_spin } else { &mut state.reply_spin };
        let answered = || cell.load() == ticket.finished();
        if core::mem::take(&mut state.asked) {
            state.reply_lead.hold(spin);
            state.reply_lead.note(answered());
        }
        answered()
            || spin.until(0, answered)
            || (!briefly && spin.give_way_until(self.shared.os(), answered))
    }

    /// Sleeps until the reply is there. Fails with `Closed` if `server` has ended without one.
    #[cold]
    pub fn sleep_for_reply(
        &mut self,
        ticket: Ticket,
        server: u32,
        timer: &mut Deadline,
    ) -> Result<(), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        while !shared.is_answered(ticket) {
            let nap = shared.declare(state.seat, [None; 3], Interest::ALL);
            match shared.listen(ticket, Listener::Asleep(state.seat), server) {
                Err(_) if shared.is_answered(ticket) => break,
                listening => listening?,
            }
            state.check_stop(shared)?;
            if shared.has_ended(state.side.channel()) {
                return Err(Fault::Stopped);
            }
            nap.sleep(timer.remaining(shared.os())?);
        }
        Ok(())
    }

    /// Takes the next message from `mailbox` if `admit` accepts it. Fails with `Empty` if there is
    /// none, looking past stalled senders only if `thoroughly`, and with `Full` if it is refused.
    /// Also returns whether its payload was whole, and so went to `payload`.
    #[inline(always)]
    pub fn take_from<T>(
        &mut self,
        mailbox: &mut Mailbox,
        thoroughly: bool,
        payload: &mut Payload,
        admit: impl FnOnce(&Header) -> Option<T>,
    ) -> Result<(T, Header, bool), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let mut entry = Entry::default();
        let answered = state.answered.take();
        if let Some(cell) = answered {
            state.call_lead.hold(&mut state.message_spin);
            // A caller uses the same cell again, so that line can come while the call does.
            shared.region.prefetch_for_write(cell);
        }
        let glance = mailbox.0.peek_here(shared, &mut entry);
        if answered.is_some() {
            state.call_lead.note(glance != Some(false));
        }
        if glance != Some(true) {
            // A copy, so that the entry need not be in memory on the way that matters.
            let mut found = Entry::default();
            let look = if thoroughly { Look::Search } else { Look::Glance };
            if (glance.is_some() && !thoroughly)
                || !mailbox.0.clear_the_way(shared, &state.side.aside, look, &mut found)?
            {
                return Err(Fault::Empty);
            }
            entry = found;
        }
        let header = entry.header();
        if let Some(ticket) = Ticket::from_raw(header.from.raw()) {
            shared.region.prefetch_for_write(ticket.offset());
        }
        let admitted = admit(&header).ok_or(Fault::Full)?;
        mailbox.0.take_alone(shared);
        if state.receive_run >= STREAM {
            mailbox.0.prefetch(shared);
        }
        state.count_received(shared, 1);
        Ok((admitted, header, payload.receive(&state.stock, &entry).is_ok()))
    }

    /// Whether `mailbox` holds a message.
    pub fn holds_message(&self, mailbox: &mut Mailbox) -> bool {
        let found = mailbox.0.peek(
            &self.shared,
            &self.state.side.aside,
            Look::Search,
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

    /// Takes the next message from this port's common channel, if there is one, with what `first`
    /// returned just before it was taken.
    #[inline]
    pub fn take<T>(
        &mut self,
        thoroughly: bool,
        first: impl FnOnce(&Header) -> T,
    ) -> Result<Option<(Header, Payload, T)>, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        state.check_stop(shared)?;
        let mut entry = Entry::default();
        let look = if thoroughly { Look::Search } else { Look::Glance };
        if !state.common.peek(shared, &state.side.aside, look, &mut entry)? {
            return Ok(None);
        }
        let held = first(&entry.header());
        let taken = state.common.take(shared).then(|| state.deliver(shared, &entry));
        Ok(taken.transpose()?.map(|(header, payload)| (header, payload, held)))
    }

    /// Whether this port's common channel holds a message.
    pub fn has_more(&mut self) -> bool {
        let (shared, state) = (&*self.shared, &mut self.state);
        state.common.peek(shared, &state.side.aside, Look::Search, &mut Entry::default())
            == Ok(true)
    }

    /// After a `take` that found nothing: whether there may now be something, or a stop.
    #[inline(always)]
    pub fn is_wanted(&mut self) -> bool {
        self.state.common.has_news(&self.shared) || self.state.check_stop(&self.shared).is_err()
    }

    /// Counts a piece of work that came in no message.
    pub fn count_work(&mut self) {
        self.state.count_received(&self.shared, 1);
    }

    /// After a `take` that found nothing: spins until the common channel or a mailbox has news, or
    /// `other` holds. Returns whether one did.
    #[inline(always)]
    pub fn spin_for_work(
        &mut self,
        mailbox: Option<MailboxWatch>,
        other: impl Fn() -> bool,
    ) -> bool {
        let (shared, state) = (&*self.shared, &mut self.state);
        let (common, channel) = (&state.common, state.common.channel);
        // While others sleep, this spares senders from waking them.
        let watching = shared.has_sleepers(channel.word(ARRIVAL));
        if watching {
            shared.at(channel.word(WATCHED)).store(1 << 32 | u64::from(common.position()));
        }
        let pauses = if state.receive_run >= STREAM { STREAM_PAUSES } else { 0 };
        let has_news = || {
            mailbox.is_some_and(|MailboxWatch((at, old))| shared.at(at).load() != old)
                || common.has_news(shared)
                || other()
        };
        let spin = &mut state.message_spin;
        let news = spin.until(pauses, has_news) || spin.give_way_until(shared.os(), has_news);
        // The caller takes from the common channel next, so whatever was covered is not left.
        if watching && !common.has_news(shared) {
            shared.at(channel.word(WATCHED)).swap(0);
        }
        news
    }

    /// Sleeps on the common channel, unless it has a message or `other` holds. Answers the host's
    /// roll call if the side is `idle`.
    #[cold]
    pub fn sleep_for_work(&mut self, other: impl FnOnce() -> bool, idle: impl FnOnce() -> bool) {
        let (shared, seat, channel) = (&*self.shared, self.state.seat, self.state.common.channel);
        shared.at(channel.word(LAST_SLEEPER)).store(seat.number() as u64);
        shared.at(channel.word(WATCHED)).store(0);
        let nap = shared.declare(seat, [Some(channel.word(ARRIVAL)), None, None], Interest::ALL);
        let (state, roll_call) = (&mut self.state, shared.at(seat.word(ROLL_CALL)).load());
        let found =
            state.common.peek(shared, &state.side.aside, Look::Search, &mut Entry::default());
        if found == Ok(false) && state.check_stop(shared).is_ok() && !other() {
            if idle() {
                shared.at(seat.word(ANSWERED)).store(roll_call);
            }
            nap.sleep(None);
        }
    }
}

impl Mailbox {
    /// After finding the mailbox empty: what changes when it may no longer be. The segment may be
    /// reused meanwhile, which can only mislead the watcher about when to look.
    #[inline]
    pub fn watch_point(&self) -> MailboxWatch {
        MailboxWatch(self.0.watch)
    }
}
