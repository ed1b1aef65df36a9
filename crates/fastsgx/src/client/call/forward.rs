//! Passing a handler's caller on.

use alloc::boxed::Box;
use core::any::TypeId;
use core::mem::{replace, take};

use fastsgx_queue::{Deadline, Ticket, Wait};

use super::send::Manner;
use super::{Call, Exchange, Route, Stage, MISUSED};
use crate::backend::extension;
use crate::runtime::actor::Visitor;
use crate::runtime::executor::runner::{with_frame, Frame};
use crate::runtime::thread::Thread;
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
        let own = with_frame(|frame| frame.method).expect("`forward` is for handlers only");
        let direct = matches!(self.exchange.route, Route::Mailbox(_, next) if (next.codec)() == (own.codec)());
        let attested = with_frame(|frame| frame.asker.is_attested().then_some(())).is_some();
        if own.nests() {
            self.exchange.secret |= attested;
            return match self.await {
                Ok(result) => result,
                Err(error) => extension::abandon(error).await,
            };
        }
        let sent = if (own.returns)() != TypeId::of::<R>() {
            self.with(|_, _| Err(MISUSED))
        } else if direct && self.exchange.link.is_none() {
            self.send_async(if attested { Exchange::refer } else { Exchange::forward }).await
        } else {
            self.exchange.secret |= attested;
            match (&mut self).await {
                Ok(result) => return result,
                Err(error) => Err(error),
            }
        };
        let asker = with_frame(|frame| {
            frame.forwarded = true;
            Some(take(&mut frame.asker))
        });
        if let (Err(error), Some(asker), Ok(thread)) = (sent, asker, Thread::current()) {
            asker.answer(&thread, Err(error));
        }
        core::future::pending().await
    }
}

impl Exchange {
    fn forward(&mut self, thread: &Thread) -> Result<()> {
        // This handler will not await the call, so it is not on its path.
        let own = thread.frame.borrow().as_ref().map(|frame| (frame.asker.ticket, frame.path));
        let (ticket, mut path) = own.ok_or(MISUSED)?;
        // The debt goes first: once the call is sent, its next handler may pass it on in turn.
        ticket
            .into_iter()
            .for_each(|ticket| thread.node.shared().set_replying_side(ticket, self.side.get()));
        let (path, timer) = (Some(&mut path), &mut Deadline::new(Wait::Never));
        let sent = self.send(thread, Manner { ticket, path, timer, may_visit: false });
        if let (Err(_), Some(ticket)) = (sent, ticket) {
            take_debt_back(thread, ticket);
        }
        sent.map(drop)
    }

    /// Passes an attested caller on, without the region.
    fn refer(&mut self, thread: &Thread) -> Result<()> {
        let (Route::Mailbox(mailbox, method), Stage::Unsent) = (self.route, &self.stage) else {
            return Err(MISUSED);
        };
        if self.side != thread.node.id() {
            return Err(Error::failed(Failure::NotAttested));
        }
        let actor = thread.node.actor(mailbox).ok_or(Error::failed(Failure::Stopped))?;
        let awaiting = with_frame(|frame| frame.path.find(mailbox));
        let mut visitor = || {
            let mut frame = thread.frame.borrow_mut();
            let Frame { caller, asker, path, .. } = &mut **frame.get_or_insert_with(Box::default);
            let (caller, asker) = (caller.unwrap_or(self.side), take(asker));
            let arguments = replace(&mut self.bytes, Encoded::empty());
            Visitor { caller, asker, method: method.id, path: *path, arguments }
        };
        match awaiting {
            None => actor.refer(thread, visitor)?,
            Some(step) if step.exclusive || method.exclusive => {
                return Err(Error::failed(Failure::Deadlock))
            }
            Some(_) => {
                let reenter = || {
                    let visitor = visitor();
                    async move {
                        let Ok(thread) = Thread::current() else { return };
                        actor.reenter(&thread, visitor);
                        actor.leave(&thread);
                    }
                };
                thread.node.start_task(reenter, |_| {})?;
            }
        }
        self.stage = Stage::Spent;
        Ok(())
    }
}

/// Makes this side owe a reply again, after it could not pass the caller on.
fn take_debt_back(thread: &Thread, ticket: Ticket) {
    let (shared, side) = (thread.node.shared(), thread.node.id());
    shared.set_replying_side(ticket, side.get());
    // If it ended meanwhile, the host's sweep has missed this call.
    if let (true, Some(cause)) = (thread.node.has_ended(), thread.node.cause(side)) {
        thread.refuse(Some(ticket), Error::Disconnected { from: side.into(), cause });
    }
}
