//! What an actor worker does: ready tasks, the run queue, and the actor that it last served, in turn.
//!
//! It stays on that actor for as long as nothing else needs it, so a busy actor's calls go straight
//! from their sender to a worker that is already watching.

use alloc::sync::Arc;
use core::mem::take;
use core::sync::atomic::Ordering::SeqCst;
use core::task::Waker;

use fastsgx_queue::{ChannelId, Fault, Header, MailboxWatch, Payload};

use super::actor::{Actor, Turn, Visitor};
use super::executor::runner::Progress;
use super::registry;
use super::reply::Asker;
use super::thread::Thread;
use crate::backend::parcel;
use crate::link::Voucher;
use crate::lock::Guard;
use crate::protocol::envelope::{Envelope, Errand, Path, Step};
use crate::wire::{Encoded, Store};
use crate::{link, EnclaveId, Error, Failure, Result};

/// Calls of one actor that are served before a worker looks at anything else.
const BURST: usize = 32;

struct Scheduler<'a> {
    thread: &'a Thread,
    /// The actor whose mailbox this worker may be covering.
    current: Option<Arc<Actor>>,
}

pub(crate) fn work(thread: &Thread) -> Result<()> {
    thread.node.initialize(thread)?;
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
    Err(thread.node.explain(fault, thread.node.id()))
}

pub(crate) fn visit(thread: &Thread, mailbox: ChannelId) -> Result<()> {
    thread.node.initialize(thread)?;
    let mut scheduler = Scheduler { thread, current: thread.node.actor(mailbox) };
    scheduler.current.iter().for_each(|actor| _ = actor.turn(thread, true, 1));
    scheduler.hand_over();
    Ok(())
}

