//! The schedule mark: how a call in a mailbox gets a worker.
//!
//! Each mailbox has a mark in the region. It says which calls are *covered*: some worker is sure to
//! look at them, so their senders need do nothing more. The sender of any other call *schedules*
//! the mailbox, by posting its name to the side's run queue. A busy actor's calls are all covered,
//! and so go straight to the worker that is polling its mailbox.
//!
//! ```text
//! Before(p) ----schedule (the sender)----------------------> Scheduled
//! any ----------arrive-------------------------------------> Served
//! Before(p) ----cover_next, if the next call is at p-------> Before(p + 1)
//! Before(p), Blocked ----before_exclusive_handler----------> Served
//! any but Scheduled -----before_shared_handler, leave--+---> Before(next call)
//!                                                      '---> Scheduled, if a call is waiting
//! any ----------block--------------------------------------> Blocked
//! Blocked ------after_handler------------------------------> Served
//! ```
//!
//! A sender:
//! 1. publishes its call, and then reads the mark (`is_covered`);
//! 2. if the call is not covered, posts to the run queue (`schedule`);
//! 3. only then changes the mark to `Scheduled`, if it is still as read in step 2. A sender that
//!    stalls before this holds up nobody, because other senders post too.
//!
//! A worker makes its transitions under the actor's lock. When it stops covering calls (`uncover`),
//! it:
//! 1. writes the narrower mark, with a fence;
//! 2. looks in the mailbox, and schedules it if a call is there.
//!
//! Each writes before it reads what the other writes. So either the sender sees the narrower mark,
//! or the worker sees the call.
//!
//! A worker that has arrived or finished a handler must go on to start the next call, or else
//! `block` or `leave`. The loom models in `tests/models/scheduling.rs` run this file.

use super::mailbox::Mailbox;
use super::post::RequestWords;
use crate::channel::id::ChannelId;
use crate::channel::receiver::Receiver;
use crate::channel::side::Side;
use crate::channel::state::SCHEDULE_MARK;
use crate::port::Port;
use crate::region::shared::Shared;
use crate::sync::Word;

/// In a mark's word, `Before` is this flag, with the position below it and the generation above.
const BEFORE: u64 = 1 << 32;
const GENERATION_SHIFT: u32 = 33;

/// Which of a mailbox's calls are covered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ScheduleMark {
    /// All: a worker is serving the mailbox.
    Served,
    /// All: the mailbox is in the run queue.
    Scheduled,
    /// All: the next one must wait for a handler, whose end will look again.
    Blocked,
    /// Those before this position.
    Before(u32),
}

/// What an actor is doing when a worker leaves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActorStatus {
    /// It takes calls. Shared handlers may be running.
    Serving,
    /// An exclusive handler is running or suspended.
    Exclusive,
    /// It is starting or stopping, and so needs a worker even if its mailbox is empty.
    NeedsWorker,
}

/// What a worker must do once it has left a mailbox and released the actor's lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum AfterLeaving {
    /// Nothing.
    Done,
    /// Post the mailbox to the run queue.
    Schedule,
    /// The mailbox is now blocked, which may have completed a deadlock.
    CheckForDeadlock,
}

impl ScheduleMark {
    /// `Before` carries the generation, so that a sender which stalls while its mailbox is closed
    /// cannot mark the next mailbox with that index as scheduled.
    #[inline(always)]
    fn to_word(self, mailbox: ChannelId) -> u64 {
        match self {
            Self::Served => 0,
            Self::Scheduled => 1,
            Self::Blocked => 2,
            Self::Before(position) => {
                mailbox.generation() << GENERATION_SHIFT | BEFORE | u64::from(position)
            }
        }
    }

    #[inline(always)]
    fn from_word(word: u64) -> Self {
        match word {
            0 => Self::Served,
            1 => Self::Scheduled,
            2 => Self::Blocked,
            _ => Self::Before(word as u32),
        }
    }

    /// Whether the call at `position` is covered.
    #[inline(always)]
    fn covers(self, position: u32) -> bool {
        !matches!(self, Self::Before(end) if position.wrapping_sub(end) as i32 >= 0)
    }
}

impl Shared {
    #[inline(always)]
    fn mark_word(&self, mailbox: ChannelId) -> &Word {
        self.at(mailbox.word(SCHEDULE_MARK))
    }

    #[inline(always)]
    fn mark(&self, mailbox: ChannelId) -> ScheduleMark {
        ScheduleMark::from_word(self.mark_word(mailbox).load())
    }

    /// The sender's step 1: whether a worker is sure to look at the call at `position`.
    #[inline(always)]
    pub fn is_covered(&self, mailbox: ChannelId, position: u32) -> bool {
        self.mark(mailbox).covers(position)
    }
}

impl Port {
    /// The sender's steps 2 and 3, unless the call at `position` is covered by now. `request` is
    /// what asks a worker of `side` to serve `mailbox`.
    pub fn schedule(
        &mut self,
        side: u32,
        mailbox: ChannelId,
        position: u32,
        request: RequestWords,
    ) {
        let mark = self.shared.mark(mailbox);
        if !mark.covers(position) && self.follow_up(side, request).is_ok() {
            let scheduled = ScheduleMark::Scheduled.to_word(mailbox);
            self.shared.mark_word(mailbox).cas(mark.to_word(mailbox), scheduled);
        }
    }
}

