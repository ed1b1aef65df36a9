//! One actor, and the rules for when each of its calls may start.
//!
//! Calls start in mailbox order. `&mut self` waits until nothing runs, and `&self` until no
//! `&mut self` does. While a worker runs `&mut self` it covers the whole mailbox, since nobody else
//! could serve it anyway. While it runs `&self` it covers no later message, so that their senders
//! summon another worker.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastsgx_queue::{ChannelId, Cover, Fault, Glimpse, Mailbox, Note, Ticket};

use super::deadlock;
use super::envelope::{Envelope, Errand, Path, Step};
use super::lock::{Guard, Lock};
use super::runner::{contain, Factory, Progress, Runner};
use super::{Interface, Request, Thread};
use crate::wire::{heap_has_room, Encoded, Store};
use crate::{EnclaveId, Error, Failure, Result};

/// The most `&self` handlers of one actor that run at once. Later calls stay in the mailbox.
const MOST_SHARED: u32 = 1024;

pub(crate) struct Actor {
    pub(crate) mailbox: ChannelId,
    pub(crate) interface: &'static Interface,
    /// The side whose handle owns it, if it was spawned.
    pub(crate) spawner: Option<EnclaveId>,
    /// Whether that side has given it up.
    pub(crate) detached: AtomicBool,
    desk: Lock<Desk>,
}

struct Desk {
    mailbox: Mailbox,
    /// Gone once the actor has stopped.
    factory: Option<Factory>,
    spare: Option<Box<Runner>>,
    phase: Phase,
    /// Whether the mailbox takes no more calls.
    sealed: bool,
    shared_running: u32,
    exclusive_running: bool,
    /// Those who await the stop.
    mourners: Vec<Ticket>,
    calls: u64,
    errors: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The start hook has yet to run. This ticket then gets the actor's address.
    Unborn(Option<Ticket>),
    Starting,
    Serving,
    Stopping,
    /// On the host, a handler has panicked, and the value is not to be trusted.
    Broken,
    Gone,
}

pub(crate) enum Turn {
    /// A handler ran, to its end or until it suspended.
    Ran,
    /// The mailbox is empty. This worker covers its next message until it leaves.
    Empty(Glimpse),
    /// Nothing can start, and whatever changes that will look again.
    Blocked,
}

impl Actor {
    pub(crate) fn new(
        mailbox: Mailbox,
        interface: &'static Interface,
        factory: Factory,
        spawner: Option<(EnclaveId, Option<Ticket>)>,
    ) -> Self {
        let id = mailbox.id();
        let (spare, sealed, shared_running, exclusive_running, mourners, calls, errors) =
            Default::default();
        let (factory, phase) =
            (Some(factory), Phase::Unborn(spawner.and_then(|(_, ticket)| ticket)));
        let desk = Desk {
            mailbox,
            factory,
            spare,
            phase,
            sealed,
            shared_running,
            exclusive_running,
            mourners,
            calls,
            errors,
        };
        Self {
            mailbox: id,
            interface,
            spawner: spawner.map(|(side, _)| side),
            detached: AtomicBool::new(false),
            desk: Lock::new(desk),
        }
    }

