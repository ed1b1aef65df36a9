//! A call, from its arguments to its result.

mod forward;
mod future;
mod large;
mod send;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::time::Duration;

use fastsgx_queue::{ChannelId, Deadline, Fault, Listener, Ticket, Wait};

use self::future::CallTimers;
use crate::link::Link;
use crate::protocol::envelope::Opcode;
use crate::protocol::interface::{Interface, Method};
use crate::runtime::cpu::ATTESTS;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::{Role, ThreadContext};
use crate::wire::large::Size;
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
/// [`timeout`](Self::timeout) puts a limit on any of them. In a handler, a call that would
/// block fails with [`Failure::WouldBlock`], so use the last two columns.
///
/// Dropping a call is safe at any point. If it was sent it may still run, and its reply is thrown
/// away. **Unless the handle is attested, the host can read and alter the arguments and the result.**
#[must_use = "a call does nothing until it is awaited, or given `.wait()`, `.tell()` or `.start()`"]
pub struct Call<R> {
    /// Absent only from a call that failed before it knew where it was.
    runtime: Option<Arc<SideRuntime>>,
    raw: RawCall,
    decode: fn(&mut Reader<'_>) -> Result<R>,
}

/// The part of a call that does not depend on its result's type.
struct RawCall {
    side: EnclaveId,
    route: Route,
    stage: Stage,
    /// The arguments, and then the reply.
    bytes: Encoded,
    link: Option<Arc<Link>>,
    /// Whether it must not go in the clear.
    secret: bool,
    wait: Wait,
    timers: Option<Box<CallTimers>>,
}

enum Stage {
    Unsent,
    Sent(Sent),
    Failed(Error),
    Spent,
}

/// Where a call goes.
pub(crate) struct Target<'a> {
    pub(crate) runtime: &'a Arc<SideRuntime>,
    pub(crate) side: EnclaveId,
    pub(crate) route: Route,
    pub(crate) link: Option<&'a Arc<Link>>,
    /// Whether to refuse it if there is no link.
    pub(crate) secret: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Route {
    Mailbox(ChannelId, &'static Method),
    /// Through the run queue, with a subject.
    Opcode(Opcode, ChannelId, &'static Interface),
}

impl Route {
    /// The interface and the method, for errors.
    #[cold]
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Mailbox(_, method) => (method.interface, method.name),
            Self::Opcode(Opcode::Spawn, _, interface) => (interface.name, "spawn"),
            Self::Opcode(Opcode::Lookup, _, interface) => (interface.name, "lookup"),
            Self::Opcode(_, _, interface) => (interface.name, "stop"),
        }
    }
}

#[derive(Clone, Copy)]
struct Sent {
    ticket: Ticket,
    /// Its position in the mailbox, unless it went through the run queue.
    position: Option<u32>,
    /// Its serial on its link.
    serial: u64,
    /// Whether the cell has a waker.
    listening: bool,
}

const MISUSED: Error = Error::failed(Failure::Misused);

impl<R> Call<R> {
    #[inline(always)]
    pub(crate) fn new(
        target: Target<'_>,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl FnOnce(&mut Encoded) -> Result<()>,
    ) -> Self {
        let Target { runtime, side, route, link, secret } = target;
        let (runtime, link, secret) =
            (Some(Arc::clone(runtime)), link.cloned(), secret || link.is_some());
        let (mut stage, mut bytes) = (Stage::Unsent, Encoded::empty());
        if let Err(error) = write(&mut bytes) {
            stage = Stage::Failed(error);
        }
        let raw =
            RawCall { side, route, stage, bytes, link, secret, wait: Wait::Forever, timers: None };
        Self { runtime, raw, decode }
    }

    pub(crate) fn failed(route: Route, error: Error) -> Self {
        let (side, stage, bytes) = (EnclaveId::HOST, Stage::Failed(error), Encoded::empty());
        let (link, secret, timers) = Default::default();
        let raw = RawCall { side, route, stage, bytes, link, secret, wait: Wait::Forever, timers };
        Self { runtime: None, raw, decode: |_| Err(MISUSED) }
    }

