//! What a port does for actors: requests into mailboxes, replies into cells, and a worker's wait.

use super::receive::{STREAM, STREAM_PAUSES};
use super::Port;
use crate::channel::{ARRIVAL, LAST_SLEEPER, STATE, WATCHED};
use crate::entry::Entry;
use crate::event::Interest;
use crate::receiver::Look;
use crate::seat::{ANSWERED, ROLL_CALL};
use crate::{ChannelId, Fault, Header, Listener, Mailbox, Payload, Source, Ticket, Timer};

/// What an idle worker watches of a mailbox, without holding it.
#[derive(Clone, Copy)]
pub struct Glimpse(pub(crate) (crate::region::Offset, u64));

impl Port {
    /// Sends a message whose `from` is any word, and returns its position.
    #[inline(always)]
    pub fn post(
        &mut self,
        to: ChannelId,
        [from, id, word]: [u64; 3],
        source: Source<'_>,
        timer: &mut Timer,
    ) -> Result<u32, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let header = Header { side: state.side.id, from: ChannelId::from_raw(from), id, word };
        let mut entry = [Entry::new(header)];
        source.stage(&state.stock, &mut entry[0])?;
        let result = state.push(shared, to, &entry, timer);
        source.settle(&state.stock, &entry[0], result.is_ok());
        result.map(|_| state.sender().last)
    }

    /// Answers a call. Returns the agenda to post to if its caller is a task, and fails with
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

    /// Takes a reply that is there.
    #[inline(always)]
    pub fn take_reply(&mut self, ticket: Ticket) -> Result<(Header, Payload), Fault> {
        self.state.deliver(&self.shared, &self.shared.empty_cell(ticket))
    }

    /// Spins for a reply, `briefly` or for as long as that has been paying.
    #[inline(always)]
    pub fn spin_for_reply(&mut self, ticket: Ticket, briefly: bool) -> bool {
        let (cell, state) = (&self.shared.cell(ticket)[0], &mut self.state);
        let spin = if briefly { &mut state.brief_spin } else { &mut state.reply_spin };
        let answered = || cell.load() == ticket.finished();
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
        timer: &mut Timer,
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
    /// Also returns whether its payload was whole, and so went to `keep`.
    #[inline(always)]
    pub fn take_from<T>(
        &mut self,
        mailbox: &mut Mailbox,
        thoroughly: bool,
        keep: impl FnOnce(Payload),
        admit: impl FnOnce(&Header) -> Option<T>,
    ) -> Result<(T, Header, bool), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let mut entry = Entry::default();
        let look = if thoroughly { Look::Search } else { Look::Glance };
        if !mailbox.0.peek(shared, &state.side.aside, look, &mut entry)? {
            return Err(Fault::Empty);
        }
        let admitted = admit(&entry.header()).ok_or(Fault::Full)?;
        mailbox.0.take_alone(shared);
        if state.receive_run >= STREAM {
            mailbox.0.prefetch(shared);
        }
        Ok((
            admitted,
            entry.header(),
            state.deliver(shared, &entry).map(|(_, payload)| keep(payload)).is_ok(),
        ))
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

    /// Takes the next message from this port's common channel, if there is one.
    #[inline]
    pub fn take(&mut self, thoroughly: bool) -> Result<Option<(Header, Payload)>, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        state.check_stop(shared)?;
        let mut entry = Entry::default();
        let look = if thoroughly { Look::Search } else { Look::Glance };
        let taken = state.common.peek(shared, &state.side.aside, look, &mut entry)?
            && state.common.take(shared);
        taken.then(|| state.deliver(shared, &entry)).transpose()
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
        self.state.count_received(&self.shared);
    }

    /// After a `take` that found nothing: spins until the common channel or a mailbox has news, or
    /// `other` holds. Returns whether one did.
    #[inline(always)]
    pub fn spin_for_work(&mut self, mailbox: Option<Glimpse>, other: impl Fn() -> bool) -> bool {
        let (shared, state) = (&*self.shared, &mut self.state);
        let (common, channel) = (&state.common, state.common.channel);
        // While others sleep, this spares senders from waking them.
        let watching = shared.has_sleepers(channel.word(ARRIVAL));
        if watching {
            shared.at(channel.word(WATCHED)).store(1 << 32 | u64::from(common.position()));
        }
        let pauses = if state.receive_run >= STREAM { STREAM_PAUSES } else { 0 };
        let has_news = || {
            mailbox.is_some_and(|Glimpse((at, old))| shared.at(at).load() != old)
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
    pub fn glimpse(&self) -> Glimpse {
        Glimpse(self.0.watch)
    }
}
