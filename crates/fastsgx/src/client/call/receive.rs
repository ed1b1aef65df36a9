//! Waiting for a call's reply, taking it, and giving up on it.

use alloc::sync::Arc;

use fastsgx_queue::{Deadline, Fault, Listener, SpinLimit, Wait, WaitList};

use super::{Call, Operation, RawCall, Sent, Stage, Target};
use crate::error::MISUSED;

use crate::protocol::HAS_LINKS;
use crate::runtime::links::caller::CallerLink;
use crate::runtime::side::{FallbackReason, QueuedCall};
use crate::runtime::thread::send::Fallback;
use crate::runtime::thread::{Role, ThreadContext};
use crate::wire::Reader;
use crate::{Cause, Error, Failure, Result};

impl RawCall {
    /// Sends the call unless it has been sent. Returns whether its reply has come, and is now in `bytes`.
    #[inline]
    pub(super) fn try_wait(&mut self, thread: &ThreadContext) -> Result<bool> {
        self.start(thread, Wait::Never)?;
        if self.privacy.is_local() {
            return self.poll_local_reply(thread, None);
        }
        self.check_reply(thread, Listener::Polling)
    }

    /// Sends the call unless it has been sent, and blocks until its reply is in `bytes`.
    #[inline(never)]
    pub(super) fn wait(&mut self, thread: &ThreadContext) -> Result<()> {
        if thread.role == Role::Handlers {
            return Err(Error::failed(Failure::WouldBlock));
        }
        let mut deadline = Deadline::new(self.wait);
        // A fallback call cannot be cut short, so a call with a timeout makes none.
        let fallback = if self.wait == Wait::Forever { Fallback::Allowed } else { Fallback::Never };
        let sent = match self.stage {
            Stage::Sent(sent) => sent,
            _ => self.send_for_reply(thread, &mut deadline, fallback)?,
        };
        if self.privacy.is_local() {
            return self.wait_for_local_reply(thread, sent, &mut deadline);
        }
        if thread.port.borrow().has_stopped_spinning() {
            self.ask_to_enter(thread, sent, fallback, FallbackReason::CpuShared);
        }
        if !thread.port.borrow_mut().spin_for_reply(sent.ticket, SpinLimit::Full) {
            self.sleep(thread, sent, &mut deadline, fallback)?;
        }
        self.take_reply(thread, sent)
    }

    /// Makes a fallback call, if this call is the next in its mailbox and the enclave allows that.
    #[cold]
    fn ask_to_enter(
        &self,
        thread: &ThreadContext,
        sent: Sent,
        fallback: Fallback,
        reason: FallbackReason,
    ) {
        let Target { side, operation, .. } = self.target;
        if let (Fallback::Allowed, Operation::Call(mailbox, _), Some(position)) =
            (fallback, operation, sent.posted.position)
        {
            if thread.runtime.shared().head_position(mailbox) == Some(position) {
                thread.offer_to_enter(
                    side,
                    (QueuedCall { mailbox, position }, sent.ticket),
                    reason,
                );
            }
        }
    }

    #[cold]
    fn sleep(
        &self,
        thread: &ThreadContext,
        sent: Sent,
        deadline: &mut Deadline,
        fallback: Fallback,
    ) -> Result<()> {
        self.ask_to_enter(thread, sent, fallback, FallbackReason::Overdue);
        let (side, shared) = (self.target.side, thread.runtime.shared());
        thread.want_result(sent.ticket, side);
        let host = thread
            .runtime
            .platform()
            .and_then(|host| Some((host, deadline.remaining(shared.os()).ok()?)));
        let mut slept = Ok(());
        let mut sleep =
            || slept = thread.port.borrow_mut().sleep_for_reply(sent.ticket, side.get(), deadline);
        match host {
            Some((host, limit)) => host.sleep_for_reply(side, sent.ticket, limit, &mut sleep),
            None => sleep(),
        }
        slept.map_err(|fault| self.explain_wait(thread, fault))
    }

    #[cold]
    fn explain_wait(&self, thread: &ThreadContext, fault: Fault) -> Error {
        let side = self.target.side;
        match fault {
            Fault::Closed => {
                thread.runtime.platform().into_iter().for_each(|host| host.note_disconnected(side));
                let cause = thread.runtime.cause(side).unwrap_or(Cause::Unloaded);
                Error::Disconnected { from: side.into(), cause }
            }
            _ => thread.runtime.explain(fault, side),
        }
    }

    /// Takes the reply and returns true if it has come. Otherwise asks to be told of it as `listener`.
    pub(super) fn check_reply(
        &mut self,
        thread: &ThreadContext,
        listener: Listener,
    ) -> Result<bool> {
        let Stage::Sent(sent) = self.stage else { return Err(MISUSED) };
        let shared = thread.runtime.shared();
        match shared.listen(sent.ticket, listener, self.target.side.get()) {
            _ if shared.is_answered(sent.ticket) => self.take_reply(thread, sent).map(|()| true),
            Ok(()) if thread.runtime.has_ended() => Err(Error::Stopped),
            Ok(()) => {
                // A caller that only looks may be looking at all of its calls, and would have each result go ahead.
                if listener != Listener::Polling || shared.is_result_held(sent.ticket) {
                    thread.want_result(sent.ticket, self.target.side);
                }
                Ok(false)
            }
            Err(fault) => Err(self.explain_wait(thread, fault)),
        }
    }