    /// Limits how long the next step may wait. If the mailbox stays full that long, it fails with
    /// [`Error::Full`] and the call was not sent; otherwise with [`Error::TimedOut`], and it may run.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.raw.timers = None;
        self.raw.wait = Wait::For(timeout);
        self
    }

    /// Runs `work` on this thread's state, and names the call in any error.
    #[inline(always)]
    fn with<T>(
        &mut self,
        work: impl FnOnce(&mut RawCall, &ThreadContext) -> Result<T>,
    ) -> Result<T> {
        let result = match (&self.runtime, &self.raw.stage) {
            (_, Stage::Failed(error)) => Err(*error),
            (Some(runtime), _) => {
                ThreadContext::with(runtime, |thread| work(&mut self.raw, thread))
            }
            (None, _) => Err(MISUSED),
        };
        result.map_err(|error| error.naming(self.raw.route.names()))
    }

    /// Sends the call unless it has been sent, and blocks until its result is there.
    #[inline(always)]
    pub fn wait(mut self) -> Result<R> {
        if Size::<R>::IS_LARGE {
            return self.wait_large();
        }
        let decode = self.decode;
        self.with(|raw, thread| {
            raw.wait(thread)?;
            raw.decode(thread, decode)
        })
    }

    /// Sends the call unless it has been sent, and returns its result if that is there already.
    /// After `None`, or [`Error::Full`], it can be tried again.
    pub fn try_wait(&mut self) -> Result<Option<R>> {
        if Size::<R>::IS_LARGE {
            return self.try_wait_large();
        }
        let decode = self.decode;
        self.with(|raw, thread| {
            raw.try_wait(thread)?.then(|| raw.decode(thread, decode)).transpose()
        })
    }

    /// Sends the call, blocking while the mailbox is full, and returns it to be waited for later.
    #[inline]
    pub fn start(mut self) -> Result<Self> {
        self.with(|raw, thread| raw.start(thread, raw.wait)).map(|()| self)
    }

    /// Sends the call, or fails with [`Error::Full`] and leaves it to be tried again.
    pub fn try_start(&mut self) -> Result<()> {
        self.with(|raw, thread| raw.start(thread, Wait::Never))
    }
}

impl Call<()> {
    /// Sends the call, blocking while the mailbox is full, and returns once it is queued. If it then
    /// fails, only the actor's [`stats`](crate::Handle::stats) show it.
    #[inline(always)]
    pub fn tell(mut self) -> Result<()> {
        self.with(|raw, thread| raw.tell(thread, raw.wait))
    }

    /// As [`tell`](Self::tell), or fails with [`Error::Full`] and leaves the call to be tried again.
    #[inline]
    pub fn try_tell(&mut self) -> Result<()> {
        self.with(|raw, thread| raw.tell(thread, Wait::Never))
    }
}

