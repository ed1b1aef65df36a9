//! Answering a call, and taking the answer.
//!
//! A reply goes to a *cell*, a line of the region that its caller watches. The call's *ticket* names the
//! cell, and can be answered only once.

pub(crate) mod cells;
pub(crate) mod failed_tells;
pub(crate) mod local;
pub(crate) mod unsent;

use fastsgx_queue::{
    Answered, CallPayload, Fault, InlineBytes, ReplyTo, ReplyWords, Ticket, WaitList,
};

use super::actor::result::ResultRoute;
use super::actor::CallOutcome;
use super::thread::send::disclose;
use super::thread::ThreadContext;

use crate::link::LinkReplyPermit;
use crate::privacy::{ClearPermit, Privacy, Transport};
use crate::protocol::command::Command;
use crate::protocol::reply::{
    error_bytes, error_words, is_all_head, parse_reply, result_words, ERROR_HEAD,
};
use crate::wire::{Carrier, Encoded, Store};
use crate::{Cause, EnclaveId, Error, Result};

/// The right to answer one call. It cannot be copied. The default one is of a call that wants no reply.
#[derive(Default)]
pub(crate) struct Responder {
    /// A call's ticket, or the id of the handle that sent a tell.
    pub(crate) reply_to: ReplyTo,
    pub(crate) privacy: Privacy<LinkReplyPermit>,
}

impl Responder {
    /// For a call that came in the clear, or that has yet to be decrypted.
    #[inline(always)]
    pub(crate) fn public(reply_to: ReplyTo) -> Self {
        Self { reply_to, privacy: Privacy::Public }
    }

    /// For a call from this enclave.
    #[inline(always)]
    pub(crate) fn local(reply_to: ReplyTo) -> Self {
        Self { reply_to, privacy: Privacy::Local }
    }

    /// Becomes `new`. The old one seldom owns anything, so this is quicker than an assignment.
    #[inline(always)]
    pub(crate) fn set(&mut self, new: Self) {
        if self.privacy.link().is_none() {
            return core::mem::forget(core::mem::replace(self, new));
        }
        *self = new;
    }

    /// None if no reply is wanted.
    #[inline(always)]
    pub(crate) fn ticket(&self) -> Option<Ticket> {
        self.reply_to.ticket()
    }

    /// Whether the call came over an attested link.
    #[inline(always)]
    pub(crate) fn is_attested(&self) -> bool {
        self.privacy.attested_link().is_some()
    }

    /// If the call came over a link, runs `check` on the proof of that.
    #[inline(always)]
    pub(crate) fn check_link(
        &self,
        check: impl FnOnce(&LinkReplyPermit) -> Result<()>,
    ) -> Result<()> {
        match self.privacy.link() {
            Some(permit) => check(permit),
            None => Ok(()),
        }
    }

    /// Where the result of its call is to go.
    #[inline(always)]
    pub(crate) fn route(&self) -> ResultRoute {
        match (self.ticket(), self.privacy.is_public() || self.privacy.is_local()) {
            (Some(_), _) => ResultRoute::Returned,
            (None, true) => ResultRoute::Discarded,
            // Its link must hear that the tell has succeeded.
            (None, false) => ResultRoute::Sent,
        }
    }

    /// Sends a result whose route is `Returned`. It needs no room.
    #[inline(always)]
    pub(crate) fn send_short(
        &mut self,
        thread: &ThreadContext,
        result: InlineBytes,
    ) -> CallOutcome {
        if let (Some(ticket), Some(permit)) = (self.ticket(), self.privacy.clear_permit()) {
            if thread.fill_cell_with_short(ticket, result, permit).is_ok() {
                return CallOutcome::Succeeded;
            }
        }
        self.send_short_or_fail(thread, result)
    }

    #[inline(never)]
    fn send_short_or_fail(&mut self, thread: &ThreadContext, result: InlineBytes) -> CallOutcome {
        match self.send_result(thread, thread.results_of(None), &mut Encoded::short(result)) {
            Ok(_) => CallOutcome::Succeeded,
            Err(error) => {
                core::mem::take(self).answer(thread, Err(error.of_result()));
                CallOutcome::Failed
            }
        }
    }

