//! Answering a call, and waiting for the answer. The protocol is in `cell.rs`.

use super::cell::{Listener, Ticket};
use crate::channel::entry::{Entry, Header, CELL_BYTES};
use crate::channel::inline::InlineBytes;
use crate::channel::payload::{CallPayload, SecondLine};
use crate::fault::Fault;
use crate::port::Port;
use crate::region::thread::ThreadRecord;
use crate::wait::deadline::Deadline;
use crate::wait::event::Interest;

/// What a reply holds besides its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyWords {
    /// Arrives as [`Header::id`].
    pub id: u64,
    /// Arrives as [`Header::word`].
    pub word: u64,
}

/// What is left to do once a reply has been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Answered {
    /// Nothing: the caller is polling, or has been woken.
    Done,
    /// The caller is a task, which must be woken through a run queue.
    WakeTask {
        /// The side whose run queue that is.
        side: u32,
    },
}

/// How long to spin for a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpinLimit {
    /// A few microseconds, which is as long as a future may hold up its executor.
    Brief,
    /// For as long as spinning has been paying off, and then through a few yields.
    Full,
}

impl Port {
    /// Answers a call. Fails with `Closed` if its caller has given it up.
    #[inline(always)]
    pub fn answer(
        &mut self,
        ticket: Ticket,
        words: ReplyWords,
        payload: &mut CallPayload,
    ) -> Result<Answered, Fault> {
        let mut entry = self.reply_entry(words);
        payload.stage(&self.state.cache, None, (&mut entry, CELL_BYTES))?;
        let answered = self.answer_with(ticket, (&entry, payload.second_line()));
        payload.settle(&self.state.cache, &entry, answered.is_ok());
        answered
    }

    /// The same, with bytes that travel in the reply line.
    #[inline(always)]
    pub fn answer_inline(
        &mut self,
        ticket: Ticket,
        words: ReplyWords,
        bytes: InlineBytes,
    ) -> Result<Answered, Fault> {
        let mut entry = self.reply_entry(words);
        entry.set_inline_within(bytes, self.shared.layout.limits().payload)?;
        self.answer_with(ticket, (&entry, None))
    }

    #[inline(always)]
    fn reply_entry(&self, ReplyWords { id, word }: ReplyWords) -> Entry {
        let (side, reply_to) = (self.state.side.id, self.state.inbox.channel.into());
        Entry::new(Header { side, reply_to, id, word })
    }

    #[inline(always)]
    fn answer_with(
        &mut self,
        ticket: Ticket,
        reply: (&Entry, Option<&SecondLine>),
    ) -> Result<Answered, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let opens_lane = state.opens_lane(ticket);
        let listener = shared.fill(
            ticket,
            reply,
            #[inline(always)]
            || match opens_lane {
                true => shared.open_lane(ticket.next(), state.side.id),
                false => 0,
            },
        );

        state.count_sent(shared, 1);
        state.last_reply_cell = Some(ticket.offset());
        if opens_lane && listener.is_some() {
            state.watch_lane(shared, ticket.next());
        }
        match listener.ok_or(Fault::Closed)? {
            Listener::Polling => {}
            Listener::Asleep(record) => shared.wake_thread(record),
            Listener::Task => {
                return Ok(Answered::WakeTask { side: shared.side_at(ticket.side_index()) })
            }
        }
        Ok(Answered::Done)
    }

    /// Takes a reply that is there, and puts its bytes in `payload`.
    #[inline(always)]
    pub fn take_reply(
        &mut self,
        ticket: Ticket,
        payload: &mut CallPayload,
    ) -> Result<Header, Fault> {
        let entry = self.shared.empty_cell(ticket);
        self.state.count_received(&self.shared, 1);
        let second_line = |out: &mut [u8]| self.shared.read_second_line(ticket, out);
        payload.receive_from_cell(&self.state.cache, &entry, second_line).map(|()| entry.header())
    }

    /// As [`take_reply`](Self::take_reply), if the reply's bytes came in one line and `is_wanted` holds of its
    /// header and their length. Otherwise it takes nothing.
    #[inline(always)]
    pub fn take_inline_reply(
        &mut self,
        ticket: Ticket,
        is_wanted: impl FnOnce(&Header, usize) -> bool,
    ) -> Option<InlineBytes> {
        let entry = self.shared.read_cell(ticket);
        let bytes = entry.inline_bytes().filter(|bytes| is_wanted(&entry.header(), bytes.len()))?;
        self.state.count_received(&self.shared, 1);
        Some(bytes)
    }

    /// Spins for a reply, and returns whether it came.
    #[inline(always)]
    pub fn spin_for_reply(&mut self, ticket: Ticket, limit: SpinLimit) -> bool {
        let (cell, state) = (&self.shared.cell(ticket)[0], &mut self.state);
        let backoff = match limit {
            SpinLimit::Brief => &mut state.brief_backoff,
            SpinLimit::Full => &mut state.reply_backoff,
        };
        let answered = || ticket.is_answered_in(cell.load());
        if core::mem::take(&mut state.sent_call) {
            state.reply_delay.hold(backoff);
            state.reply_delay.record_first_poll(answered());
        }
        answered()
            || backoff.spin_until(0, answered)
            || (limit == SpinLimit::Full && backoff.yield_until(self.shared.os(), answered))
    }

    /// Blocks until `poll` gives something. Whoever makes it do so must then wake the thread whose record it
    /// was given.
    #[cold]
    pub fn wait_until<T>(
        &mut self,
        deadline: &mut Deadline,
        mut poll: impl FnMut(Option<ThreadRecord>) -> Option<T>,
    ) -> Result<T, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let found = core::cell::RefCell::new((None, &mut poll));
        let is_found = || {
            let (found, poll) = &mut *found.borrow_mut();
            if found.is_none() {
                *found = poll(None);
            }
            found.is_some()
        };
        let _ = state.reply_backoff.spin_until(0, is_found)
            || state.reply_backoff.yield_until(shared.os(), is_found);
        if let (Some(found), _) = found.into_inner() {
            return Ok(found);
        }
        loop {
            let guard = shared.declare_sleep(state.record, [None; 3], Interest::ALL);
            if let Some(found) = poll(Some(state.record)) {
                return Ok(found);
            }
            state.check_stop(shared)?;
            if shared.has_ended(state.side.channel()) {
                return Err(Fault::Stopped);
            }
            guard.sleep(deadline.remaining(shared.os())?);
        }
    }

    /// Sleeps until the reply is there. Fails with `Closed` if `server` has ended without one.
    #[cold]
    pub fn sleep_for_reply(
        &mut self,
        ticket: Ticket,
        server: u32,
        deadline: &mut Deadline,
    ) -> Result<(), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        while !shared.is_answered(ticket) {
            let guard = shared.declare_sleep(state.record, [None; 3], Interest::ALL);
            match shared.listen(ticket, Listener::Asleep(state.record), server) {
                Err(_) if shared.is_answered(ticket) => break,
                listening => listening?,
            }
            state.check_stop(shared)?;
            if shared.has_ended(state.side.channel()) {
                return Err(Fault::Stopped);
            }
            guard.sleep(deadline.remaining(shared.os())?);
        }
        Ok(())
    }
}
