//! How an actor worker takes from its run queue, and waits for work.

use super::mailbox::MailboxWatch;

use super::tasks::ReadyTasks;
use crate::channel::entry::{Entry, Header};
use crate::channel::payload::Payload;
use crate::channel::receiver::{Look, Receiver};
use crate::channel::state::{ARRIVAL, LAST_SLEEPER, WATCHED};
use crate::fault::Fault;
use crate::port::receive::STREAM;
use crate::port::wait::STREAM_PAUSES;
use crate::port::{Port, State};
use crate::region::thread::{IDLE_REPORT, IDLE_REQUEST};
use crate::wait::event::Interest;

/// What ended a worker's spin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// A lane may hold an offer.
    Lane,
    /// The mailbox or the common channel may hold a message, or a task is ready.
    Other,
}

impl Port {
    /// Takes the next message from this port's common channel, if there is one, with what `first`
    /// returned just before it was taken.
    #[inline]
    pub fn take<T>(
        &mut self,
        look: Look,
        first: impl FnOnce(&Header) -> T,
    ) -> Result<Option<(Header, Payload, T)>, Fault> {
        let (shared, state) = (&*self.shared, &mut self.state);
        state.check_stop(shared)?;
        let mut entry = Entry::default();

        if !state.common.peek(shared, &state.side.set_aside, look, &mut entry)? {
            return Ok(None);
        }
        let held = first(&entry.header());
        let taken = state.common.take(shared).then(|| state.deliver(shared, &entry));
        Ok(taken.transpose()?.map(|(header, payload)| (header, payload, held)))
    }

    /// Wakes another worker if a task is ready or the run queue holds a message. A worker calls
    /// this before anything that may take long, since it may be the only one that was woken.
    pub fn pass_on_work(&mut self, tasks: &ReadyTasks) {
        if tasks.any() || self.has_more() {
            self.shared.wake_worker(self.state.side.id);
        }
    }

    /// Whether this port's common channel holds a message.
    fn has_more(&mut self) -> bool {
        let (shared, state) = (&*self.shared, &mut self.state);
        state.common.peek(shared, &state.side.set_aside, Look::Thorough, &mut Entry::default())
            == Ok(true)
    }

    /// After a `take` that found nothing: whether there may now be something, or a stop.
    #[inline(always)]
    pub fn is_wanted(&mut self) -> bool {
        self.state.common.has_news(&self.shared) || self.state.check_stop(&self.shared).is_err()
    }

    /// As [`pass_on_work`](Self::pass_on_work), after a `take` that found nothing.
    #[inline(always)]
    pub fn pass_on_news(&mut self, tasks: &ReadyTasks) {
        if tasks.any() || self.state.common.has_news(&self.shared) {
            self.pass_on_work(tasks);
        }
    }

    /// Promises to take the next message of the common channel, so that its sender wakes nobody.
    pub fn watch_next(&self) {
        self.state.common.start_watching(&self.shared);
    }

    /// Counts a piece of work that came in no message.
    pub fn count_work(&mut self) {
        self.state.count_received(&self.shared, 1);
    }

    /// After a `take` that found nothing: spins until the common channel, a mailbox or a lane has news,
    /// or a task is ready. If it gives up, it has closed its lanes.
    #[inline(always)]
    pub fn spin_for_work(
        &mut self,
        mailbox: Option<MailboxWatch>,
        tasks: &ReadyTasks,
    ) -> Option<News> {
        let (shared, state) = (&*self.shared, &mut self.state);
        let channel = state.common.channel;
        // While others sleep, this spares senders from waking them.
        let watching = shared.has_sleepers(channel.word(ARRIVAL));
        if watching {
            state.common.start_watching(shared);
        }
        let pauses = if state.receive_run >= STREAM { STREAM_PAUSES } else { 0 };
        let has_news = |common: &Receiver| {
            mailbox.is_some_and(|mailbox| mailbox.has_news(shared))
                || common.has_news(shared)
                || tasks.any()
        };
        let State { message_backoff, common, lanes, .. } = state;
        let mut is_lane = false;
        let poll = || {
            is_lane = lanes.poll(shared).is_some();
            is_lane || has_news(common)
        };
        let news = message_backoff.spin_until(pauses, poll) || {
            state.close_lanes(shared);
            state.message_backoff.yield_until(shared.os(), || has_news(&state.common))
        };
        // The caller takes from the common channel next, so a message that was watched for is not
        // left.
        if watching && !state.common.has_news(shared) {
            shared.at(channel.word(WATCHED)).swap(0);
        }
        news.then_some(if is_lane { News::Lane } else { News::Other })
    }

    /// Sleeps on the common channel, unless it has a message or a task is ready. If the side is
    /// `idle`, it reports that to the host first.
    #[cold]
    pub fn sleep_for_work(&mut self, tasks: &ReadyTasks, idle: impl FnOnce() -> bool) {
        let (shared, record, channel) =
            (&*self.shared, self.state.record, self.state.common.channel);
        shared.at(channel.word(LAST_SLEEPER)).store(record.number() as u64);
        shared.at(channel.word(WATCHED)).store(0);
        let guard =
            shared.declare_sleep(record, [Some(channel.word(ARRIVAL)), None, None], Interest::ALL);
        let (state, idle_request) = (&mut self.state, shared.at(record.word(IDLE_REQUEST)).load());
        let found =
            state.common.peek(shared, &state.side.set_aside, Look::Thorough, &mut Entry::default());
        if found == Ok(false) && state.check_stop(shared).is_ok() && !tasks.any() {
            if idle() {
                shared.at(record.word(IDLE_REPORT)).store(idle_request);
            }
            guard.sleep(None);
        }
    }
}
