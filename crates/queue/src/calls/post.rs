//! Sending a call to a mailbox or a run queue.

use crate::channel::entry::{Entry, Header, ReplyTo};
use crate::channel::id::ChannelId;
use crate::channel::payload::Source;
use crate::fault::Fault;
use crate::port::Port;
use crate::wait::deadline::{Deadline, Wait};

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

impl Port {
    /// Sends a request, and returns its position in the channel.
    #[inline(always)]
    pub fn post(
        &mut self,
        to: ChannelId,
        RequestWords { reply_to, id, word }: RequestWords,
        source: Source<'_>,
        deadline: &mut Deadline,
    ) -> Result<u32, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let header = Header { side: state.side.id, reply_to, id, word };
        let mut entry = [Entry::new(header)];
        source.stage(&state.cache, &mut entry[0])?;
        let result = state.push(shared, to, &entry, deadline);
        source.settle(&state.cache, &entry[0], result.is_ok());
        state.sent_call = reply_to.ticket().is_some();
        // Only the first call after a reply needs this. A stream prefetches as it publishes.
        if state.sent_call && state.send_run == 1 {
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
        words: RequestWords,
        source: Source<'_>,
    ) -> Result<u32, Fault> {
        self.state.turn_to(to);
        self.state.sender().ignores_capacity = true;
        let posted = self.post(to, words, source, &mut Deadline::new(Wait::Never));
        self.state.sender().ignores_capacity = false;
        posted
    }

    /// Sends a request to the run queue of `side`, and gets a worker for it: a sleeping one, or
    /// else perhaps a new one. Returns its position.
    pub fn post_to_run_queue(
        &mut self,
        side: u32,
        words: RequestWords,
        source: Source<'_>,
    ) -> Result<u32, Fault> {
        let deadline = &mut Deadline::new(Wait::Never);
        let position = self.post(ChannelId::run_queue(side), words, source, deadline)?;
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
