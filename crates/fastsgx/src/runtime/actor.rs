//! One actor, and the loop that runs its calls.
//!
//! | File | Says |
//! |---|---|
//! | `running.rs` | When a `&self` or a `&mut self` handler may start |
//! | `receive.rs` | How a message in the mailbox becomes a call |
//! | `dispatch.rs` | How a call reaches the user's method |
//! | `result.rs` | How that method's result is encoded, and where it goes |
//! | `scheduling.rs` | How an actor with messages gets a worker |
//! | `lifecycle.rs` | How an actor starts and stops |
//! | `watchers.rs` | Who waits for it to stop |
//! | `local_call.rs` | How calls start that are in the side's own memory, and not in the mailbox |
//! | `inline.rs` | When such a call runs at once, on its caller's thread |
//! | `offer.rs` | When a call from another side runs at once, from its caller's lane |

pub(crate) mod dispatch;
pub(crate) mod inline;
mod lifecycle;
pub(crate) mod local_call;
#[cfg(feature = "bundle")]
pub(crate) mod nested;
mod offer;
pub(crate) mod passing;
mod postponed;
mod receive;
pub(crate) mod result;
mod running;
mod scheduling;
pub(crate) mod watchers;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastsgx_queue::{ActorField, ChannelId, Fault, InlineBytes, Look, Mailbox, MailboxWatch};

use self::lifecycle::Phase;
use self::local_call::LocalCall;
use self::postponed::Postponed;
use self::receive::{read_short_chain, TakenMessage};
use self::running::RunningHandlers;
use self::watchers::Watchers;
use super::executor::handler::HandlerContext;
use super::executor::runner::{Factory, Progress, Runner};
use super::links::incoming::IncomingLinks;
use super::meters::InterfaceMeters;
use super::reply::Responder;
use super::stop_order::Ownership;
use super::thread::ThreadContext;
use super::unfinished::Unfinished;
use crate::lock::{Guard, Lock};
use crate::protocol::chain::ChainEntry;
use crate::protocol::interface::{Access, Interface};
use crate::{EnclaveId, Error};

pub(crate) struct Actor {
    pub(crate) mailbox: ChannelId,
    pub(crate) interface: &'static Interface,
    /// The side whose handle owns it, if it was spawned.
    pub(crate) spawner: Option<EnclaveId>,
    /// What a `Command::Release` must bring, if it was spawned over an attested link. The link may be forgotten first.
    pub(crate) release_proof: Option<[u64; 2]>,
    /// Whether its spawner has given up ownership.
    pub(crate) detached: AtomicBool,
    /// Whether it has been told to stop by someone who may.
    pub(crate) stop_requested: AtomicBool,
    /// Whether the outside may reach it (`runtime/sent_handles.rs`).
    pub(crate) is_exported: AtomicBool,
    pub(crate) ownership: Ownership,
    /// Its interface's, once one of its calls has been counted.
    meters: spin::Once<Arc<InterfaceMeters>>,
    state: Lock<ActorState>,
}

/// The part of an actor that is under its lock. No user code runs under that lock.
struct ActorState {
    mailbox: Mailbox,
    /// Holds the user's value, until the actor has stopped.
    factory: Option<Factory>,
    /// An idle runner, for the next handler.
    spare: Option<Box<Runner>>,
    phase: Phase,
    /// Whether the mailbox takes no more calls.
    is_closed: bool,
    running: RunningHandlers,
    /// The spawn, which is answered when the start hook has run.
    start_waiter: Responder,
    /// The stops, which are answered when the value has been dropped.
    stop_waiters: Vec<Responder>,
    /// Absent once the value has been dropped.
    watchers: Option<Watchers>,
    /// Calls that wait here, out of the host's sight. Each has a `StartLocal` in the mailbox.
    local_calls: VecDeque<LocalCall>,
    postponed: Postponed,
    links: IncomingLinks,
    calls: u64,
    errors: u64,
}

/// Why [`Actor::run_calls`] returned.
pub(crate) enum RunOutcome {
    /// A handler ran, to its end or until it suspended. There may be more to do.
    Ran,
    /// The mailbox is empty. This worker covers its next message until it leaves the actor.
    Empty(MailboxWatch),
    /// Nothing can start now. Whatever changes that will look at the mailbox again.
    Blocked,
}

/// What to do with a message that has been taken from the mailbox.
enum Action {
    /// Run the method at this index of the interface's table.
    Run(usize),
    /// Fail the call.
    Refuse(Error),
    /// Nothing more. It was a command to the runtime, and no call.
    Done,
}

