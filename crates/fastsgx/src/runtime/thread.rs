//! One thread's state on one side. `current.rs` finds it, and `send.rs` sends with it.

pub(crate) mod current;
pub(crate) mod send;

use alloc::boxed::Box;
use alloc::rc::Rc;
use alloc::sync::Arc;
use core::cell::{Cell, RefCell};

use fastsgx_queue::{ChannelId, Port};

use super::actor::inline::InlineCalls;
use super::actor::result::ResultRoute;
use super::executor::handler::HandlerContext;
use super::links::caller::CallerLink;
use super::program::Program;
use super::reply::cells::SpareCell;
use super::sent_handles::{DecodingLocal, MessageHandles};
use super::side::SideRuntime;
use crate::stack::StackLimit;
use crate::wire::{Encoded, Reader, Scratch};
use crate::{Error, Result};

/// What a thread does for its side.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// It is a thread of the host program, which makes calls.
    Caller,
    /// It runs an enclave's `start` function.
    Start,
    /// It runs handlers, and so must never block.
    Handlers,
}

/// One thread's state on one side.
pub struct ThreadContext {
    pub(crate) runtime: Arc<SideRuntime>,
    pub(crate) role: Role,
    /// Never borrowed while the user's code runs.
    pub(crate) port: RefCell<Port>,
    /// The handler or the task that is being polled.
    pub(crate) handler: RefCell<Option<Box<HandlerContext>>>,
    /// The arguments of the call that is about to start.
    pub(crate) arguments: RefCell<Encoded>,
    pub(crate) spare_cell: SpareCell,
    pub(crate) scratch: Scratch,
    pub(crate) inline_calls: InlineCalls,
    pub(crate) handles: MessageHandles,
    /// While the reply to a spawn or a lookup is decoded, the link that the new handle is to use.
    pub(crate) reply_link: Cell<Option<Arc<CallerLink>>>,
    /// Keeps the port's inbox open. It is declared after `port`, so that it is dropped after it.
    _lease: Box<dyn Send + Sync>,
}

impl ThreadContext {
    /// The state of a thread that has `inbox` for as long as `lease` lives.
    pub(crate) fn new(
        runtime: &Arc<SideRuntime>,
        role: Role,
        inbox: ChannelId,
        lease: Box<dyn Send + Sync>,
    ) -> Result<Rc<Self>> {
        let source = match role {
            Role::Handlers => ChannelId::run_queue(runtime.id().get()),
            Role::Caller | Role::Start => inbox,
        };
        let port = Port::for_calls(Arc::clone(&runtime.side), inbox, source);
        Ok(Self::with_port(runtime, role, port.map_err(|_| Error::Corrupt)?, lease))
    }

    pub(crate) fn with_port(
        runtime: &Arc<SideRuntime>,
        role: Role,
        port: Port,
        lease: Box<dyn Send + Sync>,
    ) -> Rc<Self> {
        Rc::new(Self {
            runtime: Arc::clone(runtime),
            role,
            port: RefCell::new(port),
            handler: RefCell::default(),
            arguments: RefCell::new(Encoded::empty()),
            spare_cell: SpareCell::new(runtime),
            scratch: Scratch::default(),
            inline_calls: InlineCalls::new(),
            handles: MessageHandles::default(),
            reply_link: Cell::default(),
            _lease: lease,
        })
    }

    /// Decodes all of `encoded` with `read`.
    #[inline(always)]
    pub(crate) fn decode<T>(
        &self,
        encoded: &Encoded,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let _local = encoded.is_local.then(|| DecodingLocal::begin(self));
        encoded.decode(&self.scratch, stack_limit, read)
    }

    /// Whether anyone is to get the running handler's result.
    pub(crate) fn has_caller(&self) -> bool {
        self.handler
            .borrow()
            .as_ref()
            .is_some_and(|it| it.responder.route() != ResultRoute::Discarded)
    }

    /// Whether the running handler's result is to stay in this enclave.
    #[inline(always)]
    pub(crate) fn has_local_caller(&self) -> bool {
        self.handler.borrow().as_ref().is_some_and(|handler| handler.responder.privacy.is_local())
    }

    /// Whether the running handler's call came over an attested link, or from an attested enclave on another machine.
    #[inline]
    pub(crate) fn has_attested_caller(&self) -> bool {
        self.handler.borrow().as_ref().is_some_and(|handler| handler.responder.is_attested())
            || self.remote_caller().is_some_and(|caller| caller.identity.is_some())
    }
}

/// The stack of the current thread.
pub(crate) fn stack_limit() -> StackLimit {
    let program = ThreadContext::current().map_or(Program::HOST, |thread| thread.runtime.program);
    StackLimit { bytes: program.stack, is_exact: program.knows_stack }
}
