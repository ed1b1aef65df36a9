//! A result for which the region has no room yet.
//!
//! It waits in the heap, and its actor starts no other call meanwhile. If the heap cannot spare that
//! much, the worker itself waits, with the result as the handler returned it.
//!
//! The results that fill an actor's share may be of later calls, which their caller will collect only after this
//! one. So a result that its caller has stopped to wait for can also use a second share, which is its side's.

use alloc::boxed::Box;
use core::future::poll_fn;
use core::task::{Poll, Waker};
use core::time::Duration;

use fastsgx_queue::{
    ChannelId, Deadline, Fault, Payload, Priority, Ticket, Wait, WaitList, WaiterId,
};

use crate::protocol::command::Command;

use crate::runtime::room::{RoomWaker, TaskWaiter, TRIES_IN_A_POLL};
use crate::runtime::thread::ThreadContext;
use crate::wire::{Encoded, Store};
use crate::{heap, EnclaveId, Error, Result};

/// A result waits in the heap only if that has room for this many like it, since other handlers may be
/// about to make theirs.
const HEAP_MARGIN: usize = 4;

/// How often a worker that is blocked with a result looks whether its caller has begun to wait.
const BLOCKED_RETRY: Duration = Duration::from_millis(20);

/// Names the task that holds the result of `ticket`. No place in a wait list has such a name.
fn holder_of(ticket: Ticket) -> WaiterId {
    WaiterId(ticket.raw())
}

impl ThreadContext {
    /// The results that one of `mailbox` is counted with. A constructor has no mailbox.
    #[inline(always)]
    pub(crate) fn results_of(&self, mailbox: Option<ChannelId>) -> WaitList {
        WaitList::results(mailbox.unwrap_or(ChannelId::run_queue(self.runtime.id().get())))
    }

    /// Room in the region for the result of `ticket`. Fails with `Full` if it must wait.
    pub(super) fn allocate_result(
        &self,
        (results, ticket): (WaitList, Option<Ticket>),
        capacity: usize,
    ) -> Result<Payload> {
        let is_wanted = || ticket.is_some_and(|ticket| self.runtime.shared().hold_result(ticket));
        let mut port = self.port.borrow_mut();
        let payload = match port.payload_for(results, capacity) {
            Err(Fault::Full) if is_wanted() => port.payload_for(self.results_of(None), capacity),
            payload => payload,
        };
        payload.map_err(|fault| self.runtime.explain(fault, self.runtime.id()))
    }

    /// Says that this thread or its task now stops to wait for the reply of `server` to `ticket`.
    #[cold]
    pub(crate) fn want_result(&self, ticket: Ticket, server: EnclaveId) {
        if let Some(side) = self.runtime.shared().want_result(ticket, server.get()) {
            self.follow_up(EnclaveId::new(side), Command::Turn { waiter: holder_of(ticket) });
        }
    }

    /// Room to encode the running handler's result into.
    pub(crate) fn store_for_result(&self, capacity: usize) -> Result<Store> {
        let handler = self.handler.borrow();
        let public = handler.as_ref().filter(|it| it.responder.ticket().is_some());
        let public = public.and_then(|it| Some((it, it.responder.privacy.clear_permit()?)));
        let Some((handler, permit)) = public else { return Store::private(capacity) };
        let results = self.results_of(handler.entry.map(|entry| entry.mailbox));
        let allocate = || self.allocate_result((results, handler.responder.ticket()), capacity);
        let payload = match allocate() {
            Err(Error::Full(_)) if heap::has_room(HEAP_MARGIN * capacity) => None,
            // A worker that is being retired stops waiting, and the heap is then the last hope.
            Err(Error::Full(_)) => self.block_for_result(handler.responder.ticket(), allocate).ok(),
            payload => Some(payload?),
        };
        payload
            .map_or_else(|| Store::private(capacity), |payload| Ok(Store::shared(payload, permit)))
    }

    /// After `send` has failed with `Full`: blocks until it succeeds, or the caller gives `ticket` up.
    pub(crate) fn block_for_result<T>(
        &self,
        ticket: Option<Ticket>,
        mut send: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        self.block_until_sent(
            || if self.is_awaited(ticket) { send() } else { Err(Error::TimedOut) },
        )
    }

