//! Waiting for a message: spinning, yielding, and sleeping.
//!
//! A sender wakes one sleeper for each message. It wakes none if a spinning receiver has said that
//! it is watching the position of that message. The woken or watching thread is then responsible
//! for the message: if it stops waiting while messages remain, it wakes another thread (`pass_on`).

use super::receive::STREAM;
use super::State;
use crate::channel::entry::Entry;
use crate::channel::receiver::{Look, Receiver};
use crate::channel::select::Select;
use crate::channel::sender::wake_receiver;
use crate::channel::state::{ARRIVAL, END, LAST_SLEEPER, WATCHED};
use crate::fault::Fault;
use crate::region::layout::scaled;
use crate::region::shared::Shared;
use crate::region::thread::{IDLE_REPORT, IDLE_REQUEST};
use crate::wait::deadline::{Deadline, Wait};

/// Pauses that a receiver makes when it catches up with a stream. Polling the slot that the sender
/// is writing would cost both of them a cache miss for each message.
pub(crate) const STREAM_PAUSES: u32 = scaled(128, 0) as u32;
/// A receiver that loses this many messages in a row to others is not needed, and sleeps.
const SPINS: usize = scaled(8, 1);

/// Whether a receive has already spun for as long as it may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SpinBudget {
    Unspent,
    Spent,
}

/// After finding nothing: whether the head of a channel that `select` covers has changed.
#[inline(always)]
fn has_news(inbox: &Receiver, common: &Receiver, shared: &Shared, select: &Select) -> bool {
    inbox.has_news(shared) || (!select.inbox_only && common.has_news(shared))
}

impl super::Port {
    /// Whether this thread has given up spinning for replies, as it does once another thread wants its CPU.
    #[inline(always)]
    pub fn has_stopped_spinning(&self) -> bool {
        self.state.reply_backoff.polls() == 0
    }
}

impl State {
    /// The slow path of a receive: looks, spins, yields and sleeps until there is a message.
    #[inline(never)]
    pub(super) fn await_message(
        &mut self,
        shared: &Shared,
        select: &Select,
        wait: Wait,
        budget: SpinBudget,
    ) -> Result<Entry, Fault> {
        let mut entry = Entry::default();
        if wait == Wait::Never {
            return self.search(shared, select, &mut entry)?.then_some(entry).ok_or(Fault::Empty);
        }
        let spun = budget == SpinBudget::Spent;
        if !spun && self.find(shared, select, Look::HeadOnly, &mut entry)? {
            return Ok(entry);
        }
        let watched = !spun && self.start_watch(shared, select);
        let found =
            if spun { Ok(false) } else { self.spin_for_message(shared, select, &mut entry) };
        let found = match found {
            Ok(false) => self.yield_for_message(shared, select, &mut entry),
            found => found,
        };
        let abandoned = watched && !(found == Ok(true) && self.serving);
        if abandoned {
            shared.at(self.common.channel.word(WATCHED)).swap(0);
        }
        let result = match found {
            Ok(true) if !abandoned => return Ok(entry),
            Ok(false) => self.sleep(shared, select, wait, &mut entry),
            found => found.map(drop),
        };
        self.pass_on(shared, select);
        result.map(|()| entry)
    }

    /// Whether this thread serves its side's channel while others sleep on it.
    #[inline(always)]
    pub(super) fn others_sleep(&self, shared: &Shared) -> bool {
        self.serving && shared.has_sleepers(self.common.channel.word(ARRIVAL))
    }

    /// Spares senders a system call while this thread spins and others sleep.
    fn start_watch(&self, shared: &Shared, select: &Select) -> bool {
        let worthwhile = self.others_sleep(shared)
            && *select == Select::ANY
            && self.message_backoff.polls() != 0;
        if worthwhile {
            self.common.start_watching(shared);
        }
        worthwhile
    }

    /// Spins until the head of a channel changes, or the budget is used up.
    #[inline(always)]
    pub(super) fn spin_for_news(&mut self, shared: &Shared, select: &Select) -> bool {
        let pauses = if self.receive_run >= STREAM { STREAM_PAUSES } else { 0 };

        self.message_backoff
            .spin_until(pauses, || has_news(&self.inbox, &self.common, shared, select))
    }

