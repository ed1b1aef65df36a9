//! One actor, and the rules for when each of its calls may start.
//!
//! Calls start in mailbox order. `&mut self` waits until nothing runs, and `&self` until no
//! `&mut self` does.

pub(crate) mod dispatch;
mod lifecycle;
mod local_call;
pub(crate) mod nested;
pub(crate) mod passing;
mod scheduling;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastsgx_queue::{ActorField, ChannelId, Fault, Mailbox, MailboxWatch, ScheduleMark};

use self::lifecycle::Phase;
pub(crate) use self::local_call::LocalCall;
use super::executor::runner::{Factory, HandlerContext, Progress, Runner};
use super::reply::Responder;
use super::thread::ThreadContext;
use crate::lock::{Guard, Lock};
use crate::protocol::envelope::{ChainEntry, Envelope};
use crate::protocol::interface::Interface;
use crate::{EnclaveId, Error, Failure, Result};

/// The most `&self` handlers of one actor that run at once. Later calls stay in the mailbox.
const MAX_SHARED_HANDLERS: u32 = 1024;

pub(crate) struct Actor {
    pub(crate) mailbox: ChannelId,
    pub(crate) interface: &'static Interface,
    /// The side whose handle owns it, if it was spawned.
    pub(crate) spawner: Option<EnclaveId>,
    /// Whether that side has given it up.
    pub(crate) detached: AtomicBool,
    /// Whether it has been told to stop by someone who may.
    pub(crate) stop_requested: AtomicBool,
    state: Lock<ActorState>,
}

struct ActorState {
    mailbox: Mailbox,
    /// What a worker last made the cover. A sender may since have changed `Before` to `Scheduled`.
    cover: ScheduleMark,
    /// Gone once the actor has stopped.
    factory: Option<Factory>,
    spare: Option<Box<Runner>>,
    phase: Phase,
    /// Whether the mailbox takes no more calls.
    is_closed: bool,
    shared_running: u32,
    exclusive_running: bool,
    /// Those who await the start, or the stop.
    spawner: Responder,
    stop_waiters: Vec<Responder>,
    /// Calls that wait here, out of the host's sight, while a marker holds their place in the mailbox.
    forwarded: VecDeque<LocalCall>,
    calls: u64,
    errors: u64,
}

/// A message that has been taken from the mailbox.
#[derive(Clone, Copy)]
struct Admitted {
    envelope: Envelope,
    /// The method's place, if it is a plain call of one.
    method: Option<usize>,
    exclusive: bool,
    /// Whether its bytes were there.
    whole: bool,
}

pub(crate) enum RunOutcome {
    /// A handler ran, to its end or until it suspended.
    Ran,
    /// The mailbox is empty. This worker covers its next message until it leaves.
    Empty(MailboxWatch),
    /// Nothing can start, and whatever changes that will look again.
    Blocked,
}

impl Actor {
    pub(crate) fn new(
        mailbox: Mailbox,
        interface: &'static Interface,
        (factory, runner): (Factory, Box<Runner>),
        spawner: Option<EnclaveId>,
        responder: Responder,
    ) -> Self {
        let id = mailbox.id();
        let (is_closed, shared_running, exclusive_running, forwarded, calls, errors) =
            Default::default();
        let state = ActorState {
            cover: ScheduleMark::Before(mailbox.position()),
            mailbox,
            factory: Some(factory),
            spare: Some(runner),
            phase: Phase::Created,
            is_closed,
            shared_running,
            exclusive_running,
            spawner: responder,
            // So that it can be stopped, and so free its memory, however full the heap is.
            stop_waiters: Vec::with_capacity(1),
            forwarded,
            calls,
            errors,
        };
        let (detached, stop_requested) = Default::default();
        Self { mailbox: id, interface, spawner, detached, stop_requested, state: Lock::new(state) }
    }