    /// Answers the call. Returns whether its caller was still waiting.
    pub(crate) fn answer(mut self, thread: &ThreadContext, result: Result<Encoded>) -> bool {
        let sent = result.and_then(|mut encoded| {
            let ticket = self.ticket();
            let mut send = || self.send_result(thread, thread.results_of(None), &mut encoded);
            match send() {
                Err(Error::Full(_)) => thread.block_for_result(ticket, send),
                sent => sent,
            }
            .map_err(Error::of_result)
        });
        sent.unwrap_or_else(|error| match (self.privacy.is_local(), self.ticket()) {
            (true, Some(ticket)) => thread.runtime.answer_locally(ticket, Err(error)),
            (true, None) => {
                let (tells, shared) = (&thread.runtime.local_tells, thread.runtime.shared());
                self.reply_to
                    .tell()
                    .into_iter()
                    .for_each(|tell| tells.note(shared, thread.runtime.id(), tell, error));
                false
            }
            (false, _) => self.refuse(thread, error),
        })
    }

    /// Fails a call from another side. The error is encrypted if the call was, unless there is no room for that.
    #[cold]
    fn refuse(&mut self, thread: &ThreadContext, error: Error) -> bool {
        let Some(mut permit) = self.privacy.take_link() else {
            return thread.refuse(self.reply_to, error);
        };
        permit.fail(error);
        let encrypted = self.ticket().and_then(|ticket| {
            let (bytes, len) = error_bytes(thread.for_caller_elsewhere(error));
            let mut plaintext = Encoded::of(Store::inline(&bytes, len), ERROR_HEAD);
            let len = LinkReplyPermit::reply_len(&plaintext);
            let room = thread.reserve((Carrier::Cell, len), |len| thread.allocate(len)).ok()?;
            let mut reply = permit.encrypt_reply(&mut plaintext, room).ok()?;
            thread
                .fill_cell(ticket, result_words(ERROR_HEAD), reply.payload(Carrier::Cell).ok()?)
                .ok()
        });
        encrypted.unwrap_or_else(|| thread.refuse(self.reply_to, error))
    }

    /// Answers a stop whose actor had stopped before it came, and has forgotten its handles' links.
    pub(crate) fn answer_stopped(self, thread: &ThreadContext) {
        let check =
            |permit: &LinkReplyPermit| permit.check_stop(thread.runtime.shared(), |_, _| None);
        let stopped = self.privacy.attested_link().map_or(Ok(()), check);
        self.answer(thread, stopped.map(|()| Encoded::empty()));
    }

    /// Ends a call that has succeeded, and that has no result to send.
    pub(crate) fn succeed(mut self) {
        self.discard_result();
    }

    /// As `succeed`, for a result that nobody awaits any more.
    fn discard_result(&mut self) {
        self.privacy.take_link().into_iter().for_each(LinkReplyPermit::succeed);
    }

    /// Sends a result, and returns whether the caller was still waiting. After an error, the call can still
    /// be refused. After `Full`, the result can be sent again.
    #[inline(always)]
    pub(crate) fn send_result(
        &mut self,
        thread: &ThreadContext,
        results: WaitList,
        result: &mut Encoded,
    ) -> Result<bool> {
        match (self.privacy.transport()?, self.ticket()) {
            (Transport::Link(_), _) => self.send_encrypted(thread, results, result),
            (Transport::Clear(_) | Transport::Local, None) => Ok(false),
            (Transport::Local, Some(ticket)) => {
                // The cell may be another call's as soon as it is answered.
                self.reply_to = ReplyTo::NOBODY;
                let result = core::mem::replace(result, Encoded::empty());
                Ok(thread.runtime.answer_locally(ticket, Ok(result)))
            }
            (Transport::Clear(permit), Some(ticket)) => {
                let allocate = |capacity| thread.allocate_result((results, Some(ticket)), capacity);
                let payload = disclose(&mut result.store, (Carrier::Cell, &[]), permit, allocate)?;
                thread.fill_cell(ticket, result_words(result.head_len), payload)
            }
        }
    }

