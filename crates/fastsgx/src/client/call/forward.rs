//! Passing a handler's caller on.

use alloc::boxed::Box;
use core::any::TypeId;
use core::mem::{replace, take};

use fastsgx_queue::{Deadline, Ticket, Wait};

use super::send::SendOptions;
use super::{Call, RawCall, Route, Stage, MISUSED};
use crate::runtime::actor::nested::abandon;
use crate::runtime::actor::LocalCall;
use crate::runtime::executor::runner::{with_handler, HandlerContext};
use crate::runtime::thread::ThreadContext;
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
        let own = with_handler(|handler| handler.method).expect("`forward` is for handlers only");
        let direct =
            matches!(self.raw.route, Route::Mailbox(_, next) if (next.codec)() == (own.codec)());
        let attested =
            with_handler(|handler| handler.responder.is_attested().then_some(())).is_some();
        if own.nests() {
            self.raw.secret |= attested;
            return match self.await {
                Ok(result) => result,
                Err(error) => abandon(error).await,
            };
        }
        let sent = if (own.returns)() != TypeId::of::<R>() {
            self.with(|_, _| Err(MISUSED))
        } else if direct && self.raw.link.is_none() {
            self.send_async(if attested { RawCall::forward_locally } else { RawCall::forward })
                .await
        } else {
            self.raw.secret |= attested;
            match (&mut self).await {
                Ok(result) => return result,
                Err(error) => Err(error),
            }
        };
        let responder = with_handler(|handler| {
            handler.forwarded = true;
            Some(take(&mut handler.responder))
        });
        if let (Err(error), Some(responder), Ok(thread)) =
            (sent, responder, ThreadContext::current())
        {
            responder.answer(&thread, Err(error));
        }
        core::future::pending().await
    }
}

impl RawCall {
    fn forward(&mut self, thread: &ThreadContext) -> Result<()> {
        // This handler will not await the call, so it is not on its path.
        let own = thread
            .handler
            .borrow()
            .as_ref()
            .map(|handler| (handler.responder.ticket, handler.chain));
        let (ticket, mut chain) = own.ok_or(MISUSED)?;
        // The debt goes first: once the call is sent, its next handler may pass it on in turn.
        ticket
            .into_iter()
            .for_each(|ticket| thread.runtime.shared().set_replying_side(ticket, self.side.get()));
        let (chain, timer) = (Some(&mut chain), &mut Deadline::new(Wait::Never));
        let sent = self.send(thread, SendOptions { ticket, chain, timer, may_fall_back: false });
        if let (Err(_), Some(ticket)) = (sent, ticket) {
            reclaim_reply_duty(thread, ticket);
        }
        sent.map(drop)
    }

    /// Passes an attested caller on, without the region.
    fn forward_locally(&mut self, thread: &ThreadContext) -> Result<()> {
        let (Route::Mailbox(mailbox, method), Stage::Unsent) = (self.route, &self.stage) else {
            return Err(MISUSED);
        };
        if self.side != thread.runtime.id() {
            return Err(Error::failed(Failure::NotAttested));
        }
        let actor = thread.runtime.actor(mailbox).ok_or(Error::failed(Failure::Stopped))?;
        let awaiting = with_handler(|handler| handler.chain.find(mailbox));
        let mut call = || {
            let mut handler = thread.handler.borrow_mut();
            let HandlerContext { caller, responder, chain, .. } =
                &mut **handler.get_or_insert_with(Box::default);
            let (caller, responder) = (caller.unwrap_or(self.side), take(responder));
            let arguments = replace(&mut self.bytes, Encoded::empty());
            LocalCall { caller, responder, method: method.id, chain: *chain, arguments }
        };
        match awaiting {
            None => actor.forward_locally(thread, call)?,
            Some(entry) if entry.exclusive || method.exclusive => {
                return Err(Error::failed(Failure::Deadlock))
            }
            Some(_) => {
                let reenter = || {
                    let call = call();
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

/// Makes this side owe a reply again, after it could not pass the caller on.
fn reclaim_reply_duty(thread: &ThreadContext, ticket: Ticket) {
    let (shared, side) = (thread.runtime.shared(), thread.runtime.id());
    shared.set_replying_side(ticket, side.get());
    // If it ended meanwhile, the host's sweep has missed this call.
    if let (true, Some(cause)) = (thread.runtime.has_ended(), thread.runtime.cause(side)) {
        thread.refuse(Some(ticket), Error::Disconnected { from: side.into(), cause });
    }
}