impl Scheduler<'_> {
    fn round(&mut self) -> Result<(), Fault> {
        let node = &*self.thread.node;
        let mut worked = self.attend(false)?;
        if node.ready.load(SeqCst) != 0 {
            self.poll_task();
            worked = true;
        }
        loop {
            let watch_point = self.serve(false, &mut worked);
            if worked && watch_point.is_none() {
                return Ok(());
            }
            let mut port = self.thread.port.borrow_mut();
            if !port.spin_for_work(watch_point, || node.ready.load(SeqCst) != 0) {
                drop(port);
                return self.rest();
            }
            // The commonest news is the next call, which then starts with nothing more ado.
            if watch_point.is_none() || node.ready.load(SeqCst) != 0 || port.is_wanted() {
                return Ok(());
            }
        }
    }

    /// Takes a burst of the current actor's turns. Returns what to watch, if its mailbox is empty.
    #[inline(always)]
    fn serve(&mut self, thoroughly: bool, worked: &mut bool) -> Option<MailboxWatch> {
        match self.current.as_ref()?.turn(self.thread, thoroughly, BURST) {
            Turn::Empty(watch_point) => return Some(watch_point),
            Turn::Ran => {}
            Turn::Blocked => self.current = None,
        }
        *worked = true;
        None
    }

    #[cold]
    fn rest(&mut self) -> Result<(), Fault> {
        let node = &*self.thread.node;
        self.leave();
        if self.attend(true)? {
            return Ok(());
        }
        node.before_sleep.get().into_iter().for_each(|hook| hook());
        let (ready, idle) = (|| node.ready.load(SeqCst) != 0, || node.suspended.load(SeqCst) == 0);
        self.thread.port.borrow_mut().sleep_for_work(ready, idle);
        self.attend(true).map(drop)
    }

    fn leave(&mut self) {
        self.current.take().into_iter().for_each(|actor| actor.leave(self.thread));
    }

    /// Before doing something that may take long, or leaving: sees that the rest gets a worker.
    fn hand_over(&mut self) {
        self.leave();
        let node = &self.thread.node;
        if node.ready.load(SeqCst) != 0 || self.thread.port.borrow_mut().has_more() {
            node.shared().wake_worker(node.id().get());
        }
    }

    fn poll_task(&mut self) {
        let thread = self.thread;
        let Some((mut runner, actor)) = thread.node.next_ready() else { return };
        thread.port.borrow_mut().count_work();
        self.hand_over();
        let progress = runner.poll(thread);
        match actor {
            Some(actor) => match actor.conclude(thread, runner, progress) {
                Some(runner) => thread.node.suspend((runner, Some(actor))),
                None => {
                    thread.node.suspended.fetch_sub(1, SeqCst);
                    self.current = Some(actor);
                }
            },
            None if matches!(progress, Progress::Suspended) => thread.node.suspend((runner, None)),
            None => {}
        }
    }

    /// Deals with the next errand in the run queue. Returns whether there was one.
    #[inline(always)]
    fn attend(&mut self, thoroughly: bool) -> Result<bool, Fault> {
        let node = &self.thread.node;
        let in_order = |header: &Header| {
            let envelope = Envelope(*header);
            let matters = envelope.is_linked()
                || matches!(
                    envelope.errand(),
                    Some(Errand::Detach | Errand::Ended | Errand::Unlink)
                );
            matters.then(|| node.order.lock(node.shared()))
        };
        let taken = self.thread.port.borrow_mut().take(thoroughly, in_order)?;
        Ok(taken.map(|(header, payload, order)| self.run_errand(header, payload, order)).is_some())
    }

    #[inline(never)]
    fn run_errand(&mut self, header: Header, payload: Payload, order: Option<Guard<'_, ()>>) {
        let envelope = Envelope(header);
        if envelope.errand() == Some(Errand::Parcel) {
            drop(order);
            return parcel::deliver(&self.thread.node, header, payload);
        }
        let mut asker = Asker::plain(envelope.ticket());
        let arguments = Encoded { store: Store::Shared(payload), head_len: 0 };
        // Whatever has not taken the asker over is done, and wants no reply.
        match self.carry_out(envelope, &mut asker, arguments, order) {
            Ok(()) => asker.voucher.into_iter().for_each(Voucher::settle),
            Err(error) => _ = asker.answer(self.thread, Err(error)),
        }
    }

    fn carry_out(
        &mut self,
        envelope: Envelope,
        asker: &mut Asker,
        mut arguments: Encoded,
        order: Option<Guard<'_, ()>>,
    ) -> Result<()> {
        const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
        let (thread, node) = (self.thread, &self.thread.node);
        let (mut subject, mut tail) = (envelope.subject(), Path::default());
        envelope.open(&mut arguments, &mut tail)?;
        if envelope.is_linked() {
            let (hidden, voucher) = link::open(thread, None, envelope, &mut arguments, &tail)?;
            (subject, asker.voucher) = (hidden, Some(voucher));
        }
        let (errand, mailbox) =
            (envelope.errand().ok_or(UNDECODABLE)?, ChannelId::from_raw(subject));
        if errand == Errand::Detach {
            node.actor(mailbox).iter().for_each(|actor| actor.detached.store(true, SeqCst));
        }
        drop(order);
        match errand {
            Errand::Serve => self.turn_to(mailbox),
            Errand::Wake => {
                node.swap_waker(subject as usize, None).into_iter().for_each(Waker::wake)
            }
            Errand::Alarm => node.fire_timers(subject),
            Errand::Ended => {
                registry::stop_orphans(thread, EnclaveId::new(subject as u32));
                thread.unlink_side(EnclaveId::new(subject as u32));
            }
            Errand::Shutdown => registry::shut_down(thread),
            Errand::Detach => {}
            Errand::Unlink => thread.unlink(subject),
            Errand::Referral | Errand::Parcel => return Err(UNDECODABLE),
            Errand::Spawn => {
                registry::spawn(thread, (envelope.caller(), subject), asker, tail, arguments)?
            }
            Errand::Lookup => {
                let found = registry::look_up(thread, subject, asker, tail, &arguments);
                take(asker).answer(thread, found);
            }
            Errand::Stop => registry::stop(thread, mailbox, asker)?,
            Errand::Call => {
                let actor = node.actor(Step::from_word(tail.pop()?).mailbox);
                let actor = actor.ok_or(Error::failed(Failure::Stopped))?;
                asker.voucher.iter().try_for_each(|voucher| voucher.check_actor(actor.mailbox))?;
                self.hand_over();
                let (caller, asker) = (envelope.caller(), take(asker));
                actor.reenter(
                    thread,
                    Visitor { caller, asker, method: subject, path: tail, arguments },
                );
                self.current = Some(actor);
            }
        }
        Ok(())
    }

    fn turn_to(&mut self, mailbox: ChannelId) {
        let same = self.current.as_ref().is_some_and(|actor| actor.mailbox == mailbox);
        let actor = if same { self.current.take() } else { self.thread.node.actor(mailbox) };
        self.hand_over();
        // It gets a turn now, or two busy actors could each keep putting the other off.
        self.current = actor;
        if let Some(actor) = &self.current {
            actor.arrive(self.thread);
            self.serve(true, &mut false);
        }
    }
}
