//! A call under an executor: any on the host, and a side's own workers for handlers and tasks.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::any::TypeId;
use core::future::{poll_fn, ready, Future};
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use fastsgx_queue::{Listener, Seat, Ticket, Timer, Wait};

use super::send::Manner;
use super::{Call, Exchange, Stage, MISUSED};
use crate::actor::{deadlock, Node, Thread};
use crate::wire::Encoded;
use crate::{Error, Result};

impl<R> Unpin for Call<R> {}

impl<R> Future for Call<R> {
    type Output = Result<R>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<R>> {
        let decode = self.decode;
        let reply = self.with(|exchange, thread| {
            exchange.poll(thread, context)?.map(|reply| reply.decode(decode)).transpose()
        });
        reply.transpose().map_or(Poll::Pending, Poll::Ready)
    }
}

impl<R> Call<R> {
    /// Waits for room, however `send` sends.
    async fn send_async(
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
        self.node.iter().for_each(|node| self.exchange.deadline.cancel(node));
        Ok(self)
    }
}

impl<R: 'static> Call<R> {
    /// In a handler, passes its caller on: the actor that this calls answers that caller directly.
    ///
    /// The handler ends here, as if it had returned, so use this as its last expression:
    /// `other.get(key).forward().await`. The two result types must be the same. If the call cannot
    /// be sent, the caller gets the error.
    ///
    /// # Panics
    ///
    /// Outside a handler, where there is no caller to give an error to.
    pub async fn forward(mut self) -> R {
        let sent =
            self.send_async(|exchange, thread| exchange.forward(thread, TypeId::of::<R>())).await;
        {
            let thread = Thread::current().ok();
            let ticket = thread.as_ref().and_then(|thread| {
                let mut frame = thread.frame.borrow_mut();
                let frame = frame.as_mut().filter(|frame| frame.returns.is_some())?;
                frame.forwarded = true;
                Some(frame.ticket.take())
            });
            let (thread, ticket) = thread.zip(ticket).expect("`forward` is for handlers only");
            if let Err(error) = sent {
                thread.reply(ticket, Err(error));
            }
        }
        core::future::pending().await
    }
}

impl Call<()> {
    /// As [`tell`](Self::tell), waiting while the mailbox is full.
    pub async fn tell_async(mut self) -> Result<()> {
        self.send_async(|exchange, thread| exchange.tell(thread, Wait::Never)).await
    }
}

impl Exchange {
    fn poll(&mut self, thread: &Thread, context: &mut Context<'_>) -> Result<Option<Encoded>> {
        let node = &thread.node;
        let reply = match &mut self.stage {
            Stage::Carried(future) => match future.as_mut().poll(context) {
                Poll::Ready(reply) => {
                    self.stage = Stage::Spent;
                    Some(reply?)
                }
                Poll::Pending => None,
            },
            _ => {
                let start = |this: &mut Self, thread: &Thread| this.start(thread, Wait::Never);
                if !self.poll_send(thread, context.waker(), start)? {
                    return Ok(None);
                }
                self.poll_reply(thread, context.waker())?
            }
        };
        match reply {
            None if self.is_overdue(node, context.waker()) => Err(Error::TimedOut),
            reply => Ok(reply),
        }
    }

    fn is_overdue(&mut self, node: &Node, waker: &Waker) -> bool {
        matches!(self.wait, Wait::For(limit) if self.deadline.poll(node, limit, waker))
    }

    fn poll_reply(&mut self, thread: &Thread, waker: &Waker) -> Result<Option<Encoded>> {
        let Stage::Sent(sent) = &mut self.stage else { return Err(MISUSED) };
        let first = !sent.listening;
        // A quick reply from another side is worth a moment's spin: suspending costs far more.
        let spin = first && self.side != thread.node.id();
        if thread.node.shared().is_answered(sent.ticket)
            || (spin && thread.port.borrow_mut().spin_for_reply(sent.ticket, true))
        {
            let sent = *sent;
            return self.take(thread, sent).map(Some);
        }
        sent.listening = true;
        thread.node.swap_waker(sent.ticket.cell(), Some(waker.clone()));
        if let (true, Some(frame), Some((mailbox, position))) =
            (first, &*thread.frame.borrow(), sent.queued)
        {
            deadlock::note_wait(thread, frame, mailbox, position, sent.ticket);
        }
        self.look(thread, Listener::Task)
    }

