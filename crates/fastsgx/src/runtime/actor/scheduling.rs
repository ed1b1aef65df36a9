//! Which of an actor's messages a worker answers for, so that their senders need summon nobody.
//!
//! While a worker runs `&mut self` it covers the whole mailbox, since nobody else could serve it
//! anyway. While it runs `&self` it covers no later message, so that their senders summon another
//! worker.

use fastsgx_queue::ScheduleMark;

use super::lifecycle::Phase;
use super::{Actor, ActorState, RunOutcome};
use crate::lock::Guard;
use crate::protocol::command::Command;
use crate::protocol::interface::Access;
use crate::runtime::deadlock;
use crate::runtime::thread::ThreadContext;

impl ActorState {
    #[inline(always)]
    pub(super) fn widen(&mut self, thread: &ThreadContext, cover: ScheduleMark) {
        self.mark = cover;
        thread.runtime.shared().widen_mark(self.mailbox.id(), cover);
    }

    fn set_mark(&mut self, thread: &ThreadContext, cover: ScheduleMark) {
        self.mark = cover;
        thread.runtime.shared().set_mark(self.mailbox.id(), cover);
    }

    /// Sets the cover for a handler that is about to start. Returns whether to summon another worker.
    #[inline(always)]
    pub(super) fn cover_rest(&mut self, thread: &ThreadContext, access: Access) -> bool {
        let exclusive = access == Access::Exclusive;
        // The sender has just read the cover, so reading it here would wait for its line. But it
        // must be widened right after the reply, or a quick caller's next call goes by the run queue.
        if !exclusive && self.mark == ScheduleMark::Before(self.mailbox.position()) {
            thread.runtime.shared().prefetch_mark(self.mailbox.id());
            return false;
        }
        match thread.runtime.shared().mark(self.mailbox.id()) {
            ScheduleMark::Scheduled => {}
            ScheduleMark::Served if exclusive => {}
            _ if exclusive => self.widen(thread, ScheduleMark::Served),
            _ => return self.uncover(thread),
        }
        false
    }

    /// Before looking again: spares the next sender from scheduling it.
    #[inline(always)]
    pub(super) fn cover_next(&mut self, thread: &ThreadContext) {
        let next = self.mailbox.position();
        if !thread.runtime.shared().mark(self.mailbox.id()).covers(next) {
            self.widen(thread, ScheduleMark::Before(next.wrapping_add(1)));
        }
    }

    /// Covers none of the messages that are left. Returns whether there are any.
    fn uncover(&mut self, thread: &ThreadContext) -> bool {
        self.set_mark(thread, ScheduleMark::Before(self.mailbox.position()));
        let waiting = thread.port.borrow().holds_message(&mut self.mailbox);
        if waiting {
            self.widen(thread, ScheduleMark::Scheduled);
        }
        waiting
    }
}

impl Actor {
    #[cold]
    pub(super) fn block(
        &self,
        thread: &ThreadContext,
        mut state: Guard<'_, ActorState>,
    ) -> RunOutcome {
        state.set_mark(thread, ScheduleMark::Blocked);
        drop(state);
        deadlock::break_cycle(thread, self.mailbox);
        RunOutcome::Blocked
    }

    pub(crate) fn schedule(&self, thread: &ThreadContext) {
        let _ = thread.post(thread.runtime.id(), Command::Schedule { actor: self.mailbox });
    }

    /// This worker has taken the actor from the run queue.
    pub(crate) fn arrive(&self, thread: &ThreadContext) {
        let mut state = self.state(thread);
        if state.phase != Phase::Stopped {
            state.widen(thread, ScheduleMark::Served);
        }
    }

    /// This worker stops serving the actor. Whatever it covered goes back in the run queue.
    pub(crate) fn leave(&self, thread: &ThreadContext) {
        let mut state = self.state(thread);
        let scheduled = thread.runtime.shared().mark(self.mailbox) == ScheduleMark::Scheduled;
        if state.phase == Phase::Stopped || scheduled {
            return;
        }
        if state.running.has_exclusive() {
            self.block(thread, state);
        } else if state.is_closed || state.phase != Phase::Serving || state.uncover(thread) {
            drop(state);
            self.schedule(thread);
        } else {
            thread.port.borrow().shrink(&mut state.mailbox);
        }
    }
}
