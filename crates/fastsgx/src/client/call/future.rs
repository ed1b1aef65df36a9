//! A call under an executor: any on the host, and a side's own workers for handlers and tasks.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::{poll_fn, Future};
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use fastsgx_queue::{Listener, SpinLimit, Ticket, Wait};

use super::{Call, Operation, RawCall, Stage};
use crate::error::MISUSED;
use crate::runtime::deadlock;
use crate::runtime::executor::timer::Timer;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::large::Size;
use crate::{heap, Error, Failure, Result};

/// The timers of a call that has suspended, if it has a timeout or is waiting for room.
pub(super) struct CallTimers {
    runtime: Arc<SideRuntime>,
    deadline: Timer,
    /// The next try at a full mailbox.
    retry: Timer,
    retries: u32,
    /// A ticket that stands for the unsent call in the search for deadlocks. The search answers it if the
    /// call is part of one.
    proxy: Option<Ticket>,
}

impl CallTimers {
    fn stop_retrying(&mut self) {
        self.retry.cancel(&self.runtime);
        match self.proxy.take() {
            Some(proxy) if self.runtime.shared().abandon(proxy) => {
                self.runtime.return_cell(proxy.next())
            }
            Some(proxy) => self.runtime.quarantine_cell(proxy),
            None => {}
        }
    }
}

impl Drop for CallTimers {
    fn drop(&mut self) {
        self.deadline.cancel(&self.runtime);
        self.stop_retrying();
    }
}

impl<R> Unpin for Call<R> {}

impl<R> Future for Call<R> {
    type Output = Result<R>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        if Size::<R>::IS_LARGE {
            return self.poll_large(context.waker());
        }
        let decode = self.decode;
        let reply = self.with(|raw, thread| {
            raw.poll(thread, context.waker())?.then(|| raw.decode(thread, decode)).transpose()
        });
        reply.transpose().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<R> Call<R> {
    /// Runs `send` until it no longer finds the mailbox full.
    pub(super) async fn send_async(
        &mut self,
        send: impl Fn(&mut RawCall, &ThreadContext) -> Result<()>,
    ) -> Result<()> {
        poll_fn(|context| {
            let sent = self.with(|raw, thread| raw.poll_send(thread, context.waker(), &send));
            sent.map(|sent| sent.then_some(())).transpose().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Sends the call, waiting while the mailbox is full, and returns it to be awaited later.
    pub async fn start_async(mut self) -> Result<Self> {
        self.send_async(|raw, thread| raw.start(thread, Wait::Never)).await?;
        self.raw.timers = None;
        Ok(self)
    }
}

impl Call<()> {
    /// As [`tell`](Self::tell), waiting while the mailbox is full.
    pub async fn tell_async(mut self) -> Result<()> {
        self.send_async(|raw, thread| raw.tell(thread, Wait::Never)).await
    }
}

impl RawCall {
    /// Returns whether the reply is in `bytes`.
    #[inline(never)]
    pub(super) fn poll(&mut self, thread: &ThreadContext, waker: &Waker) -> Result<bool> {
        if !self.poll_send(thread, waker, |this, thread| this.start(thread, Wait::Never))? {
            return Ok(false);
        }
        match self.poll_reply(thread, waker)? {
            false if self.is_overdue(thread, waker)? => Err(Error::TimedOut),
            answered => Ok(answered),
        }
    }

    fn timers(&mut self, thread: &ThreadContext) -> Result<&mut CallTimers> {
        if self.timers.is_none() {
            heap::check_room(0)?;
        }
        Ok(self.timers.get_or_insert_with(|| {
            let (deadline, retry, retries, proxy) = Default::default();
            Box::new(CallTimers {
                runtime: Arc::clone(&thread.runtime),
                deadline,
                retry,
                retries,
                proxy,
            })
        }))
    }

    fn is_overdue(&mut self, thread: &ThreadContext, waker: &Waker) -> Result<bool> {
        let Wait::For(limit) = self.wait else { return Ok(false) };
        self.timers(thread)?.deadline.poll(&thread.runtime, limit, waker)
    }

    #[inline(always)]
    fn poll_reply(&mut self, thread: &ThreadContext, waker: &Waker) -> Result<bool> {
        let Stage::Sent(sent) = &mut self.stage else { return Err(MISUSED) };
        let is_first_poll = !sent.has_waker;
        // A quick reply from another side is worth a moment's spin: suspending costs far more.
        let answered = match is_first_poll && self.target.side != thread.runtime.id() {
            true => thread.port.borrow_mut().spin_for_reply(sent.ticket, SpinLimit::Brief),
            false => thread.runtime.shared().is_answered(sent.ticket),
        };
        if answered {
            let sent = *sent;
            return self.take_reply(thread, sent).map(|()| true);
        }
        sent.has_waker = true;
        thread.runtime.swap_waker(sent.ticket.cell(), Some(waker.clone()));
        if let (true, Some(handler), Operation::Call(mailbox, _)) = (
            is_first_poll && sent.posted.position.is_some(),
            &*thread.handler.borrow(),
            self.target.operation,
        ) {
            deadlock::note_wait(thread, handler, mailbox, sent.posted.position, sent.ticket);
        }
        self.check_reply(thread, Listener::Task)
    }

    /// Tries to send. If the mailbox is full, arranges another try a little later, and returns false.
    #[inline(always)]
    fn poll_send(
        &mut self,
        thread: &ThreadContext,
        waker: &Waker,
        send: impl Fn(&mut Self, &ThreadContext) -> Result<()>,
    ) -> Result<bool> {
        // Read this before trying to send. If room has come since the deadlock was found, the call goes after all.
        let proxy = self.timers.as_ref().and_then(|timers| timers.proxy);
        let is_deadlocked = proxy.is_some_and(|proxy| thread.runtime.shared().is_answered(proxy));
        let sent = match send(self, thread) {
            Err(Error::Full(_)) if thread.runtime.has_ended() => Err(Error::Stopped),
            Err(Error::Full(_)) if is_deadlocked => Err(Error::failed(Failure::Deadlock)),
            Err(Error::Full(_)) if !self.is_overdue(thread, waker)? => {
                self.await_room(thread, waker)?;
                return Ok(false);
            }
            sent => sent,
        };
        self.timers.iter_mut().for_each(|timers| timers.stop_retrying());
        sent.map(|()| true)
    }

    #[cold]
    fn await_room(&mut self, thread: &ThreadContext, waker: &Waker) -> Result<()> {
        let (operation, timers) = (self.target.operation, self.timers(thread)?);
        let pause = Duration::from_micros(50 << timers.retries.min(8));
        while timers.retry.poll(&thread.runtime, pause, waker)? {
            timers.retries = timers.retries.saturating_add(1);
        }
        if let (Some(handler), Operation::Call(mailbox, _)) = (&*thread.handler.borrow(), operation)
        {
            timers.proxy = timers.proxy.or_else(|| thread.reserve_cell().ok());
            if let Some(proxy) = timers.proxy {
                deadlock::note_wait(thread, handler, mailbox, None, proxy);
            }
        }
        Ok(())
    }
}