    /// Tries to send. If the mailbox is full, arranges another try a little later, and returns false.
    fn poll_send(
        &mut self,
        thread: &Thread,
        waker: &Waker,
        send: impl Fn(&mut Self, &Thread) -> Result<()>,
    ) -> Result<bool> {
        let node = &thread.node;
        match send(self, thread) {
            Err(Error::Full(_)) if node.has_ended() => Err(Error::Stopped),
            Err(Error::Full(_)) if !self.is_overdue(node, waker) => {
                let pause = Duration::from_micros(50 << self.retries.min(8));
                while self.retry.poll(node, pause, waker) {
                    self.retries = self.retries.saturating_add(1);
                }
                Ok(false)
            }
            sent => {
                self.retry.cancel(node);
                sent.map(|()| true)
            }
        }
    }

    fn forward(&mut self, thread: &Thread, result: TypeId) -> Result<()> {
        let frame = thread.frame.borrow();
        let frame =
            frame.as_ref().filter(|frame| frame.returns.is_some_and(|returns| returns() == result));
        // This handler will not await the call, so it is not on its path.
        let (ticket, path) = frame.map(|frame| (frame.ticket, frame.path)).ok_or(MISUSED)?;
        // The debt goes first: once the call is sent, its next handler may pass it on in turn.
        ticket
            .into_iter()
            .for_each(|ticket| thread.node.shared().pass_debt(ticket, self.side.get()));
        let timer = &mut Timer::new(Wait::Never);
        let sent = self.send(thread, Manner { ticket, path: Some(&path), timer, may_visit: false });
        if let (Err(_), Some(ticket)) = (sent, ticket) {
            take_debt_back(thread, ticket);
        }
        sent.map(drop)
    }

    /// Polls a transport's future on this thread, sleeping between polls for as long as `wait`.
    pub(super) fn drive(&mut self, thread: &Thread, wait: Wait) -> Result<Option<Encoded>> {
        let Stage::Carried(future) = &mut self.stage else { return Err(MISUSED) };
        let (shared, seat) = (thread.node.shared(), thread.port.borrow().inbox().seat());
        let waker = Waker::from(Arc::new(Bell(Arc::clone(&thread.node), seat)));
        let mut timer = Timer::new(wait);
        loop {
            let bell = shared.read_bell(seat);
            if let Poll::Ready(reply) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                self.stage = Stage::Spent;
                return reply.map(Some);
            }
            if thread.port.borrow_mut().is_stopped() {
                return Err(Error::Stopped);
            }
            match timer.remaining(shared.os()) {
                Ok(timeout) if wait != Wait::Never => shared.sleep_on_bell(seat, bell, timeout),
                _ => return Ok(None),
            }
        }
    }

    /// Gives a transport's future its first poll, and keeps whatever comes of that.
    pub(super) fn launch(&mut self, thread: &Thread) -> Result<()> {
        if let Some(reply) = self.drive(thread, Wait::Never)? {
            self.stage = Stage::Carried(Box::pin(ready(Ok(reply))));
        }
        Ok(())
    }

    /// Leaves a transport's future to this side's workers, after its first poll.
    pub(super) fn hand_off(&mut self, thread: &Thread) -> Result<()> {
        self.drive(thread, Wait::Never)?;
        if let Stage::Carried(future) = core::mem::replace(&mut self.stage, Stage::Spent) {
            thread.node.start_task(Box::pin(async { drop(future.await) }), |_| {});
        }
        Ok(())
    }
}

/// Makes this side owe a reply again, after it could not pass the caller on.
fn take_debt_back(thread: &Thread, ticket: Ticket) {
    let (shared, side) = (thread.node.shared(), thread.node.id());
    shared.pass_debt(ticket, side.get());
    // If it ended meanwhile, the host's sweep has missed this call.
    if let (true, Some(cause)) = (thread.node.has_ended(), thread.node.cause(side)) {
        thread.reply(Some(ticket), Err(Error::Disconnected { from: side.into(), cause }));
    }
}

/// Wakes a thread that is blocked on a future.
struct Bell(Arc<Node>, Seat);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.shared().ring(self.1);
    }
}
