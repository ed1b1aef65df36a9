//! An actor's start, its stop, and its end after a panic.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::mem::{replace, take};
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::ScheduleMark;

use super::dispatch::Request;
use super::{Actor, ActorState, RunOutcome, MAX_SHARED_HANDLERS};
use crate::lock::Guard;
use crate::protocol::envelope::{ChainEntry, Envelope};
use crate::runtime::executor::runner::{catch_host_panic, HandlerContext, Runner};
use crate::runtime::registry;
use crate::runtime::reply::Responder;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{Error, Failure, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The start hook has yet to run.
    Created,
    Starting,
    Serving,
    Stopping,
    /// On the host, a handler has panicked, and the value is not to be trusted.
    Panicked,
    Stopped,
}

impl ActorState {
    fn reserve_stop_waiter(&mut self) -> Result<()> {
        match self.stop_waiters.len() < MAX_SHARED_HANDLERS as usize {
            true => self.stop_waiters.try_reserve(1).map_err(|_| Error::OutOfMemory),
            false => Err(Error::failed(Failure::TooManyCalls)),
        }
    }
}

impl Actor {
    /// A turn that starts no call: it runs a hook, or closes the actor, or finds it busy.
    #[cold]
    pub(super) fn run_lifecycle(
        self: &Arc<Self>,
        thread: &ThreadContext,
        mut state: Guard<'_, ActorState>,
    ) -> RunOutcome {
        let (hook, phase) = match state.phase {
            Phase::Stopped => return RunOutcome::Blocked,
            _ if state.exclusive_running || state.shared_running != 0 => {
                return self.block(thread, state)
            }
            Phase::Created => (Request::START, Phase::Starting),
            Phase::Serving => (Request::STOP, Phase::Stopping),
            _ => {
                self.close(thread, state);
                return RunOutcome::Blocked;
            }
        };
        state.phase = phase;
        state.widen(thread, ScheduleMark::Served);
        let responder = take(&mut state.spawner);
        let Some(mut runner) = state.begin(thread, true) else {
            self.close(thread, state);
            responder.answer(thread, Err(Error::OutOfMemory));
            return RunOutcome::Blocked;
        };
        drop(state);
        let entry = Some(ChainEntry { mailbox: self.mailbox, exclusive: true });
        *runner.handler() = HandlerContext { entry, responder, ..HandlerContext::default() };
        runner.request(hook);
        let progress = runner.poll(thread);
        self.after_first_poll(thread, runner, progress);
        RunOutcome::Ran
    }

    #[cold]
    pub(super) fn end_hook(&self, thread: &ThreadContext, mut runner: Box<Runner>) {
        let spawner = take(&mut runner.handler().responder);
        let mut state = self.state(thread);
        (state.exclusive_running, state.spare) = (false, Some(runner));
        if state.phase != Phase::Starting {
            return self.close(thread, state);
        }
        state.phase = Phase::Serving;
        drop(state);
        if self.spawner.is_some() && !spawner.answer(thread, registry::address(thread, self)) {
            self.stop(thread, Responder::default());
        }
    }

    #[cold]
    pub(super) fn end_after_panic(
        &self,
        thread: &ThreadContext,
        mut runner: Box<Runner>,
        exclusive: bool,
    ) {
        let responder = take(&mut runner.handler().responder);
        catch_host_panic(thread, || drop(runner));
        self.stop_requested.store(true, SeqCst);
        thread.runtime.shared().refuse_sends(self.mailbox, 0);
        responder.answer(thread, Err(Error::failed(Failure::Panicked)));
        let mut state = self.state(thread);
        state.end(thread, None, exclusive, Some(true));
        (state.phase, state.is_closed) = (Phase::Panicked, true);
    }

    /// Refuses new calls. The actor stops once it has served the rest, and `waiter` is then told.
    pub(crate) fn stop(&self, thread: &ThreadContext, waiter: Responder) {
        let mut state = self.state(thread);
        let gone = state.phase == Phase::Stopped;
        let mut unheard = None;
        if gone || waiter.ticket.is_none() {
            unheard = Some((waiter, Ok(Encoded::empty())));
        } else if let Err(error) = state.reserve_stop_waiter() {
            drop(state);
            waiter.answer(thread, Err(error));
            return;
        } else {
            state.stop_waiters.push(waiter);
        }
        self.stop_requested.store(true, SeqCst);
        let first = !gone && !replace(&mut state.is_closed, true);
        if first {
            thread.runtime.shared().refuse_sends(self.mailbox, 0);
        }
        drop(state);
        if first {
            self.schedule(thread);
        }
        unheard.map(|(waiter, result)| waiter.answer(thread, result));
    }

    /// Drops the value, fails the calls that came too late, and frees the mailbox.
    fn close(&self, thread: &ThreadContext, mut state: Guard<'_, ActorState>) {
        const STOPPED: Error = Error::failed(Failure::Stopped);
        state.phase = Phase::Stopped;
        let value = (state.spare.take(), state.factory.take());
        let (stop_waiters, forwarded) = (take(&mut state.stop_waiters), take(&mut state.forwarded));
        drop(state);
        catch_host_panic(thread, || drop(value));
        thread.runtime.shared().close_with(self.mailbox, &mut |header| {
            thread.refuse(Envelope(header).ticket(), STOPPED);
        });
        registry::unregister(thread, self);
        forwarded.into_iter().for_each(|call| _ = call.responder.answer(thread, Err(STOPPED)));
        stop_waiters.into_iter().for_each(|waiter| _ = waiter.answer(thread, Ok(Encoded::empty())));
    }
}
