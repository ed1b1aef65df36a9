//! Which of an actor's messages a worker answers for, so that their senders need summon nobody.
//!
//! While a worker runs `&mut self` it covers the whole mailbox, since nobody else could serve it
//! anyway. While it runs `&self` it covers no later message, so that their senders summon another
//! worker.

use fastsgx_queue::Cover;

use super::life::Phase;
use super::{Actor, Desk, Turn};
use crate::actor::envelope::Errand;
use crate::actor::lock::Guard;
use crate::actor::{deadlock, Thread};

impl Desk {
    #[inline(always)]
    pub(super) fn widen(&mut self, thread: &Thread, cover: Cover) {
        self.cover = cover;
        thread.node.shared().widen_cover(self.mailbox.id(), cover);
    }

    fn set_cover(&mut self, thread: &Thread, cover: Cover) {
        self.cover = cover;
        thread.node.shared().set_cover(self.mailbox.id(), cover);
    }

    /// Sets the cover for a handler that is about to start. Returns whether to summon another worker.
    #[inline(always)]
    pub(super) fn cover_rest(&mut self, thread: &Thread, exclusive: bool) -> bool {
        // The sender has just read the cover, so reading it here would wait for its line. But it
        // must be widened right after the reply, or a quick caller's next call goes by the agenda.
        if !exclusive && self.cover == Cover::Before(self.mailbox.position()) {
            thread.node.shared().prefetch_cover(self.mailbox.id());
            return false;
        }
        match thread.node.shared().cover(self.mailbox.id()) {
            Cover::Scheduled => {}
            Cover::Served if exclusive => {}
            _ if exclusive => self.widen(thread, Cover::Served),
            _ => return self.uncover(thread),
        }
        false
    }

    /// Before looking again: spares the next sender from scheduling it.
    #[inline(always)]
    pub(super) fn cover_next(&mut self, thread: &Thread) {
        let next = self.mailbox.position();
        if !thread.node.shared().cover(self.mailbox.id()).covers(next) {
            self.widen(thread, Cover::Before(next.wrapping_add(1)));
        }
    }

    /// Covers none of the messages that are left. Returns whether there are any.
    fn uncover(&mut self, thread: &Thread) -> bool {
        self.set_cover(thread, Cover::Before(self.mailbox.position()));
        let waiting = thread.port.borrow().holds_message(&mut self.mailbox);
        if waiting {
            self.widen(thread, Cover::Scheduled);
        }
        waiting
    }
}

impl Actor {
    #[cold]
    pub(super) fn block(&self, thread: &Thread, mut desk: Guard<'_, Desk>) -> Turn {
        desk.set_cover(thread, Cover::Blocked);
        drop(desk);
        deadlock::break_cycle(thread, self.mailbox);
        Turn::Blocked
    }

    pub(crate) fn schedule(&self, thread: &Thread) {
        let _ = thread.post(thread.node.id(), Errand::Serve, self.mailbox.raw());
    }

    /// This worker has taken the actor from the agenda.
    pub(crate) fn arrive(&self, thread: &Thread) {
        let mut desk = self.desk(thread);
        if desk.phase != Phase::Gone {
            desk.widen(thread, Cover::Served);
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
        } else if desk.sealed || desk.phase != Phase::Serving || desk.uncover(thread) {
            drop(desk);
            self.schedule(thread);
        } else {
            thread.port.borrow().shrink(&mut desk.mailbox);
        }
    }
}