/// How a message ended, for the actor's counters.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CallOutcome {
    Succeeded,
    Failed,
    NotACall,
}

impl Actor {
    pub(crate) fn new(
        thread: &ThreadContext,
        mailbox: Mailbox,
        interface: &'static Interface,
        (factory, runner): (Factory, Box<Runner>),
        spawner: Option<EnclaveId>,
        start_waiter: Responder,
    ) -> Self {
        let id = mailbox.id();
        let is_spawned_outside = spawner.is_some() && !start_waiter.privacy.is_local();
        let is_exported =
            AtomicBool::new(is_spawned_outside || thread.runtime.id() == EnclaveId::HOST);
        let release_proof =
            start_waiter.privacy.attested_link().map(|it| it.link().release_proof());
        let state = ActorState {
            mailbox,
            factory: Some(factory),
            spare: Some(runner),
            phase: Phase::Created,
            is_closed: false,
            running: RunningHandlers::default(),
            start_waiter,
            // With this room the actor can be stopped, and so free its memory, however full the heap is.
            stop_waiters: Vec::with_capacity(1),
            watchers: Some(Watchers::default()),
            local_calls: VecDeque::new(),
            postponed: Postponed::default(),
            links: IncomingLinks::default(),
            calls: 0,
            errors: 0,
        };
        let (detached, stop_requested) = Default::default();
        let ownership = Ownership::new(thread, spawner);
        let state = Lock::new(state);
        Self {
            mailbox: id,
            interface,
            spawner,
            release_proof,
            detached,
            stop_requested,
            is_exported,
            ownership,
            meters: spin::Once::new(),
            state,
        }
    }

