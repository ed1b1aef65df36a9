//! How an actor with messages gets a worker.
//!
//! The protocol is the mailbox's *schedule mark*. It is drawn in `calls/mark.rs` of `fastsgx-queue`, where
//! loom can run it. This crate only calls its transitions, and each call of a worker's is under the actor's
//! lock:
//!
//! | When | Caller | Transition |
//! |---|---|---|
//! | A call has been sent | `ThreadContext::announce` | `is_covered`, `schedule` |
//! | A worker takes the actor from the run queue, or runs a hook | [`Actor::arrive`], `run_lifecycle` | `arrive` |
//! | A handler is about to start | [`ActorState::before_handler`] | `before_shared_handler`, `before_exclusive_handler` |
//! | A handler has ended | `ActorState::end` | `after_handler` |
//! | That handler's call was in no queue | [`ActorState::needs_look`] | `needs_look` |
//! | A worker is about to poll the mailbox | `Actor::run_calls` | `cover_next` |
//! | The next call must wait for a handler | [`Actor::block`] | `block` |
//! | A worker turns to something else | [`Actor::leave`] | `leave` |
//!
//! The queue's `tests/models/scheduling.rs` has a small worker loop that imitates these callers.
//! Change the two together.

use fastsgx_queue::{ActorStatus, AfterLeaving};

use super::lifecycle::Phase;
use super::running::MAX_SHARED_HANDLERS;
use super::{Actor, ActorState, RunOutcome};
use crate::lock::Guard;
use crate::protocol::command::Command;
use crate::protocol::interface::Access;
use crate::runtime::deadlock::{self, facts::Stall};
use crate::runtime::thread::ThreadContext;

impl ActorState {
    /// Sets the mark for a handler that is about to start. Returns whether the next call is already waiting
    /// and can run beside it. This worker must then [`schedule`](Actor::schedule) the actor.
    #[inline(always)]
    pub(super) fn before_handler(&mut self, thread: &ThreadContext, access: Access) -> bool {
        match access {
            Access::Shared => self.mailbox.before_shared_handler(&thread.runtime.side),
            Access::Exclusive => {
                self.mailbox.before_exclusive_handler(thread.runtime.shared());
                false
            }
        }
    }

    /// For a worker that has ended the handler of a call that was in no queue: whether it must now serve the
    /// actor, or `leave` it.
    #[inline(always)]
    pub(super) fn needs_look(&mut self, thread: &ThreadContext) -> bool {
        self.is_closed || self.mailbox.needs_look(&thread.runtime.side)
    }
}

impl Actor {
    /// Leaves the mailbox to the worker that will end the running handler.
    #[cold]
    pub(super) fn block(
        &self,
        thread: &ThreadContext,
        mut state: Guard<'_, ActorState>,
    ) -> RunOutcome {
        state.mailbox.block(thread.runtime.shared());
        drop(state);
        deadlock::note_change(thread);
        RunOutcome::Blocked
    }

    /// Starts no more calls, since a handler's result is waiting for room and theirs would fill the heap.
    pub(crate) fn pause_calls(&self, thread: &ThreadContext) {
        self.state(thread).running.unsent_results += 1;
    }

    /// Undoes `pause_calls`. That handler is about to end, and its worker then looks at the mailbox.
    pub(crate) fn resume_calls(&self, thread: &ThreadContext) {
        self.state(thread).running.unsent_results -= 1;
    }

    /// Why it can start no call until a handler ends, if that is so.
    pub(crate) fn stall(&self, thread: &ThreadContext) -> Option<Stall> {
        let state = self.state(thread);
        let running = state.running.count();
        let limit = match state.running.has_exclusive() || state.mailbox.is_blocked() {
            true => 1,
            false => MAX_SHARED_HANDLERS,
        };
        (running >= limit).then_some(Stall { running, limit, ended: state.calls })
    }

    /// Puts the actor in its side's run queue.
    pub(crate) fn schedule(&self, thread: &ThreadContext) {
        let _ = thread.post(thread.runtime.id(), Command::Schedule { actor: self.mailbox });
    }

    /// This worker has taken the actor from the run queue.
    pub(crate) fn arrive(&self, thread: &ThreadContext) {
        let mut state = self.state(thread);
        if state.phase != Phase::Stopped {
            state.mailbox.arrive(thread.runtime.shared());
        }
    }

    /// This worker stops serving the actor. If work is waiting there, the actor goes back in the run queue.
    pub(crate) fn leave(&self, thread: &ThreadContext) {
        let mut state = self.state(thread);
        let status = match state.phase {
            Phase::Stopped => return,
            _ if state.running.has_exclusive() => ActorStatus::Exclusive,
            Phase::Serving if !state.is_closed => ActorStatus::Serving,
            _ => ActorStatus::NeedsWorker,
        };
        let next = state.mailbox.leave(&thread.runtime.side, status);
        drop(state);
        match next {
            AfterLeaving::Done => {}
            AfterLeaving::Schedule => self.schedule(thread),
            AfterLeaving::CheckForDeadlock => deadlock::note_change(thread),
        }
    }
}
