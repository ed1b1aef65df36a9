//! The loop of an actor worker.
//!
//! Each round takes one command from the side's run queue, polls one ready task, and then runs calls of the
//! actor that it last served. It stays on that actor for as long as nothing else needs it, so a busy actor's
//! calls go straight from their sender to a worker that is already watching its mailbox. Last, it runs one call
//! that is offered in a lane, whichever actor that is for.

use alloc::sync::Arc;
use core::mem::{replace, take};
use core::sync::atomic::Ordering::SeqCst;
use core::task::Waker;

use fastsgx_queue::{ChannelId, Fault, Header, Look, MailboxWatch, News, Payload};

use super::actor::local_call::LocalCall;
use super::actor::{watchers, Actor, RunOutcome};
use super::executor::runner::Progress;
use super::registry;
use super::reply::Responder;
use super::request::{open_request, IncomingRequest, Route};
use super::side::QueuedCall;
use super::thread::ThreadContext;
use super::{deadlock, meters, streams};
use crate::error::UNDECODABLE;
use crate::lock::Guard;
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination, StreamStep};
use crate::protocol::envelope::Envelope;
use crate::wire::{Encoded, Store};
use crate::{EnclaveId, Error, Failure, Result};

/// How many calls of one actor run before a worker looks at anything else.
const BURST: usize = 32;
/// A worker leaves its actor once this many calls in a row have come by lanes, and none by the mailbox.
const QUIET_OFFERS: u32 = 64;
/// A worker that never runs out of calls looks past a stalled sender in the run queue after this many turns.
const THOROUGH_EVERY: u32 = 256;

struct Scheduler<'a> {
    thread: &'a ThreadContext,
    /// The actor whose mailbox this worker may be covering.
    current: Option<Arc<Actor>>,
    /// The actor of the last offer, so that the next need not look it up.
    offered: Option<Arc<Actor>>,
    /// Where the current mailbox was last found empty, and the offers since that changed.
    watch: Option<MailboxWatch>,
    quiet_offers: u32,
    /// The turns that lanes and the current actor have had since the last thorough look at the run queue.
    turns: u32,
}

/// Runs handlers and tasks until this worker is told to stop.
pub(crate) fn run_worker(thread: &ThreadContext) -> Result<()> {
    thread.runtime.initialize(thread)?;
    thread.port.borrow_mut().serve_lanes();
    let mut scheduler = Scheduler::new(thread, None);
    let fault = loop {
        match scheduler.round() {
            Ok(()) => {}
            // An honest host closes a run queue only once its workers have left.
            Err(Fault::Closed) => break Fault::Corrupt,
            Err(fault) => break fault,
        }
    };
    scheduler.hand_over();
    Err(thread.runtime.explain(fault, thread.runtime.id()))
}

/// Runs the next call in the mailbox of `call`, unless a worker has taken that one meanwhile.
pub(crate) fn run_one_call(thread: &ThreadContext, call: QueuedCall) -> Result<()> {
    thread.runtime.initialize(thread)?;
    let served =
        thread.runtime.actor(call.mailbox).filter(|it| it.run_up_to(thread, call.position));
    let mut scheduler = Scheduler::new(thread, served);
    scheduler.hand_over();
    Ok(())
}

impl<'a> Scheduler<'a> {
    fn new(thread: &'a ThreadContext, current: Option<Arc<Actor>>) -> Self {
        Self { thread, current, offered: None, watch: None, quiet_offers: 0, turns: 0 }
    }
    fn round(&mut self) -> Result<(), Fault> {
        let runtime = &*self.thread.runtime;
        let look = if self.turns < THOROUGH_EVERY { Look::HeadOnly } else { Look::Thorough };
        self.turns %= THOROUGH_EVERY;
        let mut worked = self.poll_run_queue(look)?;
        if runtime.ready.any() {
            self.poll_task();
            worked = true;
        }
        let mut empty_mailbox = self.serve_current(Look::HeadOnly, &mut worked);
        loop {
            self.turns += 1;
            if self.serve_lane(empty_mailbox)
                || (worked && empty_mailbox.is_none())
                || self.turns >= THOROUGH_EVERY
            {
                return Ok(());
            }
            let mut port = self.thread.port.borrow_mut();
            match port.spin_for_work(empty_mailbox, &runtime.ready) {
                None => {
                    drop(port);
                    return self.sleep();
                }
                Some(News::Lane) => (empty_mailbox, worked) = (None, true),
                Some(News::Other)
                    if empty_mailbox.is_none() || runtime.ready.any() || port.is_wanted() =>
                {
                    return Ok(())
                }
                // The spin has ended for the current actor's next call, and there is no other work.
                Some(News::Other) => {
                    drop(port);
                    empty_mailbox = self.serve_current(Look::HeadOnly, &mut worked);
                }
            }
        }
    }

