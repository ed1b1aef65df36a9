//! What `#[interface]` generates code against. None of it is stable.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::future::Future;

use spin::rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::heap::BoxFuture;
use crate::protocol::interface::Interface;
use crate::runtime::executor::runner;
use crate::runtime::executor::runner::{Factory, HandlerContext};
use crate::runtime::thread::{stack_limit, ThreadContext};
use crate::wire::{Encoded, Reader, Scratch, Store, Writer};
use crate::{heap, Error, Failure, Result};

/// One call, on its way to its handler.
pub struct Request {
    /// The method's place in the table, or one of the hooks.
    pub method: usize,
    /// None for a call from a mailbox. Its arguments wait in the thread, and its result goes straight
    /// to its caller, so that neither is moved from future to future.
    pub(crate) arguments: Option<Box<Encoded>>,
}

impl Request {
    /// The `method` of the start hook.
    pub const START: usize = usize::MAX;
    /// The `method` of the stop hook.
    pub const STOP: usize = usize::MAX - 1;

    /// A call that an extension has taken delivery of. Its caller is the running handler's.
    pub fn new(method: usize, arguments: Encoded) -> Self {
        Self { method, arguments: Some(Box::new(arguments)) }
    }

    /// Fails unless the caller is attested.
    pub fn require_attested(&self) -> Result<()> {
        let attested = ThreadContext::current().is_ok_and(|thread| thread.serves_a_link());
        attested.then_some(()).ok_or(Error::failed(Failure::NotAttested))
    }

    /// Decodes the arguments, and frees their bytes.
    #[inline(always)]
    pub fn decode<T>(
        self,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<(T, ReplyEncoder)> {
        let (thread, mut waiting, mut given, fresh);
        let direct = self.arguments.is_none();
        let (arguments, scratch): (&mut Encoded, _) = match self.arguments {
            None => {
                thread = ThreadContext::current()?;
                waiting = thread.arguments.borrow_mut();
                (&mut waiting, &thread.scratch)
            }
            Some(arguments) => {
                given = arguments;
                fresh = Scratch::default();
                (&mut given, &fresh)
            }
        };
        let values = arguments.decode(scratch, stack_limit, read)?;
        arguments.store.payload().clear();
        Ok((values, ReplyEncoder { direct }))
    }
}

/// Encodes a result.
#[derive(Clone, Copy)]
pub struct ReplyEncoder {
    direct: bool,
}

/// The result of a [`Request::new`], out of the host's sight. Any other has been sent.
#[derive(Default)]
pub struct LocalReply(Option<Box<Encoded>>);

impl LocalReply {
    /// The result.
    pub fn into_encoded(self) -> Encoded {
        self.0.map_or_else(Encoded::empty, |result| *result)
    }
}

impl ReplyEncoder {
    /// Encodes what `write` writes, and for a call from a mailbox sends it.
    #[inline(always)]
    pub fn encode(self, write: impl Fn(&mut Writer<'_>) -> Result<()>) -> Result<LocalReply> {
        if !self.direct {
            return keep(&write);
        }
        let thread = ThreadContext::current()?;
        let wanted = |handler: &HandlerContext| {
            handler.responder.ticket.is_some() || handler.responder.is_attested()
        };
        if thread.handler.borrow().as_deref().is_some_and(wanted) {
            let place = |capacity| match thread.serves_a_link() {
                true => Store::private(capacity),
                false => thread.store(capacity),
            };
            let mut result = Encoded::empty();
            result.write(write, place).map_err(Error::of_result)?;
            reply(&thread, &mut result).map_err(Error::of_result)?;
        }
        Ok(LocalReply(None))
    }
}

#[inline(never)]
fn keep(write: &dyn Fn(&mut Writer<'_>) -> Result<()>) -> Result<LocalReply> {
    Ok(LocalReply(Some(heap::boxed(Encoded::new(write, Store::private)?)?)))
}

#[inline(never)]
fn reply(thread: &ThreadContext, result: &mut Encoded) -> Result<()> {
    let mut handler = thread.handler.borrow_mut();
    handler
        .as_mut()
        .map_or(Ok(()), |handler| handler.responder.send_result(thread, result).map(drop))
}

/// Where an extension keeps what lives as long as an actor's value.
pub type ExtensionState = spin::Once<Box<dyn Any + Send + Sync>>;

/// An actor's value. The desk starts a handler only when it can borrow, so these never wait.
pub struct ActorValue<A>(RwLock<A>, pub(crate) ExtensionState);

impl<A> ActorValue<A> {
    /// Wraps a value.
    pub fn new(value: A) -> Self {
        Self(RwLock::new(value), Default::default())
    }

    /// As `new`, one layer at a time, since the value may take much of the stack.
    fn shared_from(value: Box<A>) -> Result<Arc<Self>> {
        let lock = heap::boxed_with(|| RwLock::new(*value))?;
        let value = heap::boxed_with(|| Self(*lock, Default::default()))?;
        heap::check_room(core::mem::size_of::<Self>())?;
        Ok(value.into())
    }

    /// The value, for a `&self` handler.
    #[inline(always)]
    pub fn shared(&self) -> Result<RwLockReadGuard<'_, A>> {
        self.0.try_read().ok_or(Error::Corrupt)
    }

    /// The value, for a `&mut self` handler.
    #[inline(always)]
    pub fn exclusive(&self) -> Result<RwLockWriteGuard<'_, A>> {
        self.0.try_write().ok_or(Error::Corrupt)
    }
}

/// The interface of this handle, as `A` implements it.
pub trait Serve<A> {
    /// The one function that every call to an `A` passes through.
    fn dispatch(
        value: &ActorValue<A>,
        request: Request,
    ) -> impl Future<Output = Result<LocalReply>> + Send + '_;
}

/// What a constructor came to.
pub struct Constructed(pub(crate) Result<Factory, Encoded>);

impl Constructed {
    /// It made `value`, to be served as the interface of `H`.
    pub fn alive<A: Send + Sync + 'static, H: Serve<A> + 'static>(value: Box<A>) -> Result<Self> {
        let value = ActorValue::shared_from(value)?;
        Ok(Self(Ok(Arc::new(move |task_waker| {
            heap::pinned(|| runner::serve::<A, H>(Arc::clone(&value), task_waker))
        }))))
    }

    /// It failed. The bytes are `true`, and then the error.
    pub fn failed(error: LocalReply) -> Self {
        Self(Err(error.into_encoded()))
    }
}

/// An actor that an enclave lets others spawn.
#[derive(Clone, Copy)]
pub struct Spawnable {
    /// What it serves.
    pub interface: &'static Interface,
    /// Decodes the constructor's arguments, and runs it.
    pub construct: fn(Request) -> Result<BoxFuture<Result<Constructed>>>,
}