    #[inline(always)]
    fn state<'a>(&'a self, thread: &ThreadContext) -> Guard<'a, ActorState> {
        self.state.lock(thread.runtime.shared())
    }

    /// The place of the method with this id, and whether it needs the actor to itself.
    #[inline(always)]
    fn method(&self, id: u64) -> (Option<usize>, bool) {
        let place = self.interface.methods.iter().position(|method| method.id == id);
        (place, place.is_some_and(|place| self.interface.methods[place].exclusive))
    }

    /// Starts up to `most` calls, one after another, until one suspends or the worker is wanted
    /// elsewhere. Looks past stalled senders only if `thoroughly`.
    #[inline(never)]
    pub(crate) fn run_calls(
        self: &Arc<Self>,
        thread: &ThreadContext,
        thoroughly: bool,
        most: usize,
    ) -> RunOutcome {
        let mut state = self.state(thread);
        for _ in 0..most {
            if state.phase != Phase::Serving || state.exclusive_running {
                return self.run_lifecycle(thread, state);
            }
            let admitted = match self.admit(thread, &mut state, thoroughly) {
                Ok(admitted) => admitted,
                Err(Fault::Empty) if !state.is_closed => {
                    state.cover_next(thread);
                    return RunOutcome::Empty(state.mailbox.watch_point());
                }
                Err(Fault::Empty) => return self.run_lifecycle(thread, state),
                Err(Fault::Full) if state.shared_running < MAX_SHARED_HANDLERS => {
                    return self.block(thread, state)
                }
                // It is at its limit, or its mailbox has been overwritten.
                Err(_) => return RunOutcome::Blocked,
            };
            let exclusive = admitted.exclusive;
            let help = state.cover_rest(thread, exclusive);
            let Some(mut runner) = state.begin(thread, exclusive) else {
                let mut handler = HandlerContext::default();
                let method = self.open(thread, state, admitted, help, &mut handler);
                drop(self.reject(thread, handler.responder, None, exclusive, method));
                break;
            };
            let method = self.open(thread, state, admitted, help, runner.handler());
            match self.run(thread, runner, exclusive, method) {
                Some(again) if !thread.port.borrow_mut().is_wanted() => state = again,
                _ => break,
            }
            // At once, or a quick caller finds its next call uncovered, and goes by the run queue.
            state.cover_next(thread);
        }
        RunOutcome::Ran
    }

    /// Takes the next message, if it may start. Its bytes go to the thread.
    #[inline(always)]
    fn admit(
        &self,
        thread: &ThreadContext,
        state: &mut ActorState,
        thoroughly: bool,
    ) -> Result<Admitted, Fault> {
        let ActorState { mailbox, forwarded, shared_running, is_closed, .. } = state;
        let (mut port, mut arguments) = (thread.port.borrow_mut(), thread.arguments.borrow_mut());
        let taken = port.take_from(
            mailbox,
            thoroughly || *is_closed,
            arguments.store.payload(),
            |header| {
                let envelope = Envelope(*header);
                let (place, exclusive) = match envelope.is_plain_call() {
                    true => self.method(header.id),
                    false => (None, self.wants_to_be_alone(envelope, forwarded)),
                };
                (*shared_running < if exclusive { 1 } else { MAX_SHARED_HANDLERS })
                    .then_some((place, exclusive))
            },
        );
        let ((method, exclusive), header, whole) = taken?;
        Ok(Admitted { envelope: Envelope(header), method, exclusive, whole })
    }

    /// Makes `handler` that of the message's call, lets go of the desk, and summons `help` if need be.
    /// Returns the method's place, or none if the message was no call.
    #[inline(always)]
    fn open(
        &self,
        thread: &ThreadContext,
        mut state: Guard<'_, ActorState>,
        admitted: Admitted,
        help: bool,
        handler: &mut HandlerContext,
    ) -> Result<Option<usize>> {
        let Admitted { envelope, method, exclusive, whole } = admitted;
        (handler.caller, handler.responder) =
            (Some(envelope.caller()), Responder::plain(envelope.ticket()));
        let intact =
            whole && envelope.open(&mut thread.arguments.borrow_mut(), &mut handler.chain).is_ok();
        if intact && method.is_some() && !help {
            return Ok(method);
        }
        // A link's calls are checked under the lock, so that none starts before the last is known good.
        let method = match (whole, intact) {
            (_, false) if envelope.is_linked() => Err(Error::failed(Failure::Altered)),
            (false, _) => Err(Error::Corrupt),
            (_, false) => Err(Error::failed(Failure::Undecodable)),
            _ if envelope.is_plain_call() => {
                method.ok_or(Error::failed(Failure::Mismatch)).map(Some)
            }
            _ => self.unwrap(thread, &mut state, envelope, exclusive, handler),
        };
        drop(state);
        if help {
            self.schedule(thread);
        }
        method
    }

    /// Runs the handler of a call that has been counted in, or refuses the call. Returns the desk, unless the
    /// handler has yet to end.
    #[inline(always)]
    fn run<'a>(
        self: &'a Arc<Self>,
        thread: &ThreadContext,
        mut runner: Box<Runner>,
        exclusive: bool,
        method: Result<Option<usize>>,
    ) -> Option<Guard<'a, ActorState>> {
        let Ok(Some(method)) = method else {
            let responder = core::mem::take(&mut runner.handler().responder);
            return Some(self.reject(thread, responder, Some(runner), exclusive, method));
        };
        let handler = runner.handler();
        handler.entry = Some(ChainEntry { mailbox: self.mailbox, exclusive });
        (handler.method, handler.forwarded, handler.abandoned) =
            (self.interface.methods.get(method), false, None);
        runner.request(method);
        let progress = runner.poll(thread);
        let Progress::Handled { failed } = progress else {
            self.after_first_poll(thread, runner, progress);
            return None;
        };
        let mut state = self.state(thread);
        state.end(thread, Some(runner), exclusive, Some(failed));
        Some(state)
    }

    /// Refuses a call, if there was one. With a known method, it is for want of a runner.
    #[cold]
    fn reject(
        &self,
        thread: &ThreadContext,
        responder: Responder,
        runner: Option<Box<Runner>>,
        exclusive: bool,
        method: Result<Option<usize>>,
    ) -> Guard<'_, ActorState> {
        let refusal = method.map_or_else(Some, |method| method.map(|_| Error::OutOfMemory));
        thread.arguments.borrow_mut().store.payload().clear();
        if let Some(error) = refusal {
            responder.answer(thread, Err(error));
        }
        let mut state = self.state(thread);
        state.end(thread, runner, exclusive, refusal.map(|_| true));
        state
    }

    /// After the first poll of a handler or a hook.
    #[inline(never)]
    fn after_first_poll(
        self: &Arc<Self>,
        thread: &ThreadContext,
        runner: Box<Runner>,
        progress: Progress,
    ) {
        if let Some(runner) = self.after_poll(thread, runner, progress) {
            let others = thread.runtime.suspended.fetch_add(1, SeqCst);
            thread.runtime.suspend((runner, Some(Arc::clone(self))));
            // It keeps its arguments, which nothing asked the heap for if they were small.
            if others != 0 {
                thread.runtime.check_heap();
            }
        }
    }

    /// Acts on the poll of a handler or a hook, and returns its runner if it has suspended.
    pub(crate) fn after_poll(
        &self,
        thread: &ThreadContext,
        mut runner: Box<Runner>,
        progress: Progress,
    ) -> Option<Box<Runner>> {
        let handler = runner.handler();
        let exclusive = handler.entry.is_some_and(|entry| entry.exclusive);
        match progress {
            Progress::Suspended => return Some(runner),
            Progress::Handled { failed } if handler.method.is_some() => {
                self.state(thread).end(thread, Some(runner), exclusive, Some(failed));
            }
            Progress::Handled { .. } => self.end_hook(thread, runner),
            Progress::Finished | Progress::Panicked => {
                self.end_after_panic(thread, runner, exclusive)
            }
        }
        None
    }
}

