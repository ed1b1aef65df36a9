//! Offering a call in a lane, for a caller that is about to spin for its reply.
//!
//! This is a shortcut, taken before the call is sent in the usual way (`send.rs`). Whatever is unusual about a call,
//! or fails here, leaves it unsent. Only an encrypted call cannot go back, once it has its number. If its offer is
//! withdrawn, it goes to the mailbox from here.

use fastsgx_queue::{ChannelId, InlineBytes, Offered, Ticket};

use super::send::Posted;
use super::{Operation, RawCall, Sent, Stage};
use crate::link::OutgoingRequest;
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::interface::Method;
use crate::runtime::links::caller::SentRequest;
use crate::runtime::thread::send::disclose;
use crate::runtime::thread::ThreadContext;
use crate::wire::Carrier;
use crate::Error;

impl RawCall {
    /// Sends the call if a worker of its side starts it at once. Returns its result, if that has come too and is
    /// short.
    #[inline(always)]
    pub(super) fn try_lane(&mut self, thread: &ThreadContext) -> Option<InlineBytes> {
        let (Stage::Unsent, Operation::Call(mailbox, method)) =
            (&self.stage, self.target.operation)
        else {
            return None;
        };
        let is_encrypted = self.privacy.link().is_some();
        if !(self.privacy.is_public() || is_encrypted) || !self.is_ordinary(thread, method) {
            return None;
        }
        thread.prefer_cell_for(self.target.side);
        let ticket = thread.reserve_cell().ok()?;
        let has_lane = thread.port.borrow_mut().has_lane(ticket, mailbox);
        let is_awaited_by_handler = thread.handler.borrow().is_some();
        let offered = match (has_lane, is_encrypted, is_awaited_by_handler) {
            (false, ..) => Offered::Withdrawn,
            (true, true, _) => return self.call_encrypted(thread, ticket, (mailbox, method)),
            (true, false, false) => self.offer(thread, ticket, (mailbox, method), &[]),
            (true, false, true) => self.offer_with_chain(thread, ticket, (mailbox, method)),
        };
        let sent = Sent { ticket, posted: Posted::ELSEWHERE, has_waker: false };
        match offered {
            Offered::Withdrawn => thread.unreserve_cell(ticket),
            Offered::Started => self.stage = Stage::Sent(sent),
            Offered::Answered => match thread.take_short_reply(ticket) {
                None => self.take_result(thread, sent),
                result => {
                    self.stage = Stage::Spent;
                    return result;
                }
            },
        }
        None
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

    /// Makes `chain` the handlers that will await the call. Returns whether it may go to `mailbox`, which it may not
    /// if one of them is that actor's.
    #[inline(always)]
    fn fill_chain(
        &self,
        thread: &ThreadContext,
        mailbox: ChannelId,
        chain: &mut CallChain,
    ) -> bool {
        if let Some(handler) = &*thread.handler.borrow() {
            handler.pass_chain_to(chain);
        }
        chain.find(mailbox).is_none()
    }

    #[inline(never)]
    fn offer_with_chain(
        &mut self,
        thread: &ThreadContext,
        ticket: Ticket,
        call: (ChannelId, &Method),
    ) -> Offered {
        let chain = &mut CallChain::default();
        match self.fill_chain(thread, call.0, chain) {
            true => self.offer(thread, ticket, call, chain.words()),
            false => Offered::Withdrawn,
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
        let command = Command::Call { method: id };
        let envelope = target.clear_envelope(command, Some(ticket).into(), (&self.bytes, tail));
        let allocate = |capacity| target.allocate(thread, Destination::Mailbox(mailbox), capacity);
        let Ok(payload) = disclose(&mut self.bytes.store, (Carrier::Cell, tail), permit, allocate)
        else {
            return Offered::Withdrawn;
        };
        let offered = thread.port.borrow_mut().call_in_lane(mailbox, envelope.to_words(), payload);
        if offered == Offered::Withdrawn {
            payload.truncate(len);
        }
        offered
    }

    /// The rest of `try_lane`, for a call over a link.
    #[inline(never)]
    fn call_encrypted(
        &mut self,
        thread: &ThreadContext,
        ticket: Ticket,
        (mailbox, method): (ChannelId, &Method),
    ) -> Option<InlineBytes> {
        let (end, posted) = match self.offer_encrypted(thread, ticket, (mailbox, method)) {
            Some(Ok(SentRequest { end, serial, position })) => (end, Posted { position, serial }),
            unsent => {
                thread.unreserve_cell(ticket);
                // Encrypting uses the arguments up. Only a lack of room is found before that.
                if let Some(Err(error)) = unsent.filter(|it| !matches!(it, Err(Error::Full(_)))) {
                    self.stage = Stage::Failed(error);
                }
                return None;
            }
        };
        self.link_end = Some(end);
        let sent = Sent { ticket, posted, has_waker: false };
        if let Some(position) = posted.position {
            thread.announce(self.target.side, mailbox, position, None);
        }
        if !thread.runtime.shared().is_answered(ticket) {
            self.stage = Stage::Sent(sent);
            return None;
        }
        self.take_result(thread, sent);
        let result = self.bytes.as_short().filter(|_| matches!(self.stage, Stage::Answered))?;
        // A call that has given a short result may be forgotten, and so must own nothing.
        (self.stage, self.link_end) = (Stage::Spent, None);
        self.privacy.take_link();
        Some(result)
    }

    #[inline(always)]
    fn offer_encrypted(
        &mut self,
        thread: &ThreadContext,
        ticket: Ticket,
        (mailbox, method): (ChannelId, &Method),
    ) -> Option<crate::Result<SentRequest>> {
        let chain = &mut CallChain::default();
        self.fill_chain(thread, mailbox, chain).then(|| self.keep_order(thread, chain))?;
        let (link, destination) = (self.privacy.link()?, Destination::Mailbox(mailbox));
        let request = OutgoingRequest {
            destination,
            command: Command::Call { method: method.known_id()? },
            access: method.access(),
            reply_to: Some(ticket).into(),
            chain,
        };
        self.target.with_send_context(
            thread,
            (destination, self.wait),
            #[inline(always)]
            |context| link.offer(context, request, &mut self.bytes),
        )
    }

    /// Takes a reply that has come. Its result stays in `bytes`.
    #[inline(never)]
    fn take_result(&mut self, thread: &ThreadContext, sent: Sent) {
        self.stage = self.take_reply(thread, sent).map_or_else(Stage::Failed, |()| Stage::Answered);
    }
}
