//! How a call reaches the user's method.
//!
//! `#[interface]` implements [`Serve`] with one `match` on the method's index. Each arm decodes a [`Request`],
//! borrows the [`ActorValue`], awaits the user's method, and gives its result to a [`ReplyEncoder`].

use alloc::boxed::Box;
use alloc::sync::Arc;

use core::future::Future;
use core::mem::{needs_drop, size_of};

use fastsgx_queue::InlineBytes;
use spin::rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::result::{LocalReply, ReplyEncoder, ResultRoute};
use crate::error::MISUSED;
use crate::heap::BoxFuture;
use crate::protocol::interface::Interface;

use crate::runtime::executor::runner;
use crate::runtime::executor::runner::Factory;
use crate::runtime::remote::for_caller;
use crate::runtime::sent_handles::DecodingLocal;
use crate::runtime::thread::{stack_limit, ThreadContext};
use crate::wire::{Encoded, Reader, Scratch};
use crate::{heap, Error, Failure, Result};

/// Arguments that take no more than this, and own nothing, have their decoding compiled into their handler.
const MAX_PLAIN_BYTES: usize = 64;

/// One call, on its way to its handler.
pub struct Request {
    /// The method's index in the table, or one of the hooks.
    pub method: usize,
    pub(crate) arguments: Arguments,
    pub(crate) encoder: ReplyEncoder,
}

/// Where a call's arguments are.
pub(crate) enum Arguments {
    /// Here, since they are short. They hold no handle on an actor of this side, unless they are from another.
    Short(InlineBytes),
    /// They wait in the thread, so that they are not moved from future to future.
    InThread,
    Boxed(Box<Encoded>),
}

impl Request {
    /// The `method` of the start hook.
    pub const START: usize = usize::MAX;
    /// The `method` of the stop hook.
    pub const STOP: usize = usize::MAX - 1;

    /// A call whose arguments are at hand, and whose result is to be kept and not sent.
    pub(crate) fn new(method: usize, arguments: Encoded) -> Result<Self> {
        let arguments = Arguments::Boxed(heap::boxed(arguments)?);
        Ok(Self { method, arguments, encoder: ReplyEncoder(ResultRoute::Kept) })
    }

    /// Fails unless the caller is attested.
    pub fn require_attested(&self) -> Result<()> {
        let attested = ThreadContext::current().is_ok_and(|thread| thread.has_attested_caller());
        attested.then_some(()).ok_or(Error::failed(Failure::NotAttested))
    }

    /// Decodes the arguments, and frees their bytes.
    #[inline(always)]
    pub fn decode<T>(
        self,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<(T, ReplyEncoder)> {
        let is_plain = !needs_drop::<T>() && size_of::<T>() <= MAX_PLAIN_BYTES;
        let values = match self.arguments {
            Arguments::Short(bytes) if is_plain => Reader::over_short(bytes, stack_limit, read)?,
            arguments => {
                let (mut read, mut values) = (Some(read), None);
                arguments.decode(&mut |reader| {
                    values = Some(read.take().ok_or(MISUSED)?(reader)?);
                    Ok(())
                })?;
                values.ok_or(MISUSED)?
            }
        };
        Ok((values, self.encoder))
    }
}

impl Arguments {
    /// Every method shares this, so that each has less code of its own.
    #[inline(never)]
    fn decode(self, read: &mut dyn FnMut(&mut Reader<'_>) -> Result<()>) -> Result<()> {
        match (self, ThreadContext::current()) {
            (Self::Short(bytes), _) => for_caller(|| Reader::over_short(bytes, stack_limit, read)),
            (Self::InThread, thread) => {
                let thread = thread?;
                let mut arguments = thread.arguments.borrow_mut();
                match arguments.is_local {
                    true => thread.decode(&arguments, read)?,
                    false => for_caller(|| thread.decode(&arguments, read))?,
                }
                arguments.store.clear();
                Ok(())
            }
            (Self::Boxed(arguments), thread) => {
                let local = thread.as_deref().ok().filter(|_| arguments.is_local);
                let _local = local.map(DecodingLocal::begin);
                arguments.decode(&Scratch::default(), stack_limit, read)
            }
        }
    }
}

/// Where an extension keeps what lives as long as an actor's value.
#[cfg(feature = "bundle")]
pub type ExtensionState = spin::Once<Box<dyn core::any::Any + Send + Sync>>;

/// An actor's value. A handler starts only when it can borrow this (`running.rs`), so the lock never waits.
pub struct ActorValue<A> {
    lock: RwLock<A>,
    #[cfg(feature = "bundle")]
    extension: ExtensionState,
}

impl<A> ActorValue<A> {
    /// What `fastsgx-bundle` keeps for this actor.
    #[cfg(feature = "bundle")]
    #[inline(always)]
    pub fn extension(&self) -> &ExtensionState {
        &self.extension
    }

    /// Wraps a value one layer at a time, since it may take much of the stack.
    pub(crate) fn shared_from(value: Box<A>) -> Result<Arc<Self>> {
        let lock = heap::boxed_with(|| RwLock::new(*value))?;
        let value = heap::boxed_with(|| Self {
            lock: *lock,
            #[cfg(feature = "bundle")]
            extension: ExtensionState::new(),
        })?;
        let _room = heap::reserve(core::mem::size_of::<Self>())?;
        Ok(value.into())
    }

    /// The value, for a `&self` handler.
    #[inline(always)]
    pub fn shared(&self) -> Result<RwLockReadGuard<'_, A>> {
        self.lock.try_read().ok_or(Error::Corrupt)
    }

    /// The value, for a `&mut self` handler.
    #[inline(always)]
    pub fn exclusive(&self) -> Result<RwLockWriteGuard<'_, A>> {
        self.lock.try_write().ok_or(Error::Corrupt)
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

/// What a constructor gave: the means to run the new actor, or its error, encoded.
pub struct Constructed(pub(crate) Result<Factory, Encoded>);

impl Constructed {
    /// It made `value`, to be served as the interface of `H`.
    pub fn alive<A: Send + Sync + 'static, H: Serve<A> + 'static>(value: Box<A>) -> Result<Self> {
        let value = ActorValue::shared_from(value)?;
        let _room = heap::reserve(0)?;
        Ok(Self(Ok(Arc::new(move |task_waker| {
            heap::pinned(|| runner::run_handlers::<A, H>(Arc::clone(&value), task_waker))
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