    /// Runs a burst of the current actor's calls. Returns what to watch, if its mailbox is empty.
    #[inline(always)]
    fn serve_current(&mut self, look: Look, worked: &mut bool) -> Option<MailboxWatch> {
        match self.current.as_ref()?.run_calls(self.thread, look, BURST) {
            RunOutcome::Empty(watch) => {
                if self.watch.replace(watch) != Some(watch) {
                    self.quiet_offers = 0;
                }
                return Some(watch);
            }
            RunOutcome::Ran => {}
            RunOutcome::Blocked => self.current = None,
        }
        *worked = true;
        None
    }

    /// Acts on the next offer in this worker's lanes. Returns whether there was one.
    #[inline(always)]
    fn serve_lane(&mut self, empty_mailbox: Option<MailboxWatch>) -> bool {
        let thread = self.thread;
        let Some(offer) = thread.port.borrow_mut().find_offer(empty_mailbox) else { return false };
        let is_target = |actor: &Arc<Actor>| actor.mailbox == offer.mailbox;
        self.quiet_offers = self.quiet_offers.saturating_add(1);
        let is_current =
            self.current.as_ref().is_some_and(is_target) && self.quiet_offers < QUIET_OFFERS;
        if !is_current {
            self.leave_actor();
        }
        thread.port.borrow_mut().pass_on_news(&thread.runtime.ready);
        // The old actor is dropped after the reply has gone.
        let mut _old = None;
        if !self.offered.as_ref().is_some_and(is_target) {
            _old = replace(&mut self.offered, thread.runtime.actor(offer.mailbox));
        }
        match &self.offered {
            Some(actor) if actor.run_offer(thread, &offer, is_current) && !is_current => {
                self.current = Some(Arc::clone(actor));
                self.serve_current(Look::Thorough, &mut false);
            }
            Some(_) => {}
            None => thread.port.borrow_mut().decline(&offer),
        }
        true
    }

    #[cold]
    fn sleep(&mut self) -> Result<(), Fault> {
        let runtime = &*self.thread.runtime;
        self.offered = None;
        self.leave_actor();
        if self.poll_run_queue(Look::Thorough)? {
            return Ok(());
        }
        #[cfg(feature = "bundle")]
        runtime.hooks.run_before_sleep();
        let is_idle = || runtime.suspended.load(SeqCst) == 0;
        self.thread.port.borrow_mut().sleep_for_work(&runtime.ready, is_idle);
        self.poll_run_queue(Look::Thorough).map(drop)
    }

    fn leave_actor(&mut self) {
        if let Some(actor) = self.current.take() {
            actor.leave(self.thread);
        }
    }

    /// Leaves the current actor, and wakes another worker if more work is waiting. This comes before
    /// anything that may take long, and before the worker ends.
    fn hand_over(&mut self) {
        self.leave_actor();
        self.thread.port.borrow_mut().pass_on_work(&self.thread.runtime.ready);
    }

    fn poll_task(&mut self) {
        let thread = self.thread;
        let Some((mut runner, actor)) = thread.runtime.next_ready() else { return };
        thread.port.borrow_mut().count_work();
        self.hand_over();
        let progress = runner.poll(thread);
        if !matches!(progress, Progress::Suspended) {
            runner.unfinished = None;
        }
        match actor {
            Some(actor) => match actor.after_poll(thread, runner, progress) {
                Some(runner) => thread.suspend((runner, Some(actor))),
                None => {
                    thread.runtime.suspended.fetch_sub(1, SeqCst);
                    self.current = Some(actor);
                }
            },
            None if matches!(progress, Progress::Suspended) => thread.suspend((runner, None)),
            None if matches!(progress, Progress::Panicked) => thread.runtime.count_panic(),
            None => {}
        }
    }

    /// Acts on the next message in the run queue. Returns whether there was one.
    #[inline(always)]
    fn poll_run_queue(&mut self, look: Look) -> Result<bool, Fault> {
        let runtime = &self.thread.runtime;
        let lock_if_ordered = |header: &Header| {
            must_keep_order(Envelope::from_header(header))
                .then(|| runtime.command_order.lock(runtime.shared()))
        };
        let taken = self.thread.port.borrow_mut().take(look, lock_if_ordered)?;
        Ok(taken.map(|(header, bytes, order)| self.handle_message(header, bytes, order)).is_some())
    }

