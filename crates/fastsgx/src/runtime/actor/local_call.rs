//! Calls that wait in this side's own memory, and not in the mailbox.
//!
//! A *forwarded* call has an attested caller that another actor of this enclave has passed on, so the host
//! must not see it. A *reentrant* call comes back to an actor one of whose `&self` handlers awaits it.

use alloc::sync::Arc;

use super::lifecycle::Phase;
use super::{Action, Actor};
use crate::protocol::command::Command;
use crate::protocol::ids::MethodId;
use crate::runtime::executor::handler::HandlerContext;
use crate::runtime::request::IncomingRequest;
use crate::runtime::thread::send::Fallback;
use crate::runtime::thread::ThreadContext;
use crate::{Error, Failure, Result};

/// The most forwarded calls that wait for one actor. The host chooses a mailbox's capacity, and these take
/// trusted memory.
const MAX_FORWARDED: usize = 1024;

/// A whole call, in this side's own memory.
pub(crate) struct LocalCall {
    pub(crate) method: MethodId,
    pub(crate) request: IncomingRequest,
}

impl LocalCall {
    /// Makes this the call of `handler`, and returns its method. Fails if it came over a link that has since
    /// closed.
    pub(super) fn begin(
        self,
        thread: &ThreadContext,
        handler: &mut HandlerContext,
    ) -> Result<MethodId> {
        let IncomingRequest { caller, responder, chain, arguments } = self.request;
        handler.caller = Some(caller);
        handler.responder = responder;
        handler.chain = chain;
        thread.arguments.replace(arguments);
        handler.responder.check_link(|permit| permit.link().check()).map(|()| self.method)
    }
}

impl Actor {
    /// Starts a reentrant call, ahead of those in the mailbox. A `&mut self` call there may be waiting for the
    /// very handler that awaits this one.
    pub(crate) fn reenter(self: &Arc<Self>, thread: &ThreadContext, call: LocalCall) {
        let (index, access) = self.find_method(call.method);
        let mut state = self.state(thread);
        let allowed = match state.phase {
            Phase::Serving => state.running.check_reentry(access),
            _ => Err(Failure::Stopped),
        };
        if let Err(failure) = allowed {
            drop(state);
            call.request.responder.answer(thread, Err(Error::failed(failure)));
            return;
        }
        let runner = state.begin(thread, access);
        drop(state);
        let action =
            index.map_or_else(|| Action::Refuse(self.interface.refusal(call.method)), Action::Run);
        let Some(mut runner) = runner else {
            return drop(self.skip(thread, call.request.responder, None, access, action));
        };
        let action = call.begin(thread, runner.handler()).map_or_else(Action::Refuse, |_| action);
        drop(self.run(thread, runner, access, action));
    }

    /// Queues the forwarded call that `make` gives, unless there is no room.
    ///
    /// The mailbox gets only a `StartForwarded`, which keeps the call's place in line. Whatever the host does
    /// with those, the calls start at most once each, and in order.
    pub(crate) fn forward_locally(
        &self,
        thread: &ThreadContext,
        make: impl FnOnce() -> LocalCall,
    ) -> Result<()> {
        let runtime = &thread.runtime;
        let mut state = self.state(thread);
        if state.is_closed || state.phase == Phase::Stopped {
            return Err(Error::failed(Failure::Stopped));
        }
        if state.forwarded.len() >= runtime.shared().layout().limits().capacity.min(MAX_FORWARDED) {
            return Err(Error::Full(runtime.id().into()));
        }
        state.forwarded.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        let posted = thread.post_marker(self.mailbox, Command::StartForwarded);
        let position = posted.map_err(|fault| runtime.explain(fault, runtime.id()))?;
        state.forwarded.push_back(make());
        drop(state);
        thread.announce(runtime.id(), self.mailbox, position, Fallback::Never);
        Ok(())
    }
}