    /// Spins for a message. News that is for another thread starts the spin again, a few times.
    fn spin_for_message(
        &mut self,
        shared: &Shared,
        select: &Select,
        entry: &mut Entry,
    ) -> Result<bool, Fault> {
        for _ in 0..SPINS {
            if !self.spin_for_news(shared, select) {
                break;
            }
            if self.find(shared, select, Look::HeadOnly, entry)? {
                return Ok(true);
            }
            self.check_stop(shared)?;
        }
        Ok(false)
    }

    #[cold]
    fn yield_for_message(
        &mut self,
        shared: &Shared,
        select: &Select,
        entry: &mut Entry,
    ) -> Result<bool, Fault> {
        let news = || has_news(&self.inbox, &self.common, shared, select);
        Ok(self.message_backoff.yield_until(&*shared.os, news)
            && self.find(shared, select, Look::HeadOnly, entry)?)
    }

    #[cold]
    fn sleep(
        &mut self,
        shared: &Shared,
        select: &Select,
        wait: Wait,
        entry: &mut Entry,
    ) -> Result<(), Fault> {
        let mut deadline = Deadline::new(wait);
        let channels =
            [Some(self.inbox.channel), (!select.inbox_only).then_some(self.common.channel)];
        let [inbox, common] = channels.map(|channel| Some(channel?.word(ARRIVAL)));
        let peer = select.peer().filter(|peer| peer.exists()).map(|peer| peer.word(END));
        loop {
            for channel in channels.into_iter().flatten() {
                shared.at(channel.word(LAST_SLEEPER)).store(self.record.number() as u64);
            }
            // Clear an old watch, which would look current again once positions have wrapped.
            if common.is_some() && shared.at(self.common.channel.word(WATCHED)).load() != 0 {
                shared.at(self.common.channel.word(WATCHED)).store(0);
            }
            let guard = shared.declare_sleep(self.record, [inbox, common, peer], select.interest());
            self.check_stop(shared)?;
            if self.search(shared, select, entry)? {
                return Ok(());
            }
            let timeout = deadline.remaining(&*shared.os)?;
            if !has_news(&self.inbox, &self.common, shared, select) {
                guard.sleep(timeout);
            }
            drop(guard);
            self.check_stop(shared)?;
            if self.search(shared, select, entry)? {
                return Ok(());
            }
        }
    }

    /// Looks thoroughly. If there is nothing, checks that this side and the awaited sender still
    /// exist, and reports to the host that this thread is idle.
    #[inline(never)]
    fn search(
        &mut self,
        shared: &Shared,
        select: &Select,
        entry: &mut Entry,
    ) -> Result<bool, Fault> {
        // These are read first: whatever was sent before them is then found.
        let side_ended = shared.has_ended(self.common.channel);
        let idle_request = shared.at(self.record.word(IDLE_REQUEST)).load();
        let peer_ended = select.peer().is_some_and(|peer| shared.has_ended(peer));
        if self.find(shared, select, Look::Thorough, entry)? {
            return Ok(true);
        }
        if (peer_ended || side_ended) && !has_news(&self.inbox, &self.common, shared, select) {
            return Err(if peer_ended { Fault::Closed } else { Fault::Stopped });
        }
        // A thread that has asked something and awaits the answer is not idle.
        let asking = self.send_run != 0 && select.peer() == Some(self.sender().channel);
        if idle_request != 0 && !asking {
            shared.at(self.record.word(IDLE_REPORT)).store(idle_request);
        }
        Ok(false)
    }

    /// Wakes another sleeper if the side's channel still holds a message.
    #[cold]
    fn pass_on(&mut self, shared: &Shared, select: &Select) {
        let channel = self.common.channel;
        if !select.inbox_only && shared.has_sleepers(channel.word(ARRIVAL)) {
            let set_aside = &self.side.set_aside;
            if self.common.peek(shared, set_aside, Look::Thorough, &mut Entry::default())
                == Ok(true)
            {
                wake_receiver(shared, channel);
            }
        }
    }
}
