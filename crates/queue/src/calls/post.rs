//! Sending a call to a mailbox or a run queue.

use crate::channel::admission::Priority;
use crate::channel::entry::{Header, ReplyTo, WANTS_LANE};
use crate::channel::id::ChannelId;
use crate::channel::payload::Source;
use crate::fault::Fault;
use crate::port::Port;
use crate::wait::deadline::Deadline;

/// What a message to a mailbox or a run queue holds besides its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestWords {
    /// A call's ticket, a tell's id, or nobody.
    pub reply_to: ReplyTo,
    /// Arrives as [`Header::id`].
    pub id: u64,
    /// Arrives as [`Header::word`].
    pub word: u64,
}

impl RequestWords {
    #[inline(always)]
    pub(super) fn header(self, side: u32) -> Header {
        Header { side, reply_to: self.reply_to, id: self.id, word: self.word }
    }
}

impl Port {
    /// Sends a request, and returns its position in the channel.
    pub fn post(
        &mut self,
        to: ChannelId,
        words: RequestWords,
        mut source: Source<'_>,
        deadline: &mut Deadline,
    ) -> Result<u32, Fault> {
        match self.offer(to, words, &mut source) {
            Err(Fault::Full) => {
                let header = words.header(self.state.side.id);
                self.state.send_in_turn(&self.shared, to, header, source, deadline)?;
                Ok(self.state.sender().last)
            }
            result => result,
        }
    }

    /// Tries once to send a request, and returns its position. After `Full`, its sender can wait
    /// with a [`Waiter`](crate::Waiter).
    #[inline(always)]
    pub fn offer(
        &mut self,
        to: ChannelId,
        words: RequestWords,
        source: &mut Source<'_>,
    ) -> Result<u32, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let is_call = words.reply_to.ticket().is_some();
        let flags = if is_call && words.reply_to == state.asks_for_lane { WANTS_LANE } else { 0 };
        state.offer(shared, to, (words.header(state.side.id), flags), source)?;
        state.sent_call = is_call;
        // Only the first call after a reply needs this. A stream prefetches as it publishes.
        if state.sent_call && state.send_run == 1 {
            state.sender().prefetch_next(shared);
        }
        Ok(state.sender().last)
    }

    /// Fails as [`offer`](Self::offer) would if `to` had no slot, and sends nothing.
    pub fn check_room(&mut self, to: ChannelId) -> Result<(), Fault> {
        self.state.check_room(&self.shared, to)
    }

    /// As [`offer`](Self::offer), even if `to` or the region is full: for a message that cannot be
    /// taken back. Its sender must have a bound of its own, such as [`check_room`](Self::check_room).
    #[inline]
    pub fn force_send(
        &mut self,
        to: ChannelId,
        words: RequestWords,
        mut source: Source<'_>,
    ) -> Result<u32, Fault> {
        let priority = self.state.admission.priority.replace(Priority::Forced);
        let posted = self.offer(to, words, &mut source);
        self.state.admission.priority = priority;
        posted
    }

    /// Sends a request to the run queue of `side`, and gets a worker for it: a sleeping one, or
    /// else perhaps a new one. Returns its position. A run queue is never full, so a payload must
    /// have come from [`payload_for`](Self::payload_for).
    pub fn post_to_run_queue(
        &mut self,
        side: u32,
        words: RequestWords,
        source: Source<'_>,
    ) -> Result<u32, Fault> {
        let position = self.force_send(ChannelId::run_queue(side), words, source)?;
        // Sending has woken a sleeper, if there was one.
        if self.shared.idle_workers(side) == 0 {
            self.shared.call_monitor();
        }
        Ok(position)
    }

    /// Tells the run queue of `side` about a call or a reply that has already been delivered. This
    /// goes out even if this side has stopped meanwhile, since no other thread would send it.
    pub fn follow_up(&mut self, side: u32, words: RequestWords) -> Result<(), Fault> {
        self.state.following_up = true;
        let posted = self.post_to_run_queue(side, words, Source::Nothing);
        self.state.following_up = false;
        posted.map(drop)
    }
}