impl ActorState {
    /// Counts a handler in, and finds it a runner unless the heap is nearly full.
    #[inline(always)]
    fn begin(&mut self, thread: &ThreadContext, exclusive: bool) -> Option<Box<Runner>> {
        match exclusive {
            true => self.exclusive_running = true,
            false => self.shared_running += 1,
        }
        let runtime = &thread.runtime;
        // With no handler waiting, a call may well be the one that frees memory. A hook gets no
        // second try.
        let is_low = runtime.heap_is_low.load(SeqCst)
            && runtime.suspended.load(SeqCst) != 0
            && self.phase == Phase::Serving;
        if (is_low || self.spare.is_none()) && !runtime.check_heap() {
            return None;
        }
        self.spare.take().or_else(|| Runner::new(runtime, &**self.factory.as_ref()?).ok())
    }

    /// Counts a handler out, and its call as `failed` or not if there was one. This worker must take the actor's next turn, or leave it.
    #[inline(always)]
    fn end(
        &mut self,
        thread: &ThreadContext,
        runner: Option<Box<Runner>>,
        exclusive: bool,
        failed: Option<bool>,
    ) {
        let (shared, mailbox) = (thread.runtime.shared(), self.mailbox.id());
        match exclusive {
            true => self.exclusive_running = false,
            false => self.shared_running -= 1,
        }
        // An idle runner holds only a reference to the value, so dropping one runs no user code.
        if runner.is_some() {
            self.spare = runner;
        }
        self.calls = self.calls.wrapping_add(failed.is_some().into());
        shared.set_actor_field(mailbox, ActorField::Calls, self.calls);
        if failed == Some(true) {
            self.errors = self.errors.wrapping_add(1);
            shared.set_actor_field(mailbox, ActorField::Errors, self.errors);
        }
        if self.cover == ScheduleMark::Blocked {
            self.widen(thread, ScheduleMark::Served);
        }
    }
}