    #[inline(never)]
    fn handle_message(&mut self, header: Header, bytes: Payload, order: Option<Guard<'_, ()>>) {
        let envelope = Envelope::from_header(&header);
        let mut request = IncomingRequest {
            caller: EnclaveId::new(header.side),
            responder: Responder::public(envelope.reply_to),
            chain: CallChain::default(),
            arguments: Encoded::of(Store::received(bytes), 0),
        };
        let command = open_request(
            &self.thread.runtime,
            (Route::RunQueue { caller: request.caller }, envelope),
            &mut request.arguments,
            &mut request.chain,
            &mut request.responder,
        );
        // A command that replies later has taken the responder, and left one that wants no reply.
        match command.and_then(|command| self.execute(command, &mut request, order)) {
            Ok(()) => request.responder.succeed(),
            Err(error) => {
                request.responder.answer(self.thread, Err(error));
                if envelope.control.link().is_some() {
                    self.thread.close_streams_of_closed_links();
                }
            }
        }
    }

    /// Does what a message in the run queue asks.
    fn execute(
        &mut self,
        command: Command,
        request: &mut IncomingRequest,
        order: Option<Guard<'_, ()>>,
    ) -> Result<()> {
        let thread = self.thread;
        let runtime = &thread.runtime;
        // A detach must finish under the lock: its sender's end may be the very next message.
        let order =
            order.filter(|_| matches!(command, Command::Detach { .. } | Command::Stream(_)));
        match command {
            Command::Schedule { actor } => self.switch_to(actor),
            Command::Wake { cell } => {
                runtime.swap_waker(cell, None).into_iter().for_each(Waker::wake);
                deadlock::resume(thread);
            }
            Command::Turn { waiter } => runtime.wake_waiter(waiter),
            Command::Alarm { now } => {
                runtime.fire_timers(now);
                deadlock::resume(thread);
            }
            Command::Deadlock(step) => deadlock::execute(thread, step, &mut request.responder),
            Command::Spawn { interface, constructor, .. } => {
                registry::spawn(thread, interface, constructor, request)?
            }
            Command::Lookup { interface, version, .. } => {
                let found = registry::look_up(thread, interface, version, request);
                take(&mut request.responder).answer(thread, found);
            }
            Command::Stop { actor } => registry::stop(thread, actor, &mut request.responder)?,
            Command::Release { actor, proof } => registry::release(thread, actor, proof),
            Command::Watch { actor } => watchers::watch(thread, actor, &mut request.responder)?,
            Command::Stream(step) => streams::execute(thread, step, request, order)?,
            Command::Metrics => meters::report::answer(thread, &mut request.responder)?,
            Command::Detach { actor } => registry::detach(thread, actor),
            Command::Ended { side } => {
                registry::stop_orphans(thread, side);
                thread.close_streams(|client| client.is_side(side));
                thread.unlink_side(side);
            }
            Command::Shutdown { group } => super::stop_order::stop_group(thread, group),
            Command::Unlink { link } => thread.unlink(link),
            Command::ReentrantCall { actor, method } => {
                let actor = runtime.exported_actor(actor).ok_or(Error::failed(Failure::Stopped))?;
                request.responder.check_link(|permit| permit.check_actor(actor.mailbox))?;
                self.hand_over();
                actor.reenter(thread, LocalCall { method, handle: None, request: request.take() });
                self.current = Some(actor);
            }
            #[cfg(feature = "io")]
            Command::Io { id, word } => runtime.deliver_io(id, word, request),
            #[cfg(not(feature = "io"))]
            Command::Io { .. } => {}
            // These belong in a mailbox.
            Command::Call { .. } | Command::StartLocal => return Err(UNDECODABLE),
        }
        Ok(())
    }

    /// Makes the actor of `mailbox` the current one, and runs a burst of its calls.
    fn switch_to(&mut self, mailbox: ChannelId) {
        let is_current = self.current.as_ref().is_some_and(|actor| actor.mailbox == mailbox);
        let actor =
            if is_current { self.current.take() } else { self.thread.runtime.actor(mailbox) };
        self.hand_over();
        self.current = actor;
        // Its calls run now and not in the next round, or two busy actors could each keep displacing the other.
        if let Some(actor) = &self.current {
            actor.arrive(self.thread);
            self.serve_current(Look::Thorough, &mut false);
        }
    }
}

/// Whether a message must take effect before any worker acts on a later one of which that is also true. A
/// link's requests are counted, a detach must not be overtaken by the end of its sender, and nor must the `Open` of a
/// stream by its `Close`.
#[inline]
fn must_keep_order(envelope: Envelope) -> bool {
    let command = Command::peek(Destination::RunQueue, envelope);
    envelope.control.link().is_some()
        || matches!(
            command,
            Some(
                Command::Detach { .. }
                    | Command::Ended { .. }
                    | Command::Unlink { .. }
                    | Command::Stream(StreamStep::Open | StreamStep::Close)
            )
        )
}