    #[inline(always)]
    fn desk<'a>(&'a self, thread: &Thread) -> Guard<'a, Desk> {
        self.desk.lock(thread.node.shared())
    }

    /// The place of the method with this id, and whether it needs the actor to itself.
    #[inline(always)]
    fn method(&self, id: u64) -> (Option<usize>, bool) {
        let place = self.interface.methods.iter().position(|method| method.id == id);
        (place, place.is_some_and(|place| self.interface.methods[place].exclusive))
    }

    /// Starts the next call, if it may. Looks past stalled senders only if `thoroughly`.
    #[inline(always)]
    pub(crate) fn turn(self: &Arc<Self>, thread: &Thread, thoroughly: bool) -> Turn {
        let mut desk = self.desk(thread);
        if desk.phase != Phase::Serving || desk.exclusive_running {
            return self.unusual_turn(thread, desk);
        }
        let (running, thoroughly) = (desk.shared_running, thoroughly || desk.sealed);
        let keep = |payload| thread.arguments.borrow_mut().store = Store::Shared(payload);
        let taken =
            thread.port.borrow_mut().take_from(&mut desk.mailbox, thoroughly, keep, |header| {
                let (place, exclusive) = self.method(header.id);
                (if exclusive { running == 0 } else { running < MOST_SHARED })
                    .then_some((place, exclusive))
            });
        let ((method, exclusive), header, whole) = match taken {
            Ok(taken) => taken,
            Err(Fault::Empty) if !desk.sealed => {
                self.cover_next(thread, &desk);
                return Turn::Empty(desk.mailbox.glimpse());
            }
            Err(Fault::Empty) => return self.unusual_turn(thread, desk),
            Err(Fault::Full) if running < MOST_SHARED => return self.block(thread, desk),
            // It is at its limit, or its mailbox has been overwritten.
            Err(_) => return Turn::Blocked,
        };
        let (shared, position) = (thread.node.shared(), desk.mailbox.position());
        let mut help = false;
        match shared.cover(self.mailbox) {
            Cover::Scheduled => {}
            Cover::Served if exclusive => {}
            _ if exclusive => shared.widen_cover(self.mailbox, Cover::Served),
            Cover::Before(end) if end == position => {}
            _ => help = self.uncover(thread, &mut desk),
        }
        let mut runner = desk.begin(thread, exclusive);
        drop(desk);
        if help {
            self.schedule(thread);
        }
        let envelope = Envelope(header);
        let arguments = match &mut runner {
            Some(runner) if whole => {
                envelope.open_in_place(&mut thread.arguments.borrow_mut(), &mut runner.frame().path)
            }
            _ => Err(Error::Corrupt),
        };
        self.start(thread, runner, exclusive, envelope, method, arguments);
        Turn::Ran
    }

    /// Starts a `&self` call that one of this actor's own running handlers awaits, ahead of the rest.
    pub(crate) fn reenter(
        self: &Arc<Self>,
        thread: &Thread,
        envelope: Envelope,
        path: Path,
        arguments: Encoded,
    ) {
        let (method, exclusive) = self.method(envelope.subject());
        let mut desk = self.desk(thread);
        let refusal = match desk.shared_running {
            _ if desk.phase != Phase::Serving => Failure::Stopped,
            _ if exclusive || desk.exclusive_running => Failure::Deadlock,
            running if running >= 2 * MOST_SHARED => Failure::TooManyCalls,
            _ => {
                let mut runner = desk.begin(thread, false);
                drop(desk);
                runner.iter_mut().for_each(|runner| runner.frame().path = path);
                thread.arguments.replace(arguments);
                return self.start(thread, runner, false, envelope, method, Ok(()));
            }
        };
        drop(desk);
        thread.reply(envelope.ticket(), Err(Error::failed(refusal)));
    }

    #[inline(always)]
    fn start(
        self: &Arc<Self>,
        thread: &Thread,
        runner: Option<Box<Runner>>,
        exclusive: bool,
        envelope: Envelope,
        method: Option<usize>,
        arguments: Result<()>,
    ) {
        let (caller, ticket) = (envelope.caller(), envelope.ticket());
        let (runner, refusal) = match (runner, method, arguments) {
            (Some(mut runner), Some(method), Ok(())) => {
                let frame = runner.frame();
                (frame.caller, frame.ticket) = (Some(caller), ticket);
                frame.returns = Some(self.interface.methods[method].returns);
                return self.launch(
                    thread,
                    runner,
                    exclusive,
                    Request { caller, method, arguments: None },
                );
            }
            (None, ..) => (None, Error::OutOfMemory),
            (runner, None, _) => (runner, Error::failed(Failure::Mismatch)),
            (runner, _, Err(error)) => (runner, error),
        };
        thread.arguments.replace(Encoded::empty());
        thread.reply(ticket, Err(refusal));
        self.desk(thread).end(thread, runner, exclusive, true);
    }

    #[inline(always)]
    fn launch(
        self: &Arc<Self>,
        thread: &Thread,
        mut runner: Box<Runner>,
        exclusive: bool,
        request: Request,
    ) {
        let frame = runner.frame();
        frame.step = Some(Step { mailbox: self.mailbox, exclusive });
        (frame.request, frame.forwarded) = (Some(request), false);
        if let Some(runner) = self.advance(thread, runner) {
            thread.node.suspended.fetch_add(1, SeqCst);
            thread.node.suspend((runner, Some(Arc::clone(self))));
        }
    }

    /// Polls a handler, and returns its runner if it has suspended.
    #[inline(always)]
    pub(crate) fn advance(&self, thread: &Thread, mut runner: Box<Runner>) -> Option<Box<Runner>> {
        let progress = runner.poll(thread);
        let frame = runner.frame();
        let (ticket, exclusive) = (frame.ticket, frame.step.is_some_and(|step| step.exclusive));
        match progress {
            Progress::Suspended => return Some(runner),
            Progress::Handled { failed } if frame.returns.is_some() => {
                self.desk(thread).end(thread, Some(runner), exclusive, failed);
            }
            Progress::Handled { .. } => self.end_hook(thread, runner, ticket),
            Progress::Finished | Progress::Panicked => {
                self.break_down(thread, runner, ticket, exclusive)
            }
        }
        None
    }

    #[cold]
    fn end_hook(&self, thread: &Thread, runner: Box<Runner>, spawner: Option<Ticket>) {
        let mut desk = self.desk(thread);
        (desk.exclusive_running, desk.spare) = (false, Some(runner));
        if desk.phase != Phase::Starting {
            return self.close(thread, desk);
        }
        desk.phase = Phase::Serving;
        drop(desk);
        if self.spawner.is_some() && !thread.reply(spawner, super::control::address(thread, self)) {
            self.stop(thread, None);
        }
    }

    #[cold]
    fn break_down(
        &self,
        thread: &Thread,
        runner: Box<Runner>,
        ticket: Option<Ticket>,
        exclusive: bool,
    ) {
        contain(thread, || drop(runner));
        thread.node.shared().seal(self.mailbox, 0);
        thread.reply(ticket, Err(Error::failed(Failure::Panicked)));
        let mut desk = self.desk(thread);
        desk.end(thread, None, exclusive, true);
        (desk.phase, desk.sealed) = (Phase::Broken, true);
    }

    /// A turn that starts no call: it runs a hook, or closes the actor, or finds it busy.
    #[cold]
    fn unusual_turn(self: &Arc<Self>, thread: &Thread, mut desk: Guard<'_, Desk>) -> Turn {
        let (hook, ticket, phase) = match desk.phase {
            Phase::Gone => return Turn::Blocked,
            _ if desk.exclusive_running || desk.shared_running != 0 => {
                return self.block(thread, desk)
            }
            Phase::Unborn(ticket) => (Request::START, ticket, Phase::Starting),
            Phase::Serving => (Request::STOP, None, Phase::Stopping),
            _ => {
                self.close(thread, desk);
                return Turn::Blocked;
            }
        };
        desk.phase = phase;
        thread.node.shared().widen_cover(self.mailbox, Cover::Served);
        let Some(mut runner) = desk.begin(thread, true) else {
            self.close(thread, desk);
            thread.reply(ticket, Err(Error::OutOfMemory));
            return Turn::Blocked;
        };
        drop(desk);
        let frame = runner.frame();
        (frame.caller, frame.ticket, frame.returns, frame.path) =
            (None, ticket, None, Path::default());
        self.launch(
            thread,
            runner,
            true,
            Request { caller: thread.node.id(), method: hook, arguments: None },
        );
        Turn::Ran
    }

    #[cold]
    fn block(&self, thread: &Thread, desk: Guard<'_, Desk>) -> Turn {
        thread.node.shared().set_cover(self.mailbox, Cover::Blocked);
        drop(desk);
        deadlock::break_cycle(thread, self.mailbox);
        Turn::Blocked
    }

    /// On finding the mailbox empty: spares the next sender from scheduling it.
    #[inline(always)]
    fn cover_next(&self, thread: &Thread, desk: &Desk) {
        let (shared, next) = (thread.node.shared(), desk.mailbox.position());
        let cover = shared.cover(self.mailbox);
        if !cover.covers(next) {
            shared.widen_cover(self.mailbox, Cover::Before(next.wrapping_add(1)));
        }
    }

    /// Covers none of the messages that are left. Returns whether there are any.
    fn uncover(&self, thread: &Thread, desk: &mut Desk) -> bool {
        let shared = thread.node.shared();
        shared.set_cover(self.mailbox, Cover::Before(desk.mailbox.position()));
        let waiting = thread.port.borrow().holds_message(&mut desk.mailbox);
        if waiting {
            shared.widen_cover(self.mailbox, Cover::Scheduled);
        }
        waiting
    }

    pub(crate) fn schedule(&self, thread: &Thread) {
        let _ = thread.post(thread.node.id(), Errand::Serve, self.mailbox.raw());
    }

    /// This worker has taken the actor from the agenda.
    pub(crate) fn arrive(&self, thread: &Thread) {
        let desk = self.desk(thread);
        if desk.phase != Phase::Gone {
            thread.node.shared().widen_cover(self.mailbox, Cover::Served);
        }
    }

    /// This worker stops serving the actor. Whatever it covered goes back on the agenda.
    pub(crate) fn leave(&self, thread: &Thread) {
        let mut desk = self.desk(thread);
        let scheduled = thread.node.shared().cover(self.mailbox) == Cover::Scheduled;
        if desk.phase == Phase::Gone || scheduled {
            return;
        }
        if desk.exclusive_running {
            self.block(thread, desk);
        } else if desk.sealed || desk.phase != Phase::Serving || self.uncover(thread, &mut desk) {
            drop(desk);
            self.schedule(thread);
        } else {
            thread.port.borrow().shrink(&mut desk.mailbox);
        }
    }

    /// Refuses new calls. The actor stops once it has served the rest, and `mourner` is then told.
    pub(crate) fn stop(&self, thread: &Thread, mourner: Option<Ticket>) {
        let mut desk = self.desk(thread);
        let gone = desk.phase == Phase::Gone;
        if gone
            || desk.mourners.len() >= MOST_SHARED as usize
            || desk.mourners.try_reserve(1).is_err()
        {
            drop(desk);
            thread.reply(
                mourner,
                gone.then(Encoded::empty).ok_or(Error::failed(Failure::TooManyCalls)),
            );
            return;
        }
        desk.mourners.extend(mourner);
        if !core::mem::replace(&mut desk.sealed, true) {
            thread.node.shared().seal(self.mailbox, 0);
            drop(desk);
            self.schedule(thread);
        }
    }

    /// Drops the value, fails the calls that came too late, and frees the mailbox.
    fn close(&self, thread: &Thread, mut desk: Guard<'_, Desk>) {
        desk.phase = Phase::Gone;
        let (value, mourners) =
            ((desk.spare.take(), desk.factory.take()), core::mem::take(&mut desk.mourners));
        drop(desk);
        contain(thread, || drop(value));
        thread.node.shared().close_with(self.mailbox, &mut |header| {
            thread.reply(Envelope(header).ticket(), Err(Error::failed(Failure::Stopped)));
        });
        super::control::unregister(thread, self);
        for mourner in mourners {
            thread.reply(Some(mourner), Ok(Encoded::empty()));
        }
    }
}