    fn block_until_sent<T>(&self, mut send: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            let sent =
                match self.retry_in_turn(&mut Deadline::new(Wait::For(BLOCKED_RETRY)), &mut send) {
                    Err(Fault::TimedOut) => send(),
                    Err(fault) => return Err(self.runtime.explain(fault, self.runtime.id())),
                    Ok(sent) => sent,
                };
            if !matches!(sent, Err(Error::Full(_))) {
                return sent;
            }
        }
    }

    fn is_awaited(&self, ticket: Option<Ticket>) -> bool {
        ticket.is_some_and(|ticket| self.runtime.shared().is_awaited(ticket))
    }

    /// Tries to send the running handler's result.
    #[inline(always)]
    pub(crate) fn send_own_result(&self, result: &mut Encoded) -> Result<()> {
        let mut handler = self.handler.borrow_mut();
        let Some(handler) = handler.as_mut() else { return Ok(()) };
        let results = self.results_of(handler.entry.map(|entry| entry.mailbox));
        match handler.responder.send_result(self, results, result) {
            Err(Error::Full(_)) if !self.is_awaited(handler.responder.ticket()) => {
                handler.responder.discard_result();
                Ok(())
            }
            sent => sent.map(drop),
        }
    }

    /// Sends the running handler's result, which has just been refused, with this worker waiting.
    #[cold]
    pub(crate) fn block_for_own_result(&self, result: &mut Encoded) -> Result<()> {
        self.block_until_sent(|| self.send_own_result(result))
    }
}

/// Sends the running handler's result, which has just been refused, when there is room.
pub(crate) async fn send_when_room(mut result: Box<Encoded>) -> Result<()> {
    let (mut holder, actor) = {
        let thread = ThreadContext::current()?;
        let handler = thread.handler.borrow();
        let entry = handler.as_ref().and_then(|handler| handler.entry);
        let actor = entry.and_then(|entry| thread.runtime.actor(entry.mailbox));
        actor.iter().for_each(|actor| actor.pause_calls(&thread));
        let ticket = handler.as_ref().and_then(|handler| handler.responder.ticket());
        let unwanted = ticket.map(|it| (it, RoomWaker::new(&thread.runtime, holder_of(it))));
        (ResultHolder { waiter: TaskWaiter::new(&thread), unwanted }, actor)
    };
    poll_fn(|context| {
        let thread = ThreadContext::current()?;
        let sent = match holder.poll(&thread, &mut result, context.waker()) {
            Ok(false) => return Poll::Pending,
            sent => sent.map(drop).map_err(Error::of_result),
        };
        actor.iter().for_each(|actor| actor.resume_calls(&thread));
        Poll::Ready(sent)
    })
    .await
}

/// One result's wait for room.
struct ResultHolder {
    waiter: TaskWaiter,
    /// Until its caller is known to be waiting for it: its ticket, and how that caller will wake it.
    unwanted: Option<(Ticket, RoomWaker)>,
}

impl ResultHolder {
    /// Returns whether the result has gone.
    fn poll(
        &mut self,
        thread: &ThreadContext,
        result: &mut Encoded,
        waker: &Waker,
    ) -> Result<bool> {
        for _ in 0..TRIES_IN_A_POLL {
            let priority = match self.poll_turn(thread, waker) {
                Ok(Some(priority)) => priority,
                Ok(None) => return Ok(false),
                // The heap has no room for a waker, so the task polls.
                Err(_) => Priority::Immediate,
            };
            match thread.with_priority(priority, || thread.send_own_result(result)) {
                Err(Error::Full(_)) => self.waiter.note_refusal(thread),
                sent => return sent.map(|()| true),
            }
        }
        waker.wake_by_ref();
        Ok(false)
    }

    /// As `TaskWaiter::poll_turn`, with one more turn for when the caller has begun to wait.
    fn poll_turn(&mut self, thread: &ThreadContext, waker: &Waker) -> Result<Option<Priority>> {
        if let Some((ticket, by_caller)) = &self.unwanted {
            by_caller.register(waker)?;
            if thread.runtime.shared().hold_result(*ticket) {
                self.unwanted = None;
                return Ok(Some(Priority::Immediate));
            }
        }
        self.waiter.poll_turn(waker)
    }
}
