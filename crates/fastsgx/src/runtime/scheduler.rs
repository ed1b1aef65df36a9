//! What an actor worker does: ready tasks, the run queue, and the actor that it last served, in turn.
//!
//! It stays on that actor for as long as nothing else needs it, so a busy actor's calls go straight
//! from their sender to a worker that is already watching.

use alloc::sync::Arc;
use core::mem::take;
use core::sync::atomic::Ordering::SeqCst;
use core::task::Waker;

use fastsgx_queue::{ChannelId, Fault, Header, MailboxWatch, Payload};

use super::actor::{Actor, LocalCall, RunOutcome};
use super::executor::runner::Progress;
use super::reply::Responder;
use super::thread::ThreadContext;
use super::{io, registry};
use crate::link::LinkReplyPermit;
use crate::lock::Guard;
use crate::protocol::envelope::{CallChain, ChainEntry, Envelope, Opcode};
use crate::wire::{Encoded, Store};
use crate::{link, EnclaveId, Error, Failure, Result};

/// Calls of one actor that are served before a worker looks at anything else.
const BURST: usize = 32;

struct Scheduler<'a> {
    thread: &'a ThreadContext,
    /// The actor whose mailbox this worker may be covering.
    current: Option<Arc<Actor>>,
}

pub(crate) fn work(thread: &ThreadContext) -> Result<()> {
    thread.runtime.initialize(thread)?;
    let mut scheduler = Scheduler { thread, current: None };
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

pub(crate) fn fallback_call(thread: &ThreadContext, mailbox: ChannelId) -> Result<()> {
    thread.runtime.initialize(thread)?;
    let mut scheduler = Scheduler { thread, current: thread.runtime.actor(mailbox) };
    scheduler.current.iter().for_each(|actor| _ = actor.run_calls(thread, true, 1));
    scheduler.hand_over();
    Ok(())
}

impl Scheduler<'_> {
    fn round(&mut self) -> Result<(), Fault> {
        let runtime = &*self.thread.runtime;
        let mut worked = self.poll_run_queue(false)?;
        if runtime.ready.load(SeqCst) != 0 {
            self.poll_task();
            worked = true;
        }
        loop {
            let watch_point = self.serve(false, &mut worked);
            if worked && watch_point.is_none() {
                return Ok(());
            }
            let mut port = self.thread.port.borrow_mut();
            if !port.spin_for_work(watch_point, || runtime.ready.load(SeqCst) != 0) {
                drop(port);
                return self.rest();
            }
            // The commonest news is the next call, which then starts with nothing more ado.
            if watch_point.is_none() || runtime.ready.load(SeqCst) != 0 || port.is_wanted() {
                return Ok(());
            }
        }
    }

    /// Takes a burst of the current actor's turns. Returns what to watch, if its mailbox is empty.
    #[inline(always)]
    fn serve(&mut self, thoroughly: bool, worked: &mut bool) -> Option<MailboxWatch> {
        match self.current.as_ref()?.run_calls(self.thread, thoroughly, BURST) {
            RunOutcome::Empty(watch_point) => return Some(watch_point),
            RunOutcome::Ran => {}
            RunOutcome::Blocked => self.current = None,
        }
        *worked = true;
        None
    }

    #[cold]
    fn rest(&mut self) -> Result<(), Fault> {
        let runtime = &*self.thread.runtime;
        self.leave();
        if self.poll_run_queue(true)? {
            return Ok(());
        }
        runtime.before_sleep.get().into_iter().for_each(|hook| hook());
        let (ready, idle) =
            (|| runtime.ready.load(SeqCst) != 0, || runtime.suspended.load(SeqCst) == 0);
        self.thread.port.borrow_mut().sleep_for_work(ready, idle);
        self.poll_run_queue(true).map(drop)
    }

    fn leave(&mut self) {
        self.current.take().into_iter().for_each(|actor| actor.leave(self.thread));
    }

    /// Before doing something that may take long, or leaving: sees that the rest gets a worker.
    fn hand_over(&mut self) {
        self.leave();
        let runtime = &self.thread.runtime;
        if runtime.ready.load(SeqCst) != 0 || self.thread.port.borrow_mut().has_more() {
            runtime.shared().wake_worker(runtime.id().get());
        }
    }

    fn poll_task(&mut self) {
        let thread = self.thread;
        let Some((mut runner, actor)) = thread.runtime.next_ready() else { return };
        thread.port.borrow_mut().count_work();
        self.hand_over();
        let progress = runner.poll(thread);
        match actor {
            Some(actor) => match actor.after_poll(thread, runner, progress) {
                Some(runner) => thread.runtime.suspend((runner, Some(actor))),
                None => {
                    thread.runtime.suspended.fetch_sub(1, SeqCst);
                    self.current = Some(actor);
                }
            },
            None if matches!(progress, Progress::Suspended) => {
                thread.runtime.suspend((runner, None))
            }
            None => {}
        }
    }

    /// Deals with the next errand in the run queue. Returns whether there was one.
    #[inline(always)]
    fn poll_run_queue(&mut self, thoroughly: bool) -> Result<bool, Fault> {
        let runtime = &self.thread.runtime;
        let in_order = |header: &Header| {
            let envelope = Envelope(*header);
            let matters = envelope.is_linked()
                || matches!(
                    envelope.opcode(),
                    Some(Opcode::Detach | Opcode::Ended | Opcode::Unlink)
                );
            matters.then(|| runtime.order.lock(runtime.shared()))
        };
        let taken = self.thread.port.borrow_mut().take(thoroughly, in_order)?;
        Ok(taken
            .map(|(header, payload, order)| self.handle_message(header, payload, order))
            .is_some())
    }

    #[inline(never)]
    fn handle_message(&mut self, header: Header, payload: Payload, order: Option<Guard<'_, ()>>) {
        let envelope = Envelope(header);
        if envelope.opcode() == Some(Opcode::IoMessage) {
            drop(order);
            return io::deliver(&self.thread.runtime, header, payload);
        }
        let mut responder = Responder::plain(envelope.ticket());
        let arguments = Encoded { store: Store::Shared(payload), head_len: 0 };
        // Whatever has not taken the asker over is done, and wants no reply.
        match self.execute(envelope, &mut responder, arguments, order) {
            Ok(()) => responder.permit.into_iter().for_each(LinkReplyPermit::settle),
            Err(error) => _ = responder.answer(self.thread, Err(error)),
        }
    }

    fn execute(
        &mut self,
        envelope: Envelope,
        responder: &mut Responder,
        mut arguments: Encoded,
        order: Option<Guard<'_, ()>>,
    ) -> Result<()> {
        const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
        let (thread, runtime) = (self.thread, &self.thread.runtime);
        let (mut subject, mut tail) = (envelope.subject(), CallChain::default());
        envelope.open(&mut arguments, &mut tail)?;
        if envelope.is_linked() {
            let (hidden, permit) = link::open(thread, None, envelope, &mut arguments, &tail)?;
            (subject, responder.permit) = (hidden, Some(permit));
        }
        let (opcode, mailbox) =
            (envelope.opcode().ok_or(UNDECODABLE)?, ChannelId::from_raw(subject));
        if opcode == Opcode::Detach {
            runtime.actor(mailbox).iter().for_each(|actor| actor.detached.store(true, SeqCst));
        }
        drop(order);
        match opcode {
            Opcode::Serve => self.switch_to(mailbox),
            Opcode::Wake => {
                runtime.swap_waker(subject as usize, None).into_iter().for_each(Waker::wake)
            }
            Opcode::Alarm => runtime.fire_timers(subject),
            Opcode::Ended => {
                registry::stop_orphans(thread, EnclaveId::new(subject as u32));
                thread.unlink_side(EnclaveId::new(subject as u32));
            }
            Opcode::Shutdown => registry::shut_down(thread),
            Opcode::Detach => {}
            Opcode::Unlink => thread.unlink(subject),
            Opcode::StartForwarded | Opcode::IoMessage => return Err(UNDECODABLE),
            Opcode::Spawn => {
                registry::spawn(thread, (envelope.caller(), subject), responder, tail, arguments)?
            }
            Opcode::Lookup => {
                let found = registry::look_up(thread, subject, responder, tail, &arguments);
                take(responder).answer(thread, found);
            }
            Opcode::Stop => registry::stop(thread, mailbox, responder)?,
            Opcode::Call => {
                let actor = runtime.actor(ChainEntry::from_word(tail.pop()?).mailbox);
                let actor = actor.ok_or(Error::failed(Failure::Stopped))?;
                responder.permit.iter().try_for_each(|permit| permit.check_actor(actor.mailbox))?;
                self.hand_over();
                let (caller, responder) = (envelope.caller(), take(responder));
                actor.reenter(
                    thread,
                    LocalCall { caller, responder, method: subject, chain: tail, arguments },
                );
                self.current = Some(actor);
            }
        }
        Ok(())
    }

    fn switch_to(&mut self, mailbox: ChannelId) {
        let same = self.current.as_ref().is_some_and(|actor| actor.mailbox == mailbox);
        let actor = if same { self.current.take() } else { self.thread.runtime.actor(mailbox) };
        self.hand_over();
        // It gets a turn now, or two busy actors could each keep putting the other off.
        self.current = actor;
        if let Some(actor) = &self.current {
            actor.arrive(self.thread);
            self.serve(true, &mut false);
        }
    }
}
