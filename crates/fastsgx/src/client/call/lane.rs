//! Offering a call in a lane, for a caller that is about to spin for its reply.
//!
//! This is a shortcut, taken before the call is sent in the usual way (`send.rs`). It reports nothing: whatever
//! is unusual about a call, or fails here, leaves it unsent. An encrypted call is offered later, once it has its
//! number (`runtime/links/caller.rs`).

use fastsgx_queue::{ChannelId, InlineBytes, Offered, Ticket};

use super::send::Posted;
use super::{Operation, RawCall, Sent, Stage};
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::{Control, Envelope};
use crate::protocol::interface::Method;
use crate::runtime::thread::send::disclose;
use crate::runtime::thread::ThreadContext;

impl RawCall {
    /// Sends the call if it is in the clear, and a worker of its side starts it at once. Returns its result, if
    /// that has come too and is short.
    #[inline(always)]
    pub(super) fn try_lane(&mut self, thread: &ThreadContext) -> Option<InlineBytes> {
        let (Stage::Unsent, Operation::Call(mailbox, method)) =
            (&self.stage, self.target.operation)
        else {
            return None;
        };
        if self.privacy.link().is_some() {
            self.spins = true;
            thread.prefer_cell_for(self.target.side);
        }
        if !self.privacy.is_public() || !self.is_ordinary(thread, method) {
            return None;
        }
        thread.prefer_cell_for(self.target.side);
        let ticket = thread.reserve_cell().ok()?;
        let has_lane = thread.port.borrow_mut().has_lane(ticket, mailbox);
        let is_awaited_by_handler = thread.handler.borrow().is_some();
        let offered = match (has_lane, is_awaited_by_handler) {
            (false, _) => Offered::Withdrawn,
            (true, false) => self.offer(thread, ticket, (mailbox, method), &[]),
            (true, true) => self.offer_with_chain(thread, ticket, (mailbox, method)),
        };
        let result = match offered {
            Offered::Withdrawn => {
                thread.unreserve_cell(ticket);
                return None;
            }
            Offered::Started => None,
            Offered::Answered => thread.take_short_reply(ticket),
        };
        self.stage = match result {
            Some(_) => Stage::Spent,
            None => Stage::Sent(Sent { ticket, posted: Posted::ELSEWHERE, has_waker: false }),
        };
        result
    }

    /// Whether sending it calls for nothing but getting it to its actor.
    #[inline(always)]
    fn is_ordinary(&self, thread: &ThreadContext, method: &Method) -> bool {
        let (shared, side) = (thread.runtime.shared(), self.target.side.get());
        self.handles.is_empty()
            && self.timers.is_none()
            && !(method.has_caches && method.exclusive)
            && !thread.runtime.refuses_callers()
            && shared.is_open(ChannelId::of_side(side))
            && shared.unreported_tells(side) == 0
    }

    #[inline(never)]
    fn offer_with_chain(
        &mut self,
        thread: &ThreadContext,
        ticket: Ticket,
        call: (ChannelId, &Method),
    ) -> Offered {
        match &self.outgoing_chain(thread) {
            Some(chain) if chain.find(call.0).is_none() => {
                self.offer(thread, ticket, call, chain.words())
            }
            _ => Offered::Withdrawn,
        }
    }

    #[inline(always)]
    fn offer(
        &mut self,
        thread: &ThreadContext,
        ticket: Ticket,
        (mailbox, method): (ChannelId, &Method),
        tail: &[u64],
    ) -> Offered {
        let (Some(id), Some(permit)) = (method.known_id(), self.privacy.clear_permit()) else {
            return Offered::Withdrawn;
        };
        let (target, len) = (&self.target, self.bytes.store.len());
        let command = Command::Call { method: id }.encode();
        let control =
            Control::clear(&command, self.bytes.head_len, tail.len()).with_handle(target.handle);
        let envelope =
            Envelope { reply_to: Some(ticket).into(), subject: command.subject, control };
        let allocate = |capacity| target.allocate(thread, Destination::Mailbox(mailbox), capacity);
        let Ok(payload) = disclose(&mut self.bytes.store, tail, permit, allocate) else {
            return Offered::Withdrawn;
        };
        let offered = thread.port.borrow_mut().call_in_lane(mailbox, envelope.to_words(), payload);
        if offered == Offered::Withdrawn {
            payload.truncate(len);
        }
        offered
    }
}
