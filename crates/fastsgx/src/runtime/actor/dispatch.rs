//! What `#[interface]` generates code against. None of it is stable.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::{Any, TypeId};
use core::future::Future;

use spin::rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::backend::memo::ExtensionState;
use crate::client::handle::Handle;
use crate::heap::BoxFuture;
use crate::runtime::executor::runner;
use crate::runtime::executor::runner::{Factory, HandlerContext};
use crate::runtime::thread::ThreadContext;
use crate::wire::{Encoded, Reader, Store, Writer};
use crate::{heap, Error, Failure, Result};

/// A trait, as a table.
pub struct Interface {
    /// The trait's name.
    pub name: &'static str,
    /// A digest of the name.
    pub id: u64,
    /// What its author raises after changing the inside of a type.
    pub version: u32,
    /// How an actor is made. Without a declared constructor, this is `default`.
    pub constructor: Method,
    /// The methods, in the order declared.
    pub methods: &'static [Method],
}

impl Interface {
    /// Whether any of it is for attested callers only. Nobody else may then spawn or stop its actors.
    pub(crate) fn is_restricted(&self) -> bool {
        self.constructor.attested || self.methods.iter().any(|method| method.attested)
    }
}

/// One method of an interface.
pub struct Method {
    /// The interface's name.
    pub interface: &'static str,
    /// The method's name.
    pub name: &'static str,
    /// A digest of both names, the signature and the interface's version.
    pub id: u64,
    /// Whether it takes `&mut self`.
    pub exclusive: bool,
    /// Whether it takes only calls that came over a link.
    pub attested: bool,
    /// The type of its result.
    pub returns: fn() -> TypeId,
    /// The type that encodes its result.
    pub codec: fn() -> TypeId,
    /// The values in its `#[fastsgx(...)]` attributes, and its interface's. They mean nothing here.
    pub attributes: &'static [&'static (dyn Any + Sync)],
}

/// A method together with the type of its result.
pub struct Descriptor<R> {
    /// The method.
    pub method: &'static Method,
    /// Reads the result.
    pub decode: fn(&mut Reader<'_>) -> Result<R>,
}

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
        let (thread, mut waiting, mut given);
        let direct = self.arguments.is_none();
        let arguments: &mut Encoded = match self.arguments {
            None => {
                thread = ThreadContext::current()?;
                waiting = thread.arguments.borrow_mut();
                &mut waiting
            }
            Some(arguments) => {
                given = arguments;
                &mut given
            }
        };
        let values = arguments.decode(read)?;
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
pub trait Serve<A>: Handle {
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
    pub fn alive<A: Send + Sync + 'static, H: Serve<A>>(value: Box<A>) -> Result<Self> {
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