impl RawCall {
    #[inline(always)]
    fn link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref().filter(|_| ATTESTS)
    }

    /// Decodes the reply, and frees its bytes.
    #[inline(always)]
    fn decode<R>(
        &mut self,
        thread: &ThreadContext,
        decode: impl FnOnce(&mut Reader<'_>) -> Result<R>,
    ) -> Result<R> {
        if let (Route::Opcode(Opcode::Spawn | Opcode::Lookup, ..), true) = (self.route, ATTESTS) {
            thread.reply_link.set(self.link.clone());
        }
        let result = thread.decode(&self.bytes, decode);
        if let (Route::Opcode(..), true) = (self.route, ATTESTS) {
            thread.reply_link.take();
        }
        let result = result?;
        self.bytes.store.payload().clear();
        Ok(result)
    }

    /// Returns whether the reply is in `bytes`.
    #[inline]
    fn try_wait(&mut self, thread: &ThreadContext) -> Result<bool> {
        self.start(thread, Wait::Never)?;
        self.look(thread, Listener::Polling)
    }

    /// Leaves the reply in `bytes`.
    #[inline(never)]
    fn wait(&mut self, thread: &ThreadContext) -> Result<()> {
        if thread.role == Role::Handlers {
            return Err(Error::failed(Failure::WouldBlock));
        }
        let mut timer = Deadline::new(self.wait);
        // A visit cannot be cut short, so only a call with no limit makes one.
        let may_fall_back = self.wait == Wait::Forever;
        let sent = match self.stage {
            Stage::Sent(sent) => sent,
            _ => self.send_for_reply(thread, &mut timer, may_fall_back)?,
        };
        if !thread.port.borrow_mut().spin_for_reply(sent.ticket, false) {
            self.sleep(thread, sent, &mut timer, may_fall_back)?;
        }
        self.take(thread, sent)
    }

    #[cold]
    fn sleep(
        &self,
        thread: &ThreadContext,
        sent: Sent,
        timer: &mut Deadline,
        may_fall_back: bool,
    ) -> Result<()> {
        if let (Some(platform), Route::Mailbox(mailbox, _), true) =
            (&thread.runtime.platform, self.route, may_fall_back)
        {
            if sent.position.is_some()
                && thread.runtime.shared().head_position(mailbox) == sent.position
            {
                platform.fallback_call(self.side, mailbox, true);
            }
        }
        let slept = thread.port.borrow_mut().sleep_for_reply(sent.ticket, self.side.get(), timer);
        slept.map_err(|fault| self.explain_wait(thread, fault))
    }

    #[cold]
    fn explain_wait(&self, thread: &ThreadContext, fault: Fault) -> Error {
        let cause = thread.runtime.cause(self.side).unwrap_or(Cause::Unloaded);
        match fault {
            Fault::Closed => Error::Disconnected { from: self.side.into(), cause },
            _ => thread.runtime.explain(fault, self.side),
        }
    }

    /// Takes the reply if it is there, and otherwise says how to be told of it.
    fn look(&mut self, thread: &ThreadContext, listener: Listener) -> Result<bool> {
        let (Stage::Sent(sent), shared) = (&self.stage, thread.runtime.shared()) else {
            return Err(MISUSED);
        };
        let sent = *sent;
        match shared.listen(sent.ticket, listener, self.side.get()) {
            _ if shared.is_answered(sent.ticket) => self.take(thread, sent).map(|()| true),
            Ok(()) if thread.runtime.has_ended() => Err(Error::Stopped),
            Ok(()) => Ok(false),
            Err(fault) => Err(self.explain_wait(thread, fault)),
        }
    }

    #[inline(always)]
    fn take(&mut self, thread: &ThreadContext, sent: Sent) -> Result<()> {
        self.stage = Stage::Spent;
        if sent.listening {
            thread.runtime.swap_waker(sent.ticket.cell(), None);
        }
        let taken = thread.take_reply(sent.ticket, &mut self.bytes);
        match (self.link.as_ref().filter(|_| ATTESTS), taken) {
            (None, taken) => taken,
            (Some(link), Ok(())) => link.open_reply(sent.serial, &mut self.bytes),
            (Some(link), Err(error)) => {
                link.close_after(error);
                Err(error)
            }
        }
    }
}

impl<R> Call<R> {
    #[cold]
    fn give_up(&mut self, sent: Sent) {
        let Some(runtime) = self.runtime.clone() else { return };
        if sent.listening {
            runtime.swap_waker(sent.ticket.cell(), None);
        }
        if runtime.shared().abandon(sent.ticket) {
            return runtime.return_cell(sent.ticket.next());
        }
        let decode = self.decode;
        let taken = self.with(|raw, thread| {
            // The reply is there, or is a few instructions away unless its writer has lost its CPU.
            if !thread.port.borrow_mut().spin_for_reply(sent.ticket, true) {
                return Err(Error::TimedOut);
            }
            let spawns = matches!(raw.route, Route::Opcode(Opcode::Spawn, ..));
            if raw.take(thread, sent).is_ok() && spawns {
                // Making the owning handle, and dropping it, stops the actor that nobody now wants.
                drop(raw.decode_boxed(thread, decode));
            }
            Ok(())
        });
        if taken.is_err() {
            runtime.quarantine_cell(sent.ticket);
        }
    }
}

impl<R> Drop for Call<R> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Stage::Sent(sent) = self.raw.stage {
            self.give_up(sent);
        }
    }
}

impl<R> fmt::Debug for Call<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (interface, method) = self.raw.route.names();
        write!(f, "Call({interface}::{method})")
    }
}
