//! Sending: staging payloads, and waiting for room.

use super::{Port, State};
use crate::channel::entry::{Entry, Header};
use crate::channel::id::ChannelId;
use crate::channel::payload::Source;
use crate::channel::sender::{Sender, Traffic};
use crate::channel::wait_list::WaitList;
use crate::fault::Fault;
use crate::region::shared::Shared;
use crate::region::thread::SENDERS;
use crate::wait::deadline::{Deadline, Wait};

/// The most messages that one claim covers.
const BATCH: usize = 32;
/// Sends in a row that make a stream.
const STREAM: u32 = 4;

/// A message to send.
pub struct Outgoing<'a> {
    /// What the message is about.
    pub id: u64,
    /// Its word.
    pub word: u64,
    /// Its bytes.
    pub source: Source<'a>,
}

impl Port {
    /// Sends one message. After an error it was not sent, and its source is as it was.
    #[inline(always)]
    pub fn send(&mut self, to: ChannelId, message: Outgoing<'_>, wait: Wait) -> Result<(), Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let (header, mut source) = (state.header(&message), message.source);
        match state.offer(shared, to, (header, 0), &mut source) {
            Ok(()) => {}
            Err(Fault::Full) => {
                state.send_in_turn(shared, to, header, source, &mut Deadline::new(wait))?
            }
            Err(fault) => return Err(fault),
        }
        // Only the first send after a receive needs this. A stream prefetches as it publishes.
        if state.send_run == 1 {
            state.sender().prefetch_next(shared);
        }
        Ok(())
    }

    /// Sends `messages` in order. An error comes with the number that were sent.
    #[inline]
    pub fn send_batch<T>(
        &mut self,
        to: ChannelId,
        messages: &mut [T],
        view: impl Fn(&mut T) -> Outgoing<'_>,
        wait: Wait,
    ) -> Result<(), (usize, Fault)> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let mut deadline = Deadline::new(wait);
        let mut entries = [Entry::default(); BATCH];
        let mut done = 0;
        while done < messages.len() {
            let (mut staged, mut sent, mut fault) = (0, 0, None);
            for (entry, message) in entries.iter_mut().zip(&mut messages[done..]) {
                let message = view(message);
                match state.stage(to, state.header(&message), &message.source) {
                    Ok(ready) => (*entry, staged) = (ready, staged + 1),
                    // Those before it go first. That may free the memory that this one needs.
                    Err(first) => {
                        fault = (staged == 0).then_some(first);
                        break;
                    }
                }
            }
            while sent < staged && fault.is_none() {
                match state.push(shared, to, &entries[sent..staged]) {
                    Ok(pushed) => sent += pushed,
                    Err(failed) => fault = Some(failed),
                }
            }
            for (i, (entry, message)) in
                entries[..staged].iter().zip(&mut messages[done..]).enumerate()
            {
                view(message).source.settle(&state.cache, entry, i < sent);
            }
            done += sent;
            match fault {
                None => {}
                // One message waits, and the rest hold no memory meanwhile.
                Some(Fault::Full) => {
                    let message = view(&mut messages[done]);
                    let header = state.header(&message);
                    state
                        .send_in_turn(shared, to, header, message.source, &mut deadline)
                        .map_err(|fault| (done, fault))?;
                    done += 1;
                }
                Some(fault) => return Err((done, fault)),
            }
        }
        Ok(())
    }
}

impl State {
    #[inline(always)]
    fn header(&self, message: &Outgoing<'_>) -> Header {
        let Outgoing { id, word, .. } = *message;
        Header { side: self.side.id, reply_to: self.inbox.channel.into(), id, word }
    }

    #[inline(always)]
    pub(crate) fn stage(
        &mut self,
        to: ChannelId,
        header: Header,
        source: &Source<'_>,
    ) -> Result<Entry, Fault> {
        let mut entry = Entry::new(header);
        source.stage(
            &self.cache,
            Some((WaitList::payloads(to), &mut self.admission)),
            &mut entry,
        )?;
        Ok(entry)
    }

    /// Tries once to send a message, with `flags` in its first word. After an error, its source is as it was.
    #[inline(always)]
    pub(crate) fn offer(
        &mut self,
        shared: &Shared,
        to: ChannelId,
        (header, flags): (Header, u64),
        source: &mut Source<'_>,
    ) -> Result<(), Fault> {
        let mut entry = [self.stage(to, header, source)?];
        entry[0].0[0] |= flags;
        let result = self.push(shared, to, &entry);
        source.settle(&self.cache, &entry[0], result.is_ok());
        result.map(drop)
    }

    /// Sends a message that has just been refused with `Full`, when its turn comes.
    #[cold]
    pub(crate) fn send_in_turn(
        &mut self,
        shared: &Shared,
        to: ChannelId,
        header: Header,
        mut source: Source<'_>,
        deadline: &mut Deadline,
    ) -> Result<(), Fault> {
        let mut waiter = self.waiter();
        let result = loop {
            if let Err(fault) = self.await_turn(shared, &mut waiter, deadline) {
                break Err(fault);
            }
            match self.offer(shared, to, (header, 0), &mut source) {
                Err(Fault::Full) => {}
                result => break result,
            }
        };
        self.end_turn(shared, waiter);
        result
    }

    /// Fails with `Full` unless `to` would admit a message.
    pub(crate) fn check_room(&mut self, shared: &Shared, to: ChannelId) -> Result<(), Fault> {
        self.turn_to(to);
        self.senders[self.last_sender % SENDERS].check_room(shared, &mut self.admission)
    }

    #[inline(always)]
    pub(crate) fn sender(&mut self) -> &mut Sender {
        &mut self.senders[self.last_sender % SENDERS]
    }

    pub(crate) fn turn_to(&mut self, to: ChannelId) {
        match self.senders.iter().position(|sender| sender.channel == to) {
            Some(known) => self.last_sender = known,
            None => {
                self.last_sender = self.spare_sender;
                self.spare_sender = (self.spare_sender + 1) % SENDERS;
                self.sender().turn_to(to);
            }
        }
    }

    /// Sends one or more of `entries`, from the front, and returns how many.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        shared: &Shared,
        to: ChannelId,
        entries: &[Entry],
    ) -> Result<usize, Fault> {
        if self.sender().channel != to {
            self.turn_to(to);
        }
        // A worker that is told to stop may still send its last replies. A stopped side may not.
        if self.side.is_stopped() && !self.following_up {
            return Err(Fault::Stopped);
        }
        let traffic = match self.send_run >= STREAM || entries.len() > 1 {
            true => Traffic::Stream,
            false => Traffic::Exchange,
        };
        let sender = &mut self.senders[self.last_sender % SENDERS];
        let pushed = sender.push(shared, entries, traffic, &mut self.admission)?;
        self.count_sent(shared, pushed);
        Ok(pushed)
    }

    #[inline(always)]
    pub(crate) fn count_sent(&mut self, shared: &Shared, count: usize) {
        self.sent = self.sent.wrapping_add(count as u64);
        shared.at(self.counters).store(self.sent);
        (self.send_run, self.receive_run) = (self.send_run.saturating_add(1), 0);
    }
}
