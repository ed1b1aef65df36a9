//! How a call reaches the user's method, and how its result gets back.
//!
//! `#[interface]` implements [`Serve`] with one `match` on the method's index. Each arm decodes a [`Request`],
//! borrows the [`ActorValue`], awaits the user's method, and gives its result to a [`ReplyEncoder`].

use alloc::boxed::Box;
use alloc::sync::Arc;

use core::future::Future;

use spin::rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::heap::BoxFuture;
use crate::protocol::interface::Interface;
use crate::runtime::executor::handler::HandlerContext;
use crate::runtime::executor::runner;
use crate::runtime::executor::runner::Factory;
use crate::runtime::sent_handles::{DecodingLocal, SentHandles};
use crate::runtime::thread::{stack_limit, ThreadContext};
use crate::wire::{Encoded, Reader, Scratch, Store, Writer};
use crate::{heap, Error, Failure, Result};

/// One call, on its way to its handler.
pub struct Request {
    /// The method's index in the table, or one of the hooks.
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

    /// A call whose arguments are at hand, and whose result is to be kept and not sent.
    pub(crate) fn new(method: usize, arguments: Encoded) -> Result<Self> {
        Ok(Self { method, arguments: Some(heap::boxed(arguments)?) })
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
        let thread = ThreadContext::current().ok();
        let (mut waiting, mut given, fresh);
        let sends = self.arguments.is_none();
        let (arguments, scratch): (&mut Encoded, _) = match self.arguments {
            None => {
                let thread = thread.as_ref().ok_or(Error::NotAWorker)?;
                waiting = thread.arguments.borrow_mut();
                (&mut waiting, &thread.scratch)
            }
            Some(arguments) => {
                given = arguments;
                fresh = Scratch::default();
                (&mut given, &fresh)
            }
        };
        let _local = thread.as_deref().filter(|_| arguments.is_local).map(DecodingLocal::begin);
        let values = arguments.decode(scratch, stack_limit, read)?;
        arguments.store.clear();
        Ok((values, ReplyEncoder { sends }))
    }
}

/// Encodes a result.
#[derive(Clone, Copy)]
pub struct ReplyEncoder {
    /// Whether the call came from a mailbox, so that its result is sent and not kept.
    sends: bool,
}

/// The result of a constructor, in private memory. For a call from a mailbox this is empty, unless
/// the region has no room for the result yet.
#[derive(Default)]
pub struct LocalReply(pub(crate) Option<Box<Encoded>>);

impl LocalReply {
    /// The result.
    pub(crate) fn into_encoded(self) -> Encoded {
        self.0.map_or_else(Encoded::empty, |result| *result)
    }
}

impl ReplyEncoder {
    /// Encodes what `write` writes, and for a call from a mailbox sends it.
    #[inline(always)]
    pub fn encode(self, write: impl Fn(&mut Writer<'_>) -> Result<()>) -> Result<LocalReply> {
        if !self.sends {
            return keep(&write);
        }
        let thread = ThreadContext::current()?;
        let wanted = |handler: &HandlerContext| {
            handler.responder.ticket().is_some() || handler.responder.privacy.link().is_some()
        };
        if thread.handler.borrow().as_deref().is_some_and(wanted) {
            let (mut writer, mut handles) =
                (Writer::measuring(stack_limit), SentHandles::default());
            thread
                .handles
                .collect(
                    &mut handles,
                    #[inline(always)]
                    || write(&mut writer),
                )
                .map_err(Error::of_result)?;
            if !(writer.is_inline() && handles.is_empty() && thread.send_short_result(&writer)) {
                return reply(&thread, (&writer, &write), &handles);
            }
        }
        Ok(LocalReply(None))
    }
}

type Write<'a> = dyn Fn(&mut Writer<'_>) -> Result<()> + 'a;

#[inline(never)]
fn keep(write: &Write<'_>) -> Result<LocalReply> {
    let mut result = Encoded::empty();
    let mut encode = || result.write(stack_limit, write, Store::private);
    match ThreadContext::current() {
        Ok(thread) => {
            let mut handles = SentHandles::default();
            thread.handles.collect(&mut handles, encode)?;
            handles.export(&thread.runtime);
        }
        Err(_) => encode()?,
    }
    Ok(LocalReply(Some(heap::boxed(result)?)))
}

/// Finishes encoding a result that has been measured and holds `handles`, and sends it.
#[inline(never)]
fn reply(
    thread: &ThreadContext,
    (measured, write): (&Writer<'_>, &Write<'_>),
    handles: &SentHandles,
) -> Result<LocalReply> {
    let (result, mut later_handles) = (&mut Encoded::empty(), SentHandles::default());
    let finish = || result.finish(measured, write, |capacity| thread.store_for_result(capacity));
    thread.handles.collect(&mut later_handles, finish).map_err(Error::of_result)?;
    result.is_local = thread.has_local_caller();
    if !result.is_local {
        handles.export(&thread.runtime);
        later_handles.export(&thread.runtime);
    }
    let sent = match thread.send_own_result(result) {
        Err(Error::Full(_)) => {
            match heap::boxed_with(|| core::mem::replace(result, Encoded::empty())) {
                Ok(unsent) => return Ok(LocalReply(Some(unsent))),
                Err(_) => thread.block_for_own_result(result),
            }
        }
        sent => sent,
    };
    sent.map(|()| LocalReply(None)).map_err(Error::of_result)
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
