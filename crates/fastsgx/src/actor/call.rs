//! A call, from its arguments to its result.

mod future;
mod send;

use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use fastsgx_queue::{ChannelId, Fault, Listener, Ticket, Timer, Wait};

use super::envelope::Errand;
use super::interface::BoxFuture;
use super::thread::Role;
use super::timer::Alarm;
use super::{Interface, Method, Node, Thread};
use crate::wire::{Encoded, Reader};
use crate::{Cause, EnclaveId, Error, Failure, Result};

/// A call to an actor. Nothing is sent until you say how:
///
/// | | Blocking | Never blocking | Async |
/// |---|---|---|---|
/// | Send, and get the result | [`wait`](Self::wait) | [`try_wait`](Self::try_wait) | `.await` |
/// | Send, and collect it later | [`start`](Self::start) | [`try_start`](Self::try_start) | [`start_async`](Self::start_async) |
/// | Send, and want no result | [`tell`](Self::tell) | [`try_tell`](Self::try_tell) | [`tell_async`](Self::tell_async) |
///
/// [`timeout`](Self::timeout) puts a limit on any of them. A handler must use the last two columns:
/// blocking there fails with [`Failure::WouldBlock`].
///
/// Dropping a call is safe at any point. If it was sent it may still run, and its reply is thrown
/// away. **The host can read and alter the arguments and the result.**
#[must_use = "a call does nothing until it is awaited, or given `.wait()`, `.tell()` or `.start()`"]
pub struct Call<R> {
    /// Absent only from a call that failed before it knew where it was.
    node: Option<Arc<Node>>,
    exchange: Exchange,
    decode: fn(&mut Reader<'_>) -> Result<R>,
}

/// The part of a call that does not depend on its result's type.
struct Exchange {
    side: EnclaveId,
    /// The interface and the method, for errors.
    names: (&'static str, &'static str),
    stage: Stage,
    wait: Wait,
    /// For the async forms: the timeout, and the next try at a full mailbox.
    deadline: Alarm,
    retry: Alarm,
    retries: u32,
}

enum Stage {
    Unsent(Route, Encoded),
    Sent(Sent),
    /// A transport has it.
    Carried(BoxFuture<Result<Encoded>>),
    Failed(Error),
    Spent,
}

#[derive(Clone, Copy)]
pub(crate) enum Route {
    Mailbox(ChannelId, &'static Method),
    /// Through the agenda, with a subject, and for a spawn or a lookup an interface.
    Errand(Errand, ChannelId, Option<&'static Interface>),
}

#[derive(Clone, Copy)]
struct Sent {
    ticket: Ticket,
    /// Where it waits, unless it went through the agenda.
    queued: Option<(ChannelId, u32)>,
    /// Whether the cell has a waker, and whether the reply may hold an owning handle.
    listening: bool,
    spawns: bool,
}

const MISUSED: Error = Error::failed(Failure::Misused);

impl<R> Call<R> {
    #[inline(always)]
    pub(crate) fn new(
        node: &Arc<Node>,
        side: EnclaveId,
        route: Route,
        names: (&'static str, &'static str),
        decode: fn(&mut Reader<'_>) -> Result<R>,
        arguments: Result<Encoded>,
    ) -> Self {
        let stage =
            arguments.map_or_else(Stage::Failed, |arguments| Stage::Unsent(route, arguments));
        Self { node: Some(Arc::clone(node)), exchange: Exchange::new(side, names, stage), decode }
    }

    pub(crate) fn carried(
        node: &Arc<Node>,
        side: EnclaveId,
        names: (&'static str, &'static str),
        decode: fn(&mut Reader<'_>) -> Result<R>,
        future: Result<BoxFuture<Result<Encoded>>>,
    ) -> Self {
        let stage = future.map_or_else(Stage::Failed, Stage::Carried);
        Self { node: Some(Arc::clone(node)), exchange: Exchange::new(side, names, stage), decode }
    }

    pub(crate) fn failed(error: Error) -> Self {
        let exchange = Exchange::new(EnclaveId::HOST, ("", ""), Stage::Failed(error));
        Self { node: None, exchange, decode: |_| Err(MISUSED) }
    }

    /// Limits how long the next step may wait. If the mailbox stays full that long, it fails with
    /// [`Error::Full`] and the call was not sent; otherwise with [`Error::TimedOut`], and it may run.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.node.iter().for_each(|node| self.exchange.deadline.cancel(node));
        self.exchange.wait = Wait::For(timeout);
        self
    }

    /// Runs `work` on this thread's state, and names the call in any error.
    #[inline(always)]
    fn with<T>(&mut self, work: impl FnOnce(&mut Exchange, &Thread) -> Result<T>) -> Result<T> {
        let result = match (&self.node, &self.exchange.stage) {
            (_, Stage::Failed(error)) => Err(*error),
            (Some(node), _) => Thread::with(node, |thread| work(&mut self.exchange, thread)),
            (None, _) => Err(MISUSED),
        };
        result.map_err(|error| error.naming(self.exchange.names))
    }

    /// Sends the call unless it has been sent, and blocks until its result is there.
    #[inline]
    pub fn wait(mut self) -> Result<R> {
        let decode = self.decode;
        self.with(|exchange, thread| exchange.wait(thread)?.decode(decode))
    }

    /// Sends the call unless it has been sent, and returns its result if that is there already.
    /// After `None`, or [`Error::Full`], it can be tried again.
    pub fn try_wait(&mut self) -> Result<Option<R>> {
        let decode = self.decode;
        self.with(|exchange, thread| {
            let reply = match exchange.stage {
                Stage::Carried(_) => exchange.drive(thread, Wait::Never)?,
                _ => exchange
                    .start(thread, Wait::Never)
                    .and_then(|()| exchange.look(thread, Listener::Polling))?,
            };
            reply.map(|reply| reply.decode(decode)).transpose()
        })
    }

    /// Sends the call, blocking while the mailbox is full, and returns it to be waited for later.
    #[inline]
    pub fn start(mut self) -> Result<Self> {
        self.with(|exchange, thread| exchange.start(thread, exchange.wait)).map(|()| self)
    }

    /// Sends the call, or fails with [`Error::Full`] and leaves it to be tried again.
    pub fn try_start(&mut self) -> Result<()> {
        self.with(|exchange, thread| exchange.start(thread, Wait::Never))
    }
}

impl Call<()> {
    /// Sends the call, blocking while the mailbox is full, and returns once it is queued. If it then
    /// fails, only the actor's [`stats`](crate::Handle::stats) show it.
    #[inline]
    pub fn tell(mut self) -> Result<()> {
        self.with(|exchange, thread| exchange.tell(thread, exchange.wait))
    }

    /// As [`tell`](Self::tell), or fails with [`Error::Full`] and leaves the call to be tried again.
    #[inline]
    pub fn try_tell(&mut self) -> Result<()> {
        self.with(|exchange, thread| exchange.tell(thread, Wait::Never))
    }
}

impl Exchange {
    #[inline(always)]
    fn new(side: EnclaveId, names: (&'static str, &'static str), stage: Stage) -> Self {
        let (deadline, retry) = Default::default();
        Self { side, names, stage, wait: Wait::Forever, deadline, retry, retries: 0 }
    }

    #[inline(always)]
    fn wait(&mut self, thread: &Thread) -> Result<Encoded> {
        if thread.role == Role::Handlers {
            return Err(Error::failed(Failure::WouldBlock));
        }
        let mut timer = Timer::new(self.wait);
        // A visit cannot be cut short, so only a call with no limit makes one.
        let may_visit = self.wait == Wait::Forever;
        let sent = match self.stage {
            Stage::Sent(sent) => sent,
            Stage::Carried(_) => return self.drive(thread, self.wait)?.ok_or(Error::TimedOut),
            _ => self.send_for_reply(thread, &mut timer, may_visit)?,
        };
        if !thread.port.borrow_mut().spin_for_reply(sent.ticket, false) {
            self.sleep(thread, sent, &mut timer, may_visit)?;
        }
        self.take(thread, sent)
    }

    #[cold]
    fn sleep(&self, thread: &Thread, sent: Sent, timer: &mut Timer, may_visit: bool) -> Result<()> {
        if let (Some(platform), Some((mailbox, position)), true) =
            (&thread.node.platform, sent.queued, may_visit)
        {
            if thread.node.shared().head_position(mailbox) == Some(position) {
                platform.visit(self.side, mailbox, true);
            }
        }
        let slept = thread.port.borrow_mut().sleep_for_reply(sent.ticket, self.side.get(), timer);
        slept.map_err(|fault| self.explain_wait(thread, fault))
    }

    #[cold]
    fn explain_wait(&self, thread: &Thread, fault: Fault) -> Error {
        let cause = thread.node.cause(self.side).unwrap_or(Cause::Unloaded);
        match fault {
            Fault::Closed => Error::Disconnected { from: self.side.into(), cause },
            _ => thread.node.explain(fault, self.side),
        }
    }

    /// Takes the reply if it is there, and otherwise says how to be told of it.
    fn look(&mut self, thread: &Thread, listener: Listener) -> Result<Option<Encoded>> {
        let (Stage::Sent(sent), shared) = (&self.stage, thread.node.shared()) else {
            return Err(MISUSED);
        };
        let sent = *sent;
        match shared.listen(sent.ticket, listener, self.side.get()) {
            _ if shared.is_answered(sent.ticket) => self.take(thread, sent).map(Some),
            Ok(()) if thread.node.has_ended() => Err(Error::Stopped),
            Ok(()) => Ok(None),
            Err(fault) => Err(self.explain_wait(thread, fault)),
        }
    }

    #[inline(always)]
    fn take(&mut self, thread: &Thread, sent: Sent) -> Result<Encoded> {
        self.stage = Stage::Spent;
        if sent.listening {
            thread.node.swap_waker(sent.ticket.cell(), None);
        }
        thread.take_reply(sent.ticket)
    }
}

impl<R> Call<R> {
    #[cold]
    fn give_up(&mut self, sent: Sent) {
        let Some(node) = self.node.clone() else { return };
        if sent.listening {
            node.swap_waker(sent.ticket.cell(), None);
        }
        if node.shared().abandon(sent.ticket) {
            return node.return_cell(sent.ticket.next());
        }
        let decode = self.decode;
        let taken = self.with(|_, thread| {
            // The reply is there, or is a few instructions away unless its writer has lost its CPU.
            let there = thread.port.borrow_mut().spin_for_reply(sent.ticket, true);
            let reply = there.then(|| thread.take_reply(sent.ticket)).ok_or(Error::TimedOut)?;
            // Making the owning handle, and dropping it, stops the actor that nobody now wants.
            drop(reply.ok().filter(|_| sent.spawns).map(|reply| reply.decode(decode)));
            Ok(())
        });
        if taken.is_err() {
            node.quarantine_cell(sent.ticket);
        }
    }
}

impl<R> Drop for Call<R> {
    #[inline]
    fn drop(&mut self) {
        if let Stage::Sent(sent) = self.exchange.stage {
            self.give_up(sent);
        }
        if let Some(node) = &self.node {
            self.exchange.deadline.cancel(node);
            self.exchange.retry.cancel(node);
        }
    }
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Call({}::{})", self.exchange.names.0, self.exchange.names.1)
    }
}
