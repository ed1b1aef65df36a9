//! What `#[interface]` generates code against. None of it is stable.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::{Any, TypeId};
use core::future::Future;
use core::pin::Pin;

use spin::rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::runner::{self, Factory};
use super::{Handle, Thread};
use crate::wire::{Encoded, Reader, Store, Writer};
use crate::{EnclaveId, Error, Result};

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = T> + Send>>;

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
    /// The type of its result.
    pub returns: fn() -> TypeId,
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
    /// The side that says it sent the call.
    pub caller: EnclaveId,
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

    /// A call that an extension has taken delivery of.
    pub fn new(caller: EnclaveId, method: usize, arguments: Encoded) -> Self {
        Self { caller, method, arguments: Some(Box::new(arguments)) }
    }

    /// Decodes the arguments, and frees their bytes.
    #[inline(always)]
    pub fn decode<T>(
        self,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<(T, Replier)> {
        let (thread, mut waiting, mut given);
        let (arguments, way): (&mut Encoded, _) = match self.arguments {
            None => {
                thread = Thread::current()?;
                waiting = thread.arguments.borrow_mut();
                (&mut waiting, Way::Direct)
            }
            Some(arguments) => {
                given = arguments;
                let private = matches!(given.store, Store::Private(_));
                (&mut given, if private { Way::Private } else { Way::Shared })
            }
        };
        let values = arguments.decode(read);
        *arguments = Encoded::empty();
        Ok((values?, Replier(way)))
    }
}

/// Encodes a result: out of the host's sight if the arguments were.
#[derive(Clone, Copy)]
pub struct Replier(Way);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Way {
    Direct,
    Shared,
    Private,
}

impl Replier {
    /// Encodes what `write` writes. For a call from a mailbox, sends it and returns nothing.
    #[inline(always)]
    pub fn encode(self, write: impl Fn(&mut Writer<'_>) -> Result<()>) -> Result<Encoded> {
        let place = |capacity| match self.0 {
            Way::Private => Store::private(capacity),
            _ => Thread::current()?.store(capacity),
        };
        if self.0 != Way::Direct {
            return Encoded::new(write, place);
        }
        let thread = Thread::current()?;
        let ticket = thread.frame.borrow().as_ref().and_then(|frame| frame.ticket);
        if let Some(ticket) = ticket {
            thread.send_result(ticket, &mut Encoded::new(write, place)?)?;
        }
        Ok(Encoded::empty())
    }
}

/// An actor's value. The desk starts a handler only when it can borrow, so these never wait.
pub struct State<A>(RwLock<A>);

impl<A> State<A> {
    /// Wraps a value.
    pub fn new(value: A) -> Self {
        Self(RwLock::new(value))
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
        state: &State<A>,
        request: Request,
    ) -> impl Future<Output = Result<Encoded>> + Send + '_;
}

/// What a constructor came to.
pub struct Born(pub(crate) Result<Factory, Encoded>);

impl Born {
    /// It made `value`, to be served as the interface of `H`.
    pub fn alive<A: Send + Sync + 'static, H: Serve<A>>(value: A) -> Self {
        let state = Arc::new(State::new(value));
        Self(Ok(Arc::new(move || Box::pin(runner::serve::<A, H>(Arc::clone(&state))))))
    }

    /// It failed. The bytes are `true`, and then the error.
    pub fn failed(error: Encoded) -> Self {
        Self(Err(error))
    }
}

/// An actor that an enclave lets others spawn.
#[derive(Clone, Copy)]
pub struct Listing {
    /// What it serves.
    pub interface: &'static Interface,
    /// Decodes the constructor's arguments, and runs it.
    pub construct: fn(Request) -> BoxFuture<Result<Born>>,
}
