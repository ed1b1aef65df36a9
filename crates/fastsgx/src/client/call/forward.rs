//! Passing a handler's caller on.

use alloc::boxed::Box;
use core::any::TypeId;
use core::mem::{replace, take};

use fastsgx_queue::{ChannelId, Deadline, Ticket, Wait};

use super::send::SendOptions;
use super::{Call, Operation, RawCall, Stage, Target};
use crate::error::MISUSED;
use crate::protocol::chain::CallChain;
use crate::runtime::actor::local_call::LocalCall;
use crate::runtime::deadlock;
use crate::runtime::executor::handler::with_handler;
use crate::runtime::request::IncomingRequest;
use crate::runtime::thread::send::Fallback;
use crate::runtime::thread::{stack_limit, ThreadContext};
use crate::wire::Encoded;
use crate::{Error, Failure, Result};

impl<R: 'static> Call<R> {
    /// In a handler, passes its caller on: the actor that this calls answers that caller directly.
    ///
    /// The handler ends here, as if it had returned, so use this as its last expression:
    /// `other.get(key).forward().await`. The two result types must be the same. If the call cannot
    /// be sent, the caller gets the error.
    ///
    /// An attested caller is passed on only within its enclave, where nothing of the call reaches the
    /// host. To another enclave the handle must be attested too. Through any attested handle, the
    /// handler makes the call as itself, awaits it, and returns the result. So it does too if only
    /// one of the two methods hides the bytes of its result behind an alias, in an execution graph, and
    /// when the host calls a memoized method. The actor stays borrowed meanwhile.
    ///
    /// # Panics
    ///
    /// Outside a handler, where there is no caller to give an error to.
    pub async fn forward(mut self) -> R {
        let own = with_handler(|handler| {
            let method = handler.method?;
            Some((method, handler.responder.is_attested()))
        });
        let (own, is_attested) = own.expect("`forward` is for handlers only");
        with_handler(|handler| {
            self.raw.privacy.inherit(&handler.responder.privacy);
            Some(())
        });
        #[cfg(feature = "bundle")]
        if own.nests() {
            return match self.await {
                Ok(result) => result,
                Err(error) => crate::runtime::actor::nested::abandon(error).await,
            };
        }
        // The next actor's reply can go straight to the caller only if it is encoded as the caller expects.
        let has_same_codec = matches!(self.raw.target.operation, Operation::Call(_, next) if (next.codec)() == (own.codec)());
        let sent = if (own.returns)() != TypeId::of::<R>() {
            self.with(|_, _| Err(MISUSED))
        } else if has_same_codec && self.raw.privacy.link().is_none() {
            self.send_async(if is_attested { RawCall::forward_locally } else { RawCall::forward })
                .await
        } else {
            match (&mut self).await {
                Ok(result) => return result,
                Err(error) => Err(error),
            }
        };
        let responder = with_handler(|handler| {
            handler.has_forwarded = true;
            Some(take(&mut handler.responder))
        });
        if let (Err(error), Some(responder), Ok(thread)) =
            (sent, responder, ThreadContext::current())
        {
            responder.answer(&thread, Err(error));
        }
        // The runner sees `has_forwarded`, and drops the handler.
        core::future::pending().await
    }
}

impl RawCall {
    /// Sends the call with the ticket of the running handler's caller.
    fn forward(&mut self, thread: &ThreadContext) -> Result<()> {
        // This handler will not await the call, so it does not add itself to the chain.
        let own = thread
            .handler
            .borrow()
            .as_ref()
            .map(|handler| (handler.responder.reply_to, handler.chain));
        let (reply_to, chain) = own.ok_or(MISUSED)?;
        let ticket = reply_to.ticket();
        // Record which side must reply before sending. The target may forward again at once, and a later
        // write here would overwrite its record.
        if let Some(ticket) = ticket {
            thread.runtime.shared().set_replying_side(ticket, self.target.side.get());
        }
        self.note_forwarded(thread, ticket, &chain);
        let deadline = &mut Deadline::new(Wait::Never);
        let sent = self.send(
            thread,
            SendOptions { reply_to, chain: Some(&chain), deadline, fallback: Fallback::Never },
        );
        if let (Err(_), Some(ticket)) = (sent, ticket) {
            undo_replying_side(thread, ticket);
        }
        sent.map(drop)
    }

    /// Tells the search for deadlocks where the caller's call is about to go. If it will have to wait there,
    /// that may complete a cycle.
    fn note_forwarded(&self, thread: &ThreadContext, ticket: Option<Ticket>, chain: &CallChain) {
        let (Some(ticket), Operation::Call(mailbox, _)) = (ticket, self.target.operation) else {
            return;
        };
        let (shared, side) = (thread.runtime.shared(), self.target.side);
        let channel = chain.find(mailbox).map_or(mailbox, |_| ChannelId::run_queue(side.get()));
        shared.set_forwarded_to(ticket, side.get(), channel);
        deadlock::note_change(thread);
        if side != thread.runtime.id() && shared.has_remote_waits(side.get()) {
            deadlock::note_change_on(thread, side);
        }
    }

    /// Passes an attested caller on to an actor of this enclave. Nothing of the call goes through the region.
    fn forward_locally(&mut self, thread: &ThreadContext) -> Result<()> {
        let Target { side, operation, .. } = self.target;
        let (Operation::Call(mailbox, method), Stage::Unsent) = (operation, &self.stage) else {
            return Err(MISUSED);
        };
        if side != thread.runtime.id() {
            return Err(Error::failed(Failure::NotAttested));
        }
        let actor = thread.runtime.actor(mailbox).ok_or(Error::failed(Failure::Stopped))?;
        let id = method.learn_id(stack_limit)?;
        let (ticket, chain) =
            with_handler(|it| Some((it.responder.ticket(), it.chain))).ok_or(MISUSED)?;
        let waiting_handler = chain.find(mailbox);
        self.note_forwarded(thread, ticket, &chain);
        let mut make_call = || {
            let mut handler = thread.handler.borrow_mut();
            let handler = handler.get_or_insert_with(Box::default);
            let request = IncomingRequest {
                caller: handler.caller.unwrap_or(side),
                responder: take(&mut handler.responder),
                chain: handler.chain,
                arguments: replace(&mut self.bytes, Encoded::empty()),
            };
            LocalCall { method: id, request }
        };
        match waiting_handler {
            None => actor.forward_locally(thread, make_call)?,
            Some(entry) if entry.conflicts_with(method.access()) => {
                return Err(Error::failed(Failure::Deadlock))
            }
            // A reentrant call starts from a task, since this thread is in the middle of a handler.
            Some(_) => {
                let reenter = || {
                    let call = make_call();
                    async move {
                        let Ok(thread) = ThreadContext::current() else { return };
                        actor.reenter(&thread, call);
                        actor.leave(&thread);
                    }
                };
                thread.runtime.start_task(reenter, |_| {})?;
            }
        }
        self.stage = Stage::Spent;
        Ok(())
    }
}

/// Records that this side must reply after all, since it could not pass the caller on.
fn undo_replying_side(thread: &ThreadContext, ticket: Ticket) {
    let side = thread.runtime.id();
    thread.runtime.shared().set_replying_side(ticket, side.get());
    // If this side ended meanwhile, the host has already failed its calls, and has missed this one.
    if let (true, Some(cause)) = (thread.runtime.has_ended(), thread.runtime.cause(side)) {
        thread.refuse(Some(ticket).into(), Error::Disconnected { from: side.into(), cause });
    }
}