impl Desk {
    /// Counts a handler in, and finds it a runner unless the heap is nearly full.
    #[inline(always)]
    fn begin(&mut self, thread: &Thread, exclusive: bool) -> Option<Box<Runner>> {
        match exclusive {
            true => self.exclusive_running = true,
            false => self.shared_running += 1,
        }
        self.spare.take().or_else(|| {
            let factory = self.factory.as_ref().filter(|_| heap_has_room(0))?;
            Some(Runner::new(&thread.node, factory()))
        })
    }

    /// Counts a handler out. This worker must take the actor's next turn, or leave it.
    #[inline(always)]
    fn end(&mut self, thread: &Thread, runner: Option<Box<Runner>>, exclusive: bool, failed: bool) {
        let (shared, mailbox) = (thread.node.shared(), self.mailbox.id());
        match exclusive {
            true => self.exclusive_running = false,
            false => self.shared_running -= 1,
        }
        // An idle runner holds only a reference to the value, so dropping one runs no user code.
        self.spare = runner.or(self.spare.take());
        self.calls = self.calls.wrapping_add(1);
        shared.set_note(mailbox, Note::Calls, self.calls);
        if failed {
            self.errors = self.errors.wrapping_add(1);
            shared.set_note(mailbox, Note::Errors, self.errors);
        }
        if shared.cover(mailbox) == Cover::Blocked {
            shared.widen_cover(mailbox, Cover::Served);
        }
    }
}
