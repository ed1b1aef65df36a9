//! A call under an executor: any on the host, and a side's own workers for handlers and tasks.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::{poll_fn, Future};
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use fastsgx_queue::{Listener, Ticket, Wait};

use super::{Call, RawCall, Route, Stage, MISUSED};
use crate::runtime::deadlock;
use crate::runtime::executor::timer::Timer;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::large::Size;
use crate::{heap, Error, Failure, Result};

/// What a call needs only once it has had to suspend with a timeout, or for room.
pub(super) struct CallTimers {
    runtime: Arc<SideRuntime>,
    deadline: Timer,
    /// The next try at a full mailbox.
    retry: Timer,
    retries: u32,
    /// Stands for the unsent call in the search for deadlocks, and is answered if it is in one.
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
    /// Waits for room, however `send` sends.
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
        let first = !sent.listening;
        // A quick reply from another side is worth a moment's spin: suspending costs far more.
        let answered = match first && self.side != thread.runtime.id() {
            true => thread.port.borrow_mut().spin_for_reply(sent.ticket, true),
            false => thread.runtime.shared().is_answered(sent.ticket),
        };
        if answered {
            let sent = *sent;
            return self.take(thread, sent).map(|()| true);
        }
        sent.listening = true;
        thread.runtime.swap_waker(sent.ticket.cell(), Some(waker.clone()));
        if let (true, Some(handler), Route::Mailbox(mailbox, _)) =
            (first && sent.position.is_some(), &*thread.handler.borrow(), self.route)
        {
            deadlock::note_wait(thread, handler, mailbox, sent.position, sent.ticket);
        }
        self.look(thread, Listener::Task)
    }

    /// Tries to send. If the mailbox is full, arranges another try a little later, and returns false.
    #[inline(always)]
    fn poll_send(
        &mut self,
        thread: &ThreadContext,
        waker: &Waker,
        send: impl Fn(&mut Self, &ThreadContext) -> Result<()>,
    ) -> Result<bool> {
        // Read before the try, so that room which has come since the verdict still counts.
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
        let (route, timers) = (self.route, self.timers(thread)?);
        let pause = Duration::from_micros(50 << timers.retries.min(8));
        while timers.retry.poll(&thread.runtime, pause, waker)? {
            timers.retries = timers.retries.saturating_add(1);
        }
        if let (Some(handler), Route::Mailbox(mailbox, _)) = (&*thread.handler.borrow(), route) {
            timers.proxy = timers.proxy.or_else(|| thread.reserve_cell().ok());
            if let Some(proxy) = timers.proxy {
                deadlock::note_wait(thread, handler, mailbox, None, proxy);
            }
        }
        Ok(())
    }
}