    #[inline(always)]
    fn send_encrypted(
        &mut self,
        thread: &ThreadContext,
        results: WaitList,
        result: &mut Encoded,
    ) -> Result<bool> {
        let Some(ticket) = self.ticket() else {
            self.discard_result();
            return Ok(false);
        };
        // Room comes first, since the permit can be used only once.
        let allocate = |capacity| thread.allocate_result((results, Some(ticket)), capacity);
        let room = thread.reserve((Carrier::Cell, LinkReplyPermit::reply_len(result)), allocate)?;
        let Some(permit) = self.privacy.take_link() else { return Ok(false) };
        let words = result_words(result.head_len);
        thread.fill_cell(ticket, words, permit.encrypt_reply(result, room)?.payload(Carrier::Cell)?)
    }
}

impl ThreadContext {
    /// Fails a call with `error`, which goes in the clear. Returns whether its caller was still waiting.
    /// The failure of a tell is kept for its handle's next call.
    #[cold]
    pub fn refuse(&self, reply_to: ReplyTo, error: Error) -> bool {
        if let Some(tell) = reply_to.tell() {
            failed_tells::note(self.runtime.shared(), self.runtime.id(), tell, error);
        }
        let Some(ticket) = reply_to.ticket() else { return false };
        let (words, mut bytes) = error_words(self.for_caller_elsewhere(error));
        self.fill_cell(ticket, words, &mut bytes).unwrap_or(false)
    }

    /// To a caller, `Stopped` would mean that its own side has stopped.
    fn for_caller_elsewhere(&self, error: Error) -> Error {
        match error {
            Error::Stopped => {
                let cause = self.runtime.cause(self.runtime.id()).unwrap_or(Cause::Panicked);
                Error::Disconnected { from: self.runtime.id().into(), cause }
            }
            _ => error,
        }
    }

    /// Writes a reply, and wakes its caller. Returns whether that was still waiting.
    #[inline(always)]
    fn fill_cell(
        &self,
        ticket: Ticket,
        words: ReplyWords,
        bytes: &mut CallPayload,
    ) -> Result<bool> {
        let answered = self.port.borrow_mut().answer(ticket, words, bytes);
        self.after_answer(ticket, answered)
    }

    #[inline(always)]
    fn fill_cell_with_short(
        &self,
        ticket: Ticket,
        result: InlineBytes,
        _: ClearPermit,
    ) -> Result<bool> {
        let answered =
            self.port.borrow_mut().answer_inline(ticket, result_words(result.len()), result);
        self.after_answer(ticket, answered)
    }

    #[inline(always)]
    fn after_answer(&self, ticket: Ticket, answered: Result<Answered, Fault>) -> Result<bool> {
        match answered {
            Ok(Answered::Done) => Ok(true),
            Ok(Answered::WakeTask { side }) => {
                Ok(self.follow_up(EnclaveId::new(side), Command::Wake { cell: ticket.cell() }))
            }
            Err(Fault::Closed) => Ok(false),
            Err(fault) => Err(self.runtime.explain(fault, self.runtime.id())),
        }
    }

    /// Takes a reply that has come and frees its cell, if it is a short result.
    #[inline(always)]
    pub(crate) fn take_short_reply(&self, ticket: Ticket) -> Option<InlineBytes> {
        let result = self.port.borrow_mut().take_inline_reply(ticket, is_all_head)?;
        self.free_cell(ticket);
        Some(result)
    }

    /// Takes a reply that has come, and frees its cell. Its bytes go to `bytes`. Returns the length of the
    /// result's head, or the error that the reply holds.
    #[inline(always)]
    pub(crate) fn take_reply(&self, ticket: Ticket, bytes: &mut CallPayload) -> Result<usize> {
        let header = self.port.borrow_mut().take_reply(ticket, bytes);
        self.free_cell(ticket);
        parse_reply(&header.map_err(|_| Error::Corrupt)?, bytes)
    }
}
