//! Sending: staging payloads, and waiting for room.

use super::{Port, State};
use crate::channel::entry::{Entry, Header};
use crate::channel::id::ChannelId;
use crate::channel::payload::Source;
use crate::channel::sender::{Sender, Traffic};
use crate::channel::state::{HEAD, ROOM};
use crate::fault::Fault;
use crate::region::shared::Shared;
use crate::region::thread::SENDERS;
use crate::wait::deadline::{Deadline, Wait};
use crate::wait::event::Interest;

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
        let entry = [state.stage(&message)?];
        let result = state.push(shared, to, &entry, &mut Deadline::new(wait));
        message.source.settle(&state.cache, &entry[0], result.is_ok());
        // Only the first send after a receive needs this. A stream prefetches as it publishes.
        if state.send_run == 1 {
            state.sender().prefetch_next(shared);
        }
        result.map(drop)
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
                match state.stage(&view(message)) {
                    Ok(ready) => (*entry, staged) = (ready, staged + 1),
                    Err(first) if staged == 0 => return Err((done, first)),
                    // Those before it go first. That may free the memory that this one needs.
                    Err(_) => break,
                }
            }
            while sent < staged && fault.is_none() {
                match state.push(shared, to, &entries[sent..staged], &mut deadline) {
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
            if let Some(fault) = fault {
                return Err((done, fault));
            }
        }
        Ok(())
    }
}

impl State {
    #[inline(always)]
    fn stage(&self, message: &Outgoing<'_>) -> Result<Entry, Fault> {
        let Outgoing { id, word, ref source } = *message;
        let mut entry = Entry::new(Header {
            side: self.side.id,
            reply_to: self.inbox.channel.into(),
            id,
            word,
        });
        source.stage(&self.cache, &mut entry)?;
        Ok(entry)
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
        deadline: &mut Deadline,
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
        let pushed = match self.sender().push(shared, entries, traffic) {
            Ok(pushed) => pushed,
            Err(Fault::Full) => match entries {
                // A copy, as in `Sender::push`.
                &[entry] => self.await_room(shared, &[entry], deadline)?,
                _ => self.await_room(shared, entries, deadline)?,
            },
            Err(fault) => return Err(fault),
        };
        self.count_sent(shared, pushed);
        Ok(pushed)
    }

    #[inline(always)]
    pub(crate) fn count_sent(&mut self, shared: &Shared, count: usize) {
        self.sent = self.sent.wrapping_add(count as u64);
        shared.at(self.counters).store(self.sent);
        (self.send_run, self.receive_run) = (self.send_run.saturating_add(1), 0);
    }

    #[cold]
    fn await_room(
        &mut self,
        shared: &Shared,
        entries: &[Entry],
        deadline: &mut Deadline,
    ) -> Result<usize, Fault> {
        self.check_stop(shared)?;
        if deadline.wait == Wait::Never {
            return Err(Fault::Full);
        }
        let to = self.sender().channel;
        let full_at = self.sender().full_at;
        if self.room_backoff.spin_until(0, || shared.at(to.word(HEAD)).load() != full_at) {
            match self.sender().push(shared, entries, Traffic::Stream) {
                Err(Fault::Full) => {}
                result => return result,
            }
        }
        loop {
            let guard =
                shared.declare_sleep(self.record, [Some(to.word(ROOM)), None, None], Interest::ALL);
            self.check_stop(shared)?;
            match self.sender().push(shared, entries, Traffic::Stream) {
                Err(Fault::Full) if shared.has_ended(self.side.channel()) => {
                    return Err(Fault::Stopped)
                }
                Err(Fault::Full) => guard.sleep(deadline.remaining(&*shared.os)?),
                result => return result,
            }
        }
    }
}
