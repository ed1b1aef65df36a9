//! One actor, and the rules for when each of its calls may start.
//!
//! Calls start in mailbox order. `&mut self` waits until nothing runs, and `&self` until no
//! `&mut self` does.

pub(crate) mod dispatch;
mod lifecycle;
mod local_call;
mod scheduling;

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastsgx_queue::{ActorField, ChannelId, Fault, Mailbox, MailboxWatch, ScheduleMark};

use self::dispatch::Interface;
use self::lifecycle::Phase;
pub(crate) use self::local_call::Visitor;
use super::executor::runner::{Factory, Frame, Progress, Runner};
use super::reply::Asker;
use super::thread::Thread;
use crate::lock::{Guard, Lock};
use crate::protocol::envelope::{Envelope, Step};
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
    /// Whether it has been told to stop by someone who may.
    pub(crate) doomed: AtomicBool,
    desk: Lock<Desk>,
}

struct Desk {
    mailbox: Mailbox,
    /// What a worker last made the cover. A sender may since have changed `Before` to `Scheduled`.
    cover: ScheduleMark,
    /// Gone once the actor has stopped.
    factory: Option<Factory>,
    spare: Option<Box<Runner>>,
    phase: Phase,
    /// Whether the mailbox takes no more calls.
    sealed: bool,
    shared_running: u32,
    exclusive_running: bool,
    /// Those who await the start, or the stop.
    spawner: Asker,
    mourners: Vec<Asker>,
    /// Calls that wait here, out of the host's sight, while a marker holds their place in the mailbox.
    referrals: VecDeque<Visitor>,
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

pub(crate) enum Turn {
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
        asker: Asker,
    ) -> Self {
        let id = mailbox.id();
        let (sealed, shared_running, exclusive_running, referrals, calls, errors) =
            Default::default();
        let desk = Desk {
            cover: ScheduleMark::Before(mailbox.position()),
            mailbox,
            factory: Some(factory),
            spare: Some(runner),
            phase: Phase::Unborn,
            sealed,
            shared_running,
            exclusive_running,
            spawner: asker,
            // So that it can be stopped, and so free its memory, however full the heap is.
            mourners: Vec::with_capacity(1),
            referrals,
            calls,
            errors,
        };
        let (detached, doomed) = Default::default();
        Self { mailbox: id, interface, spawner, detached, doomed, desk: Lock::new(desk) }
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

    /// Starts up to `most` calls, one after another, until one suspends or the worker is wanted
    /// elsewhere. Looks past stalled senders only if `thoroughly`.
    #[inline(never)]
    pub(crate) fn turn(self: &Arc<Self>, thread: &Thread, thoroughly: bool, most: usize) -> Turn {
        let mut desk = self.desk(thread);
        for _ in 0..most {
            if desk.phase != Phase::Serving || desk.exclusive_running {
                return self.unusual_turn(thread, desk);
            }
            let admitted = match self.admit(thread, &mut desk, thoroughly) {
                Ok(admitted) => admitted,
                Err(Fault::Empty) if !desk.sealed => {
                    desk.cover_next(thread);
                    return Turn::Empty(desk.mailbox.watch_point());
                }
                Err(Fault::Empty) => return self.unusual_turn(thread, desk),
                Err(Fault::Full) if desk.shared_running < MOST_SHARED => {
                    return self.block(thread, desk)
                }
                // It is at its limit, or its mailbox has been overwritten.
                Err(_) => return Turn::Blocked,
            };
            let exclusive = admitted.exclusive;
            let help = desk.cover_rest(thread, exclusive);
            let Some(mut runner) = desk.begin(thread, exclusive) else {
                let mut frame = Frame::default();
                let method = self.open(thread, desk, admitted, help, &mut frame);
                drop(self.pass_over(thread, frame.asker, None, exclusive, method));
                break;
            };
            let method = self.open(thread, desk, admitted, help, runner.frame());
            match self.run(thread, runner, exclusive, method) {
                Some(again) if !thread.port.borrow_mut().is_wanted() => desk = again,
                _ => break,
            }
            // At once, or a quick caller finds its next call uncovered, and goes by the run queue.
            desk.cover_next(thread);
        }
        Turn::Ran
    }

    /// Takes the next message, if it may start. Its bytes go to the thread.
    #[inline(always)]
    fn admit(&self, thread: &Thread, desk: &mut Desk, thoroughly: bool) -> Result<Admitted, Fault> {
        let Desk { mailbox, referrals, shared_running, sealed, .. } = desk;
        let (mut port, mut arguments) = (thread.port.borrow_mut(), thread.arguments.borrow_mut());
        let taken =
            port.take_from(mailbox, thoroughly || *sealed, arguments.store.payload(), |header| {
                let envelope = Envelope(*header);
                let (place, exclusive) = match envelope.is_plain_call() {
                    true => self.method(header.id),
                    false => (None, self.wants_to_be_alone(envelope, referrals)),
                };
                (*shared_running < if exclusive { 1 } else { MOST_SHARED })
                    .then_some((place, exclusive))
            });
        let ((method, exclusive), header, whole) = taken?;
        Ok(Admitted { envelope: Envelope(header), method, exclusive, whole })
    }

    /// Makes `frame` that of the message's call, lets go of the desk, and summons `help` if need be.
    /// Returns the method's place, or none if the message was no call.
    #[inline(always)]
    fn open(
        &self,
        thread: &Thread,
        mut desk: Guard<'_, Desk>,
        admitted: Admitted,
        help: bool,
        frame: &mut Frame,
    ) -> Result<Option<usize>> {
        let Admitted { envelope, method, exclusive, whole } = admitted;
        (frame.caller, frame.asker) = (Some(envelope.caller()), Asker::plain(envelope.ticket()));
        let intact =
            whole && envelope.open(&mut thread.arguments.borrow_mut(), &mut frame.path).is_ok();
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
            _ => self.unwrap(thread, &mut desk, envelope, exclusive, frame),
        };
        drop(desk);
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
        thread: &Thread,
        mut runner: Box<Runner>,
        exclusive: bool,
        method: Result<Option<usize>>,
    ) -> Option<Guard<'a, Desk>> {
        let Ok(Some(method)) = method else {
            let asker = core::mem::take(&mut runner.frame().asker);
            return Some(self.pass_over(thread, asker, Some(runner), exclusive, method));
        };
        let frame = runner.frame();
        frame.step = Some(Step { mailbox: self.mailbox, exclusive });
        (frame.method, frame.forwarded, frame.abandoned) =
            (self.interface.methods.get(method), false, None);
        runner.request(method);
        let progress = runner.poll(thread);
        let Progress::Handled { failed } = progress else {
            self.set_aside(thread, runner, progress);
            return None;
        };
        let mut desk = self.desk(thread);
        desk.end(thread, Some(runner), exclusive, Some(failed));
        Some(desk)
    }

    /// Refuses a call, if there was one. With a known method, it is for want of a runner.
    #[cold]
    fn pass_over(
        &self,
        thread: &Thread,
        asker: Asker,
        runner: Option<Box<Runner>>,
        exclusive: bool,
        method: Result<Option<usize>>,
    ) -> Guard<'_, Desk> {
        let refusal = method.map_or_else(Some, |method| method.map(|_| Error::OutOfMemory));
        thread.arguments.borrow_mut().store.payload().clear();
        if let Some(error) = refusal {
            asker.answer(thread, Err(error));
        }
        let mut desk = self.desk(thread);
        desk.end(thread, runner, exclusive, refusal.map(|_| true));
        desk
    }

    /// After the first poll of a handler or a hook.
    #[inline(never)]
    fn set_aside(self: &Arc<Self>, thread: &Thread, runner: Box<Runner>, progress: Progress) {
        if let Some(runner) = self.conclude(thread, runner, progress) {
            let others = thread.node.suspended.fetch_add(1, SeqCst);
            thread.node.suspend((runner, Some(Arc::clone(self))));
            // It keeps its arguments, which nothing asked the heap for if they were small.
            if others != 0 {
                thread.node.check_heap();
            }
        }
    }

    /// Acts on the poll of a handler or a hook, and returns its runner if it has suspended.
    pub(crate) fn conclude(
        &self,
        thread: &Thread,
        mut runner: Box<Runner>,
        progress: Progress,
    ) -> Option<Box<Runner>> {
        let frame = runner.frame();
        let exclusive = frame.step.is_some_and(|step| step.exclusive);
        match progress {
            Progress::Suspended => return Some(runner),
            Progress::Handled { failed } if frame.method.is_some() => {
                self.desk(thread).end(thread, Some(runner), exclusive, Some(failed));
            }
            Progress::Handled { .. } => self.end_hook(thread, runner),
            Progress::Finished | Progress::Panicked => self.break_down(thread, runner, exclusive),
        }
        None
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
        let node = &thread.node;
        // With no handler waiting, a call may well be the one that frees memory. A hook gets no
        // second try.
        let is_low = node.heap_is_low.load(SeqCst)
            && node.suspended.load(SeqCst) != 0
            && self.phase == Phase::Serving;
        if (is_low || self.spare.is_none()) && !node.check_heap() {
            return None;
        }
        self.spare.take().or_else(|| Runner::new(node, &**self.factory.as_ref()?).ok())
    }

    /// Counts a handler out, and its call as `failed` or not if there was one. This worker must take the actor's next turn, or leave it.
    #[inline(always)]
    fn end(
        &mut self,
        thread: &Thread,
        runner: Option<Box<Runner>>,
        exclusive: bool,
        failed: Option<bool>,
    ) {
        let (shared, mailbox) = (thread.node.shared(), self.mailbox.id());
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
