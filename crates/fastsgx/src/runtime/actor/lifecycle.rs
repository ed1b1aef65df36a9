//! An actor's start, its stop, and its end after a panic.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::mem::{replace, take};
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::ScheduleMark;

use super::dispatch::Request;
use super::{Actor, Desk, Turn, MOST_SHARED};
use crate::lock::Guard;
use crate::protocol::envelope::{Envelope, Step};
use crate::runtime::executor::runner::{contain, Frame, Runner};
use crate::runtime::registry;
use crate::runtime::reply::Asker;
use crate::runtime::thread::Thread;
use crate::wire::Encoded;
use crate::{Error, Failure, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The start hook has yet to run.
    Unborn,
    Starting,
    Serving,
    Stopping,
    /// On the host, a handler has panicked, and the value is not to be trusted.
    Broken,
    Gone,
}

impl Desk {
    fn make_room_for_mourner(&mut self) -> Result<()> {
        match self.mourners.len() < MOST_SHARED as usize {
            true => self.mourners.try_reserve(1).map_err(|_| Error::OutOfMemory),
            false => Err(Error::failed(Failure::TooManyCalls)),
        }
    }
}

impl Actor {
    /// A turn that starts no call: it runs a hook, or closes the actor, or finds it busy.
    #[cold]
    pub(super) fn unusual_turn(
        self: &Arc<Self>,
        thread: &Thread,
        mut desk: Guard<'_, Desk>,
    ) -> Turn {
        let (hook, phase) = match desk.phase {
            Phase::Gone => return Turn::Blocked,
            _ if desk.exclusive_running || desk.shared_running != 0 => {
                return self.block(thread, desk)
            }
            Phase::Unborn => (Request::START, Phase::Starting),
            Phase::Serving => (Request::STOP, Phase::Stopping),
            _ => {
                self.close(thread, desk);
                return Turn::Blocked;
            }
        };
        desk.phase = phase;
        desk.widen(thread, ScheduleMark::Served);
        let asker = take(&mut desk.spawner);
        let Some(mut runner) = desk.begin(thread, true) else {
            self.close(thread, desk);
            asker.answer(thread, Err(Error::OutOfMemory));
            return Turn::Blocked;
        };
        drop(desk);
        let step = Some(Step { mailbox: self.mailbox, exclusive: true });
        *runner.frame() = Frame { step, asker, ..Frame::default() };
        runner.request(hook);
        let progress = runner.poll(thread);
        self.set_aside(thread, runner, progress);
        Turn::Ran
    }

    #[cold]
    pub(super) fn end_hook(&self, thread: &Thread, mut runner: Box<Runner>) {
        let spawner = take(&mut runner.frame().asker);
        let mut desk = self.desk(thread);
        (desk.exclusive_running, desk.spare) = (false, Some(runner));
        if desk.phase != Phase::Starting {
            return self.close(thread, desk);
        }
        desk.phase = Phase::Serving;
        drop(desk);
        if self.spawner.is_some() && !spawner.answer(thread, registry::address(thread, self)) {
            self.stop(thread, Asker::default());
        }
    }

    #[cold]
    pub(super) fn break_down(&self, thread: &Thread, mut runner: Box<Runner>, exclusive: bool) {
        let asker = take(&mut runner.frame().asker);
        contain(thread, || drop(runner));
        self.doomed.store(true, SeqCst);
        thread.node.shared().refuse_sends(self.mailbox, 0);
        asker.answer(thread, Err(Error::failed(Failure::Panicked)));
        let mut desk = self.desk(thread);
        desk.end(thread, None, exclusive, Some(true));
        (desk.phase, desk.sealed) = (Phase::Broken, true);
    }

    /// Refuses new calls. The actor stops once it has served the rest, and `mourner` is then told.
    pub(crate) fn stop(&self, thread: &Thread, mourner: Asker) {
        let mut desk = self.desk(thread);
        let gone = desk.phase == Phase::Gone;
        let mut unheard = None;
        if gone || mourner.ticket.is_none() {
            unheard = Some((mourner, Ok(Encoded::empty())));
        } else if let Err(error) = desk.make_room_for_mourner() {
            drop(desk);
            mourner.answer(thread, Err(error));
            return;
        } else {
            desk.mourners.push(mourner);
        }
        self.doomed.store(true, SeqCst);
        let first = !gone && !replace(&mut desk.sealed, true);
        if first {
            thread.node.shared().refuse_sends(self.mailbox, 0);
        }
        drop(desk);
        if first {
            self.schedule(thread);
        }
        unheard.map(|(mourner, result)| mourner.answer(thread, result));
    }

    /// Drops the value, fails the calls that came too late, and frees the mailbox.
    fn close(&self, thread: &Thread, mut desk: Guard<'_, Desk>) {
        const STOPPED: Error = Error::failed(Failure::Stopped);
        desk.phase = Phase::Gone;
        let value = (desk.spare.take(), desk.factory.take());
        let (mourners, referrals) = (take(&mut desk.mourners), take(&mut desk.referrals));
        drop(desk);
        contain(thread, || drop(value));
        thread.node.shared().close_with(self.mailbox, &mut |header| {
            thread.refuse(Envelope(header).ticket(), STOPPED);
        });
        registry::unregister(thread, self);
        referrals.into_iter().for_each(|referral| _ = referral.asker.answer(thread, Err(STOPPED)));
        mourners.into_iter().for_each(|mourner| _ = mourner.answer(thread, Ok(Encoded::empty())));
    }
}