    #[inline(always)]
    fn state<'a>(&'a self, thread: &ThreadContext) -> Guard<'a, ActorState> {
        self.state.lock(thread.runtime.shared())
    }

    /// Starts up to `limit` calls, one after another, until one suspends or the worker is wanted elsewhere.
    #[inline(always)]
    pub(crate) fn run_calls(
        self: &Arc<Self>,
        thread: &ThreadContext,
        look: Look,
        limit: usize,
    ) -> RunOutcome {
        self.run_calls_locked(thread, self.state(thread), look, limit)
    }

    /// Starts the next call, unless the one at `position` has been taken. Returns whether it tried.
    pub(crate) fn run_up_to(self: &Arc<Self>, thread: &ThreadContext, position: u32) -> bool {
        let state = self.state(thread);
        let is_waiting = position.wrapping_sub(state.mailbox.position()) as i32 >= 0;
        is_waiting.then(|| self.run_calls_locked(thread, state, Look::Thorough, 1)).is_some()
    }

    #[inline(never)]
    fn run_calls_locked<'a>(
        self: &'a Arc<Self>,
        thread: &ThreadContext,
        mut state: Guard<'a, ActorState>,
        look: Look,
        limit: usize,
    ) -> RunOutcome {
        for _ in 0..limit {
            if state.phase != Phase::Serving || state.running.has_exclusive() {
                return self.run_lifecycle(thread, state);
            }
            let message = match self.take_message(thread, &mut state, look) {
                Ok(message) => message,
                Err(Fault::Empty | Fault::Closed) if state.is_closed => {
                    match state.mailbox.shut_out_senders(&thread.runtime.side) {
                        true => continue,
                        false => return self.run_lifecycle(thread, state),
                    }
                }
                Err(Fault::Empty) => {
                    state.mailbox.cover_next(thread.runtime.shared());
                    return RunOutcome::Empty(state.mailbox.watch_point());
                }
                // The next call takes `&mut self`, and must wait for the handlers that are running.
                Err(Fault::Full) if !state.running.is_at_limit() => {
                    return self.block(thread, state)
                }
                // The actor is at its limit of handlers, or its mailbox has been overwritten.
                Err(_) => return RunOutcome::Blocked,
            };
            let needs_worker = state.before_handler(thread, message.access);
            match self.start_message(thread, state, message, needs_worker) {
                Some(again) if !thread.port.borrow_mut().is_wanted() => state = again,
                _ => break,
            }
            // Do this at once. A quick caller would otherwise find its next call uncovered, and go by the
            // run queue.
            state.mailbox.cover_next(thread.runtime.shared());
        }
        RunOutcome::Ran
    }

    /// Runs the handler of a message that has been taken. Returns the state, locked again, if that has ended.
    #[inline(always)]
    fn start_message<'a>(
        self: &'a Arc<Self>,
        thread: &ThreadContext,
        mut state: Guard<'a, ActorState>,
        message: TakenMessage,
        needs_worker: bool,
    ) -> Option<Guard<'a, ActorState>> {
        let (access, header) = (message.access, message.taken.header());
        let head_len = message.envelope().control.head_len();
        let call = self.as_short_call(thread, &message).filter(|_| !needs_worker);
        let (mut runner, (index, bytes)) = match (state.begin(thread, access), call) {
            (Some(runner), Some(call)) => (runner, call),
            (runner, _) => return self.start_other(thread, state, runner, message, needs_worker),
        };
        drop(state);
        let handler = runner.handler();
        handler.caller = Some(EnclaveId::new(header.side));
        handler.responder.set(Responder::public(header.reply_to));
        read_short_chain(thread, (bytes, head_len), &mut handler.chain);
        let arguments = InlineBytes::from_words(bytes.words(), head_len);
        self.request(thread, &mut runner, index, Some(arguments), access);
        let progress = runner.poll(thread);
        self.after_start(thread, runner, access, progress)
    }

    /// As `start_message`, for any message that [`begin`](ActorState::begin) has counted as running.
    #[inline(never)]
    fn start_other<'a>(
        self: &'a Arc<Self>,
        thread: &ThreadContext,
        state: Guard<'a, ActorState>,
        runner: Option<Box<Runner>>,
        message: TakenMessage,
        needs_worker: bool,
    ) -> Option<Guard<'a, ActorState>> {
        let access = message.access;
        let Some(mut runner) = runner else {
            let mut handler = HandlerContext::default();
            let action = self.open_message(thread, state, message, needs_worker, &mut handler);
            self.meter_refusal(thread, &action, (handler.caller, &handler.responder));
            return Some(self.skip(thread, handler.responder, None, access, action));
        };
        let action = self.open_message(thread, state, message, needs_worker, runner.handler());
        self.run(thread, runner, access, action)
    }

    /// Carries out `action` for a message that [`begin`](ActorState::begin) has counted as running, and whose
    /// arguments wait in the thread. Returns the state, locked again, unless a handler has started and not ended.
    #[inline(always)]
    fn run<'a>(
        self: &'a Arc<Self>,
        thread: &ThreadContext,
        mut runner: Box<Runner>,
        access: Access,
        action: Action,
    ) -> Option<Guard<'a, ActorState>> {
        let Action::Run(index) = action else {
            let responder = core::mem::take(&mut runner.handler().responder);
            return Some(self.skip(thread, responder, Some(runner), access, action));
        };
        let arguments = thread.arguments.borrow();
        let short = arguments.as_short().filter(|_| !arguments.is_local);
        drop(arguments);
        self.request(thread, &mut runner, index, short, access);
        let progress = runner.poll(thread);
        self.after_start(thread, runner, access, progress)
    }

    /// Has the next poll of `runner`, which has its caller, start the method with this index.
    #[inline(always)]
    fn request(
        &self,
        thread: &ThreadContext,
        runner: &mut Runner,
        index: usize,
        arguments: Option<InlineBytes>,
        access: Access,
    ) {
        let handler = runner.handler();
        let route = handler.responder.route();
        handler.begin_call(
            ChainEntry { mailbox: self.mailbox, access },
            self.interface.methods.get(index),
        );
        if thread.runtime.meters.is_on() {
            let caller = (handler.caller, &handler.responder);
            handler.metered =
                thread.runtime.meter_call((self.interface, &self.meters), index, caller);
        }
        runner.request(index, arguments, route);
    }

    /// Acts on a handler's first poll. Returns the state, locked again, if it has ended.
    #[inline(always)]
    fn after_start<'a>(
        self: &'a Arc<Self>,
        thread: &ThreadContext,
        mut runner: Box<Runner>,
        access: Access,
        progress: Progress,
    ) -> Option<Guard<'a, ActorState>> {
        let Progress::Handled(outcome) = progress else {
            self.after_first_poll(thread, runner, progress);
            return None;
        };
        thread.runtime.finish_metered(runner.handler(), outcome);
        let mut state = self.state(thread);
        state.end(thread, Some(runner), access, outcome);
        Some(state)
    }

    /// Counts a call as failed, since the heap has no room for its runner.
    #[cold]
    fn meter_refusal(
        &self,
        thread: &ThreadContext,
        action: &Action,
        caller: (Option<EnclaveId>, &Responder),
    ) {
        if let (&Action::Run(index), true) = (action, thread.runtime.meters.is_on()) {
            drop(thread.runtime.meter_call((self.interface, &self.meters), index, caller));
        }
    }

    /// Ends a message without running a handler. If one was to run, the heap had no room for its runner.
    #[cold]
    fn skip(
        &self,
        thread: &ThreadContext,
        responder: Responder,
        runner: Option<Box<Runner>>,
        access: Access,
        action: Action,
    ) -> Guard<'_, ActorState> {
        thread.arguments.borrow_mut().store.clear();
        let refusal = match action {
            Action::Run(_) => Some(Error::OutOfMemory),
            Action::Refuse(error) => Some(error),
            Action::Done => None,
        };
        if let Some(error) = refusal {
            responder.answer(thread, Err(error));
        }
        let mut state = self.state(thread);
        state.end(
            thread,
            runner,
            access,
            refusal.map_or(CallOutcome::NotACall, |_| CallOutcome::Failed),
        );
        state
    }

    /// As [`after_poll`](Self::after_poll), and gives the runner to the executor if it has suspended.
    #[inline(never)]
    fn after_first_poll(
        self: &Arc<Self>,
        thread: &ThreadContext,
        runner: Box<Runner>,
        progress: Progress,
    ) {
        if let Some(mut runner) = self.after_poll(thread, runner, progress) {
            runner.unfinished = Some(Unfinished::new(&thread.runtime.side));
            let others = thread.runtime.suspended.fetch_add(1, SeqCst);
            thread.suspend((runner, Some(Arc::clone(self))));
            // A suspended handler keeps its arguments, and small ones were decoded without asking the heap.
            if others != 0 {
                thread.runtime.check_heap();
            }
        }
    }

    /// Acts on what came of polling a handler or a hook. Returns its runner if it has suspended.
    pub(crate) fn after_poll(
        &self,
        thread: &ThreadContext,
        mut runner: Box<Runner>,
        progress: Progress,
    ) -> Option<Box<Runner>> {
        let handler = runner.handler();
        let access = handler.entry.map_or(Access::Shared, |entry| entry.access);
        match progress {
            Progress::Suspended => return Some(runner),
            Progress::Handled(outcome) if handler.method.is_some() => {
                thread.runtime.finish_metered(handler, outcome);
                self.state(thread).end(thread, Some(runner), access, outcome)
            }
            Progress::Handled(_) => self.end_hook(thread, runner),
            Progress::Finished | Progress::Panicked => self.end_after_panic(thread, runner, access),
        }
        None
    }
}

