//! Answering a call, and waiting for the answer. The protocol is in `cell.rs`.

use super::cell::{Listener, Ticket};
use crate::channel::entry::{Entry, Header};
use crate::channel::id::ChannelId;
use crate::channel::payload::{Payload, Source};
use crate::channel::state::STATE;
use crate::fault::Fault;
use crate::port::Port;
use crate::wait::deadline::Deadline;
use crate::wait::event::Interest;

impl Port {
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
        source.stage(&state.cache, &mut entry)?;
        let listener = shared.fill(ticket, &entry);
        source.settle(&state.cache, &entry, listener.is_some());
        state.count_sent(shared, 1);
        state.last_reply_cell = Some(ticket.offset());
        match listener.ok_or(Fault::Closed)? {
            Listener::Polling => {}
            Listener::Asleep(record) => shared.wake_thread(record),
            Listener::Task => {
                let channel = ChannelId::of_side(ticket.side_index());
                return Ok(Some(
                    ChannelId::generation_in(shared.at(channel.word(STATE)).load()) as u32
                ));
            }
        }
        Ok(None)
    }

    /// Takes a reply that is there, and puts its bytes in `payload`.
    #[inline(always)]
    pub fn take_reply(&mut self, ticket: Ticket, payload: &mut Payload) -> Result<Header, Fault> {
        let entry = self.shared.empty_cell(ticket);
        self.state.count_received(&self.shared, 1);
        payload.receive(&self.state.cache, &entry).map(|()| entry.header())
    }

    /// Spins for a reply, `briefly` or for as long as that has been paying.
    #[inline(always)]
    pub fn spin_for_reply(&mut self, ticket: Ticket, briefly: bool) -> bool {
        let (cell, state) = (&self.shared.cell(ticket)[0], &mut self.state);
        let backoff = if briefly { &mut state.brief_backoff } else { &mut state.reply_backoff };
        let answered = || cell.load() == ticket.finished();
        if core::mem::take(&mut state.sent_call) {
            state.reply_delay.hold(backoff);
            state.reply_delay.note(answered());
        }
        answered()
            || backoff.spin_until(0, answered)
            || (!briefly && backoff.yield_until(self.shared.os(), answered))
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
