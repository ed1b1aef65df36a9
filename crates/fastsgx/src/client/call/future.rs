//! A call under an executor: any on the host, and a side's own workers for handlers and tasks.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::{poll_fn, Future};
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use fastsgx_queue::{Listener, Ticket, Wait};

use super::{Call, Exchange, Route, Stage, MISUSED};
use crate::runtime::deadlock;
use crate::runtime::executor::timer::Alarm;
use crate::runtime::side::Node;
use crate::runtime::thread::Thread;
use crate::wire::large::Size;
use crate::{heap, Error, Failure, Result};

/// What a call needs only once it has had to suspend with a timeout, or for room.
pub(super) struct Vigil {
    node: Arc<Node>,
    deadline: Alarm,
    /// The next try at a full mailbox.
    retry: Alarm,
    retries: u32,
    /// Stands for the unsent call in the search for deadlocks, and is answered if it is in one.
    proxy: Option<Ticket>,
}

impl Vigil {
    fn stop_retrying(&mut self) {
        self.retry.cancel(&self.node);
        match self.proxy.take() {
            Some(proxy) if self.node.shared().abandon(proxy) => self.node.return_cell(proxy.next()),
            Some(proxy) => self.node.quarantine_cell(proxy),
            None => {}
        }
    }
}

impl Drop for Vigil {
    fn drop(&mut self) {
        self.deadline.cancel(&self.node);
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
        let reply = self.with(|exchange, thread| {
            exchange.poll(thread, context.waker())?.then(|| exchange.decode(decode)).transpose()
        });
        reply.transpose().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<R> Call<R> {
    /// Waits for room, however `send` sends.
    pub(super) async fn send_async(
        &mut self,
        send: impl Fn(&mut Exchange, &Thread) -> Result<()>,
    ) -> Result<()> {
        poll_fn(|context| {
            let sent =
                self.with(|exchange, thread| exchange.poll_send(thread, context.waker(), &send));
            sent.map(|sent| sent.then_some(())).transpose().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Sends the call, waiting while the mailbox is full, and returns it to be awaited later.
    pub async fn start_async(mut self) -> Result<Self> {
        self.send_async(|exchange, thread| exchange.start(thread, Wait::Never)).await?;
        self.exchange.vigil = None;
        Ok(self)
    }
}

impl Call<()> {
    /// As [`tell`](Self::tell), waiting while the mailbox is full.
    pub async fn tell_async(mut self) -> Result<()> {
        self.send_async(|exchange, thread| exchange.tell(thread, Wait::Never)).await
    }
}

impl Exchange {
    /// Returns whether the reply is in `bytes`.
    #[inline(never)]
    pub(super) fn poll(&mut self, thread: &Thread, waker: &Waker) -> Result<bool> {
        if !self.poll_send(thread, waker, |this, thread| this.start(thread, Wait::Never))? {
            return Ok(false);
        }
        match self.poll_reply(thread, waker)? {
            false if self.is_overdue(thread, waker)? => Err(Error::TimedOut),
            answered => Ok(answered),
        }
    }

    fn vigil(&mut self, thread: &Thread) -> Result<&mut Vigil> {
        if self.vigil.is_none() {
            heap::check_room(0)?;
        }
        Ok(self.vigil.get_or_insert_with(|| {
            let (deadline, retry, retries, proxy) = Default::default();
            Box::new(Vigil { node: Arc::clone(&thread.node), deadline, retry, retries, proxy })
        }))
    }

    fn is_overdue(&mut self, thread: &Thread, waker: &Waker) -> Result<bool> {
        let Wait::For(limit) = self.wait else { return Ok(false) };
        self.vigil(thread)?.deadline.poll(&thread.node, limit, waker)
    }

    #[inline(always)]
    fn poll_reply(&mut self, thread: &Thread, waker: &Waker) -> Result<bool> {
        let Stage::Sent(sent) = &mut self.stage else { return Err(MISUSED) };
        let first = !sent.listening;
        // A quick reply from another side is worth a moment's spin: suspending costs far more.
        let answered = match first && self.side != thread.node.id() {
            true => thread.port.borrow_mut().spin_for_reply(sent.ticket, true),
            false => thread.node.shared().is_answered(sent.ticket),
        };
        if answered {
            let sent = *sent;
            return self.take(thread, sent).map(|()| true);
        }
        sent.listening = true;
        thread.node.swap_waker(sent.ticket.cell(), Some(waker.clone()));
        if let (true, Some(frame), Route::Mailbox(mailbox, _)) =
            (first && sent.position.is_some(), &*thread.frame.borrow(), self.route)
        {
            deadlock::note_wait(thread, frame, mailbox, sent.position, sent.ticket);
        }
        self.look(thread, Listener::Task)
    }

    /// Tries to send. If the mailbox is full, arranges another try a little later, and returns false.
    #[inline(always)]
    fn poll_send(
        &mut self,
        thread: &Thread,
        waker: &Waker,
        send: impl Fn(&mut Self, &Thread) -> Result<()>,
    ) -> Result<bool> {
        // Read before the try, so that room which has come since the verdict still counts.
        let proxy = self.vigil.as_ref().and_then(|vigil| vigil.proxy);
        let condemned = proxy.is_some_and(|proxy| thread.node.shared().is_answered(proxy));
        let sent = match send(self, thread) {
            Err(Error::Full(_)) if thread.node.has_ended() => Err(Error::Stopped),
            Err(Error::Full(_)) if condemned => Err(Error::failed(Failure::Deadlock)),
            Err(Error::Full(_)) if !self.is_overdue(thread, waker)? => {
                self.await_room(thread, waker)?;
                return Ok(false);
            }
            sent => sent,
        };
        self.vigil.iter_mut().for_each(|vigil| vigil.stop_retrying());
        sent.map(|()| true)
    }

    #[cold]
    fn await_room(&mut self, thread: &Thread, waker: &Waker) -> Result<()> {
        let (route, vigil) = (self.route, self.vigil(thread)?);
        let pause = Duration::from_micros(50 << vigil.retries.min(8));
        while vigil.retry.poll(&thread.node, pause, waker)? {
            vigil.retries = vigil.retries.saturating_add(1);
        }
        if let (Some(frame), Route::Mailbox(mailbox, _)) = (&*thread.frame.borrow(), route) {
            vigil.proxy = vigil.proxy.or_else(|| thread.reserve_cell().ok());
            if let Some(proxy) = vigil.proxy {
                deadlock::note_wait(thread, frame, mailbox, None, proxy);
            }
        }
        Ok(())
    }
}