    /// As `read_reply`, for a caller that will get any error.
    #[inline(always)]
    pub(super) fn take_reply(&mut self, thread: &ThreadContext, sent: Sent) -> Result<()> {
        let read = match self.read_reply(thread, sent) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(error)) => Err(self.note_failure(sent, error, true)),
            Err(error) => Err(self.note_failure(sent, error, false)),
        };
        self.after_reply(thread, read)
    }

    /// Tells the call's link, if it has one, of an error that its caller will get.
    #[cold]
    fn note_failure(&self, sent: Sent, error: Error, is_authentic: bool) -> Error {
        if let (Some(link), Some(end)) = (self.privacy.link(), &self.link_end) {
            link.note_failure((end, sent.posted.serial), error, is_authentic);
        }
        error
    }

    #[inline(always)]
    pub(super) fn after_reply(&self, thread: &ThreadContext, read: Result<()>) -> Result<()> {
        match read {
            Ok(()) if !matches!(self.target.operation, Operation::Stop(..)) => Ok(()),
            read => self.settle_failed_tells(thread, read),
        }
    }

    /// Takes the note of a failed tell, if the reply is the one to report it.
    #[cold]
    fn settle_failed_tells(&self, thread: &ThreadContext, reply: Result<()>) -> Result<()> {
        match reply {
            Ok(()) | Err(Error::TellFailed { .. }) => self.report_failed_tells(thread).and(reply),
            // A failure closes an attested link, so this error tells of it, and also says how to go on.
            Err(_) if self.privacy.attested_link().is_some() => {
                reply.and(self.report_failed_tells(thread))
            }
            Err(_) => reply,
        }
    }

    /// Moves a reply that has come into `bytes`, decrypting it if the call was encrypted. The inner error is one
    /// that came encrypted.
    #[inline(always)]
    fn read_reply(&mut self, thread: &ThreadContext, sent: Sent) -> Result<Result<()>> {
        self.stage = Stage::Spent;
        if sent.has_waker {
            thread.runtime.swap_waker(sent.ticket.cell(), None);
        }
        self.bytes.head_len = thread.take_reply(sent.ticket, self.bytes.store.incoming())?;
        match self.link_end.as_ref().filter(|_| HAS_LINKS) {
            Some(end) => end.link.decrypt_reply(sent.posted.serial, &mut self.bytes),
            None => Ok(Ok(())),
        }
    }

    /// Whether a shortcut has just put the result in `bytes`. The call is then spent.
    #[inline(always)]
    pub(super) fn take_answer(&mut self) -> bool {
        let is_answered = matches!(self.stage, Stage::Answered);
        if is_answered {
            self.stage = Stage::Spent;
        }
        is_answered
    }

    /// Decodes the reply in `bytes`, and frees those.
    #[inline(always)]
    pub(super) fn decode<R>(
        &mut self,
        thread: &ThreadContext,
        decode: impl FnOnce(&mut Reader<'_>) -> Result<R>,
    ) -> Result<R> {
        let gives_a_handle = !matches!(self.target.operation, Operation::Call(..));
        let link = self.privacy.attested_link().filter(|_| gives_a_handle);
        let _lent = link.map(|link| LentLink::new(thread, link));
        let result = thread.decode(&self.bytes, decode)?;
        self.bytes.store.clear();
        Ok(result)
    }
}

/// Keeps a link in the thread while a reply is decoded, for the handle that the reply gives.
struct LentLink<'a>(&'a ThreadContext);

impl<'a> LentLink<'a> {
    #[cold]
    fn new(thread: &'a ThreadContext, link: &Arc<CallerLink>) -> Self {
        thread.reply_link.set(Some(Arc::clone(link)));
        Self(thread)
    }
}

impl Drop for LentLink<'_> {
    #[cold]
    fn drop(&mut self) {
        self.0.reply_link.take();
    }
}

impl<R> Call<R> {
    /// Frees the cell of a call that is dropped before its reply was taken.
    #[cold]
    pub(super) fn give_up(&mut self, sent: Sent) {
        let Some(runtime) = self.runtime.clone() else { return };
        let (decode, is_spawn) =
            (self.decode, matches!(self.raw.target.operation, Operation::Spawn(_)));
        if self.raw.privacy.is_local() {
            if let (Some(Ok(reply)), true) = (runtime.abandon_local_call(sent.ticket), is_spawn) {
                // Making the owning handle and dropping it stops the actor, which nobody now wants.
                self.raw.bytes = reply;
                drop(self.with(|raw, thread| raw.decode_boxed(thread, decode)));
            }
            return;
        }
        if sent.has_waker {
            runtime.swap_waker(sent.ticket.cell(), None);
        }
        if runtime.shared().abandon(sent.ticket) {
            if let Operation::Call(mailbox, _) = self.raw.target.operation {
                // Its result may be waiting for room, and holding up the actor.
                runtime.shared().call_front(WaitList::results(mailbox));
            }
            return runtime.return_cell(sent.ticket.next());
        }
        let taken = self.with(|raw, thread| {
            // The reply has come, or is a few instructions away unless its writer has lost its CPU.
            if !thread.port.borrow_mut().spin_for_reply(sent.ticket, SpinLimit::Brief) {
                return Err(Error::TimedOut);
            }
            if raw.read_reply(thread, sent) == Ok(Ok(())) && is_spawn {
                drop(raw.decode_boxed(thread, decode));
            }
            Ok(())
        });
        if taken.is_err() {
            runtime.quarantine_cell(sent.ticket);
        }
    }
}
