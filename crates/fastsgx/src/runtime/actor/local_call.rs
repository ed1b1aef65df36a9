//! Calls that do not simply lie in the mailbox: those over a link, those passed on with an attested
//! caller, and those that come back to an actor along their own chain.

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use fastsgx_queue::Source;

use super::lifecycle::Phase;
use super::{Actor, ActorState, MAX_SHARED_HANDLERS};
use crate::link::LinkReplyPermit;
use crate::protocol::envelope::{CallChain, Envelope, Opcode};
use crate::runtime::cpu::ATTESTS;
use crate::runtime::executor::runner::HandlerContext;
use crate::runtime::reply::Responder;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{link, EnclaveId, Error, Failure, Result};

/// A whole call, in this side's own memory.
pub(crate) struct LocalCall {
    pub(crate) caller: EnclaveId,
    pub(crate) responder: Responder,
    /// The method's id.
    pub(crate) method: u64,
    pub(crate) chain: CallChain,
    pub(crate) arguments: Encoded,
}

impl LocalCall {
    fn enter(self, thread: &ThreadContext, handler: &mut HandlerContext) -> Result<()> {
        (handler.caller, handler.responder, handler.chain) =
            (Some(self.caller), self.responder, self.chain);
        thread.arguments.replace(self.arguments);
        handler.responder.permit.iter().try_for_each(LinkReplyPermit::check)
    }
}

impl Actor {
    /// Whether a message that is no plain call needs the actor to itself.
    #[inline]
    pub(super) fn wants_to_be_alone(
        &self,
        envelope: Envelope,
        forwarded: &VecDeque<LocalCall>,
    ) -> bool {
        match envelope.opcode() {
            _ if envelope.is_linked() => link::is_exclusive(envelope),
            Some(Opcode::StartForwarded) => {
                forwarded.front().is_some_and(|next| self.method(next.method).1)
            }
            _ => false,
        }
    }

    /// Makes a call of such a message, which was admitted as `exclusive` or not, and returns its
    /// method's place.
    #[inline(never)]
    pub(super) fn unwrap(
        &self,
        thread: &ThreadContext,
        state: &mut ActorState,
        envelope: Envelope,
        exclusive: bool,
        handler: &mut HandlerContext,
    ) -> Result<Option<usize>> {
        const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
        let id = match envelope.opcode().filter(|_| ATTESTS).ok_or(UNDECODABLE)? {
            Opcode::Call if envelope.is_linked() => {
                let arguments = &mut thread.arguments.borrow_mut();
                let (id, permit) =
                    link::open(thread, Some(self.mailbox), envelope, arguments, &handler.chain)?;
                handler.responder.permit = Some(permit);
                id
            }
            Opcode::StartForwarded if !envelope.is_linked() => {
                let call = state.forwarded.pop_front().ok_or(UNDECODABLE)?;
                let id = call.method;
                call.enter(thread, handler)?;
                id
            }
            Opcode::Unlink if !envelope.is_linked() => {
                thread.runtime.forget_link(envelope.subject());
                return Ok(None);
            }
            _ => return Err(UNDECODABLE),
        };
        match self.method(id) {
            (Some(place), alone) if alone == exclusive => Ok(Some(place)),
            _ => Err(Error::failed(Failure::Mismatch)),
        }
    }

    /// Starts a `&self` call that one of this actor's own running handlers awaits, ahead of the rest.
    pub(crate) fn reenter(self: &Arc<Self>, thread: &ThreadContext, call: LocalCall) {
        let (method, exclusive) = self.method(call.method);
        let mut state = self.state(thread);
        let refusal = match state.shared_running {
            _ if state.phase != Phase::Serving => Failure::Stopped,
            _ if exclusive || state.exclusive_running => Failure::Deadlock,
            running if running >= 2 * MAX_SHARED_HANDLERS => Failure::TooManyCalls,
            _ => {
                let runner = state.begin(thread, false);
                drop(state);
                let method = method.ok_or(Error::failed(Failure::Mismatch)).map(Some);
                let Some(mut runner) = runner else {
                    return drop(self.reject(thread, call.responder, None, false, method));
                };
                let method = call.enter(thread, runner.handler()).and(method);
                return drop(self.run(thread, runner, false, method));
            }
        };
        drop(state);
        call.responder.answer(thread, Err(Error::failed(refusal)));
    }

    /// Queues the call that `make` gives, unless there is no room. The host sees only a marker, and
    /// whatever it does with the markers, the calls start once each and in order.
    pub(crate) fn forward_locally(
        &self,
        thread: &ThreadContext,
        make: impl FnOnce() -> LocalCall,
    ) -> Result<()> {
        let (side, shared) = (thread.runtime.id(), thread.runtime.shared());
        let (mut state, mut port) = (self.state(thread), thread.port.borrow_mut());
        if state.is_closed || state.phase == Phase::Stopped {
            return Err(Error::failed(Failure::Stopped));
        }
        if state.forwarded.len() >= shared.layout().limits().capacity.min(MAX_FORWARDED) {
            return Err(Error::Full(side.into()));
        }
        state.forwarded.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        let marker = [0, 0, Opcode::StartForwarded.word(0, 0)];
        let position = port.force_send(self.mailbox, marker, Source::Nothing);
        let position = position.map_err(|fault| thread.runtime.explain(fault, side))?;
        state.forwarded.push_back(make());
        drop((state, port));
        thread.announce(side, self.mailbox, position, false);
        Ok(())
    }
}

/// The host chooses a channel's capacity, and these take trusted memory.
const MAX_FORWARDED: usize = 1024;