impl ActorState {
    /// Whether a call that is in no queue may start now. It must overtake none that is.
    #[inline(always)]
    fn is_free(&mut self, thread: &ThreadContext, access: Access) -> bool {
        self.phase == Phase::Serving
            && !self.is_closed
            && self.running.may_start(access)
            && self.local_calls.is_empty()
            && self.mailbox.is_empty(&thread.runtime.side)
    }
    /// Counts a handler as running, and returns a runner for it unless the heap is nearly full.
    #[inline(always)]
    fn begin(&mut self, thread: &ThreadContext, access: Access) -> Option<Box<Runner>> {
        self.running.start(access);
        let runtime = &thread.runtime;
        // A low heap refuses calls only while handlers are suspended, and so are holding memory. Otherwise
        // this call may be the very one that frees some. A hook is never refused, since nobody would retry it.
        let is_low = runtime.heap_is_low.load(SeqCst)
            && runtime.suspended.load(SeqCst) != 0
            && self.phase == Phase::Serving;
        if (is_low || self.spare.is_none()) && !runtime.check_heap() {
            return None;
        }
        self.spare.take().or_else(|| Runner::new(runtime, &**self.factory.as_ref()?).ok())
    }

    /// Counts a handler as finished, and updates the actor's counters. This worker must then either call
    /// `run_calls` again or `leave`, since calls may have been waiting for this handler.
    #[inline(always)]
    fn end(
        &mut self,
        thread: &ThreadContext,
        runner: Option<Box<Runner>>,
        access: Access,
        outcome: CallOutcome,
    ) {
        let shared = thread.runtime.shared();
        self.running.finish(access);
        // This may drop another idle runner under the lock. That holds only a reference to the value, so no
        // user code runs.
        if runner.is_some() {
            self.spare = runner;
        }
        self.calls = self.calls.wrapping_add((outcome != CallOutcome::NotACall).into());
        shared.set_actor_field(self.mailbox.id(), ActorField::Calls, self.calls);
        if outcome == CallOutcome::Failed {
            self.errors = self.errors.wrapping_add(1);
            shared.set_actor_field(self.mailbox.id(), ActorField::Errors, self.errors);
        }
        self.mailbox.after_handler(shared);
    }
}