impl Mailbox {
    /// A new mailbox, in which no call is covered.
    pub(super) fn unscheduled(shared: &Shared, receiver: Receiver) -> Self {
        let last_mark = ScheduleMark::Before(receiver.position());
        let mut mailbox = Self { receiver, last_mark };
        mailbox.write_mark_fenced(shared, last_mark);
        mailbox
    }

    /// Writes a mark that covers more calls. A sender that sees it late only schedules needlessly.
    #[inline(always)]
    fn widen_mark(&mut self, shared: &Shared, mark: ScheduleMark) {
        self.last_mark = mark;
        shared.mark_word(self.id()).store(mark.to_word(self.id()));
    }

    /// Writes a mark, and orders that before every later read.
    #[inline]
    fn write_mark_fenced(&mut self, shared: &Shared, mark: ScheduleMark) {
        self.last_mark = mark;
        shared.mark_word(self.id()).swap(mark.to_word(self.id()));
    }

    /// This worker has taken the mailbox from the run queue, or is about to run a start or stop
    /// hook. It covers every call.
    #[inline]
    pub fn arrive(&mut self, shared: &Shared) {
        self.widen_mark(shared, ScheduleMark::Served);
    }

    /// This worker is about to poll the mailbox. It covers the next call, whose sender then need
    /// not schedule it.
    #[inline(always)]
    pub fn cover_next(&mut self, shared: &Shared) {
        let next = self.position();
        if !shared.is_covered(self.id(), next) {
            self.widen_mark(shared, ScheduleMark::Before(next.wrapping_add(1)));
        }
    }

    /// This worker has taken a call whose handler runs alone. It covers every later call, since no
    /// other worker could start one.
    #[inline(always)]
    pub fn before_exclusive_handler(&mut self, shared: &Shared) {
        if !matches!(shared.mark(self.id()), ScheduleMark::Scheduled | ScheduleMark::Served) {
            self.widen_mark(shared, ScheduleMark::Served);
        }
    }

    /// This worker has taken a call whose handler can run beside others. It covers no later call,
    /// so that the next one gets another worker.
    ///
    /// Returns whether a call is already waiting. The worker must then post the mailbox to the run
    /// queue, before it runs the handler.
    #[inline(always)]
    #[must_use]
    pub fn before_shared_handler(&mut self, side: &Side) -> bool {
        if self.last_mark == ScheduleMark::Before(self.position()) {
            // The mark is right already. The sender has just read it, so reading it here would wait
            // for its cache line. Only prefetch it, for the `cover_next` that follows the reply.
            side.shared.region.prefetch_for_write(self.id().word(SCHEDULE_MARK));
            return false;
        }
        side.shared.mark(self.id()) != ScheduleMark::Scheduled && self.uncover(side)
    }

    /// A handler has ended on this worker. Any call that was waiting for it is now this worker's to
    /// start.
    #[inline(always)]
    pub fn after_handler(&mut self, shared: &Shared) {
        if self.last_mark == ScheduleMark::Blocked {
            self.widen_mark(shared, ScheduleMark::Served);
        }
    }

    /// No call can start until a running handler ends. This worker leaves every call to the worker
    /// that ends that handler.
    pub fn block(&mut self, shared: &Shared) {
        self.widen_mark(shared, ScheduleMark::Blocked);
    }

    /// Whether the next call is waiting for a handler to end. The host cannot change this.
    pub fn is_blocked(&self) -> bool {
        self.last_mark == ScheduleMark::Blocked
    }

    /// For a worker that has ended a handler without having arrived: whether it must now serve the mailbox or
    /// `leave` it. Another worker may have left a call to the end of that handler.
    #[inline(always)]
    pub fn needs_look(&mut self, side: &Side) -> bool {
        !matches!(self.last_mark, ScheduleMark::Before(_)) || !self.is_empty(side)
    }

    /// This worker stops serving the mailbox, and gives up the calls that it covered.
    pub fn leave(&mut self, side: &Side, status: ActorStatus) -> AfterLeaving {
        if side.shared.mark(self.id()) == ScheduleMark::Scheduled {
            return AfterLeaving::Done;
        }
        match status {
            ActorStatus::Exclusive => {
                self.block(&side.shared);
                AfterLeaving::CheckForDeadlock
            }
            ActorStatus::NeedsWorker => AfterLeaving::Schedule,
            ActorStatus::Serving if self.uncover(side) => AfterLeaving::Schedule,
            ActorStatus::Serving => {
                self.shrink(side);
                AfterLeaving::Done
            }
        }
    }

    /// The worker's steps 1 and 2. Returns whether a call is waiting, and the mailbox must be
    /// posted.
    fn uncover(&mut self, side: &Side) -> bool {
        self.write_mark_fenced(&side.shared, ScheduleMark::Before(self.position()));
        let is_waiting = self.holds_message(side);
        if is_waiting {
            self.widen_mark(&side.shared, ScheduleMark::Scheduled);
        }
        is_waiting
    }
}
