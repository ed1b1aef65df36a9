//! Taking a message from an actor's mailbox, and working out what to do with it.

use alloc::collections::VecDeque;

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use fastsgx_queue::{Fault, Header, InlineBytes, Look, Taken, TellId};

use super::local_call::LocalCall;
use super::{Action, Actor, ActorState};
use crate::error::UNDECODABLE;
use crate::link::{LinkReplyPermit, Trust};
use crate::lock::Guard;
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::ids::MethodId;
use crate::protocol::interface::Access;
use crate::protocol::HAS_LINKS;
use crate::runtime::executor::handler::HandlerContext;
use crate::runtime::links::incoming::IncomingLinks;
use crate::runtime::reply::{failed_tells, Responder};
use crate::runtime::request::{check_chain, open_request, Route};
use crate::runtime::thread::ThreadContext;
use crate::{EnclaveId, Error, Failure, Result};

/// A message that has been taken from the mailbox or from a lane.
pub(super) struct TakenMessage {
    pub(super) taken: Taken,
    /// The method's index, if the message is a call in the clear and the actor has that method.
    pub(super) method: Option<usize>,
    pub(super) access: Access,
}

impl TakenMessage {
    #[inline(always)]
    pub(super) fn envelope(&self) -> Envelope {
        Envelope::from_header(&self.taken.header())
    }
}

/// Makes `chain` the tail of a short call, which follows `head_len` of its bytes.
#[inline(always)]
pub(super) fn read_short_chain(
    thread: &ThreadContext,
    (bytes, head_len): (InlineBytes, usize),
    chain: &mut CallChain,
) {
    chain.clear();
    if bytes.len() != head_len {
        read_chain(thread, &bytes.padded()[head_len..bytes.len()], chain);
    }
}

#[inline(never)]
fn read_chain(thread: &ThreadContext, tail: &[u8], chain: &mut CallChain) {
    let mut words = tail.chunks_exact(8).map(|word| word.try_into().map(u64::from_le_bytes));
    chain.fill_from_end(words.len(), || words.next_back()?.ok());
    check_chain(&thread.runtime, chain, Trust::Untrusted);
}

impl Actor {
    /// The index of the method with this id, and the access that it needs. An unknown method needs only
    /// shared access, to be refused.
    #[inline(always)]
    pub(super) fn find_method(&self, id: MethodId) -> (Option<usize>, Access) {
        let methods = self.interface.methods;
        let index = self.interface.position(id);
        (index, index.map_or(Access::Shared, |index| methods[index].access()))
    }

    /// Takes the next message, or fails with `Full` if it may not start yet.
    #[inline(always)]
    pub(super) fn take_message(
        &self,
        thread: &ThreadContext,
        state: &mut ActorState,
        look: Look,
    ) -> Result<TakenMessage, Fault> {
        let ActorState { mailbox, local_calls, running, is_closed, .. } = state;
        let admit = |header: &Header| {
            let envelope = Envelope::from_header(header);
            let (method, access) = match Command::plain_call(envelope) {
                Some(method) => self.find_method(method),
                None => (None, self.access_of_other(envelope, local_calls)),
            };
            running.may_start(access).then_some((method, access))
        };

        // A closed mailbox that seems empty stops the actor, so no message may be missed there.
        let look = if *is_closed { Look::Thorough } else { look };
        let ((method, access), taken) = thread.port.borrow_mut().take_from(mailbox, look, admit)?;
        Ok(TakenMessage { taken, method, access })
    }

    /// The method's index, if `message` is a call in the clear that nothing can refuse.
    #[inline(always)]
    fn as_plain_call(&self, thread: &ThreadContext, message: &TakenMessage) -> Option<usize> {
        message.method.filter(|_| self.is_exported.load(Relaxed) && !has_failed_tells(thread))
    }

    /// The same with its bytes, if those are all head and tail, and came in one line. This is the commonest message.
    #[inline(always)]
    pub(super) fn as_short_call(
        &self,
        thread: &ThreadContext,
        message: &TakenMessage,
    ) -> Option<(usize, InlineBytes)> {
        let control = message.envelope().control;
        let len = control.head_len() + 8 * control.tail_words();
        let bytes = message.taken.inline_bytes().filter(|bytes| bytes.len() == len)?;
        Some((self.as_plain_call(thread, message)?, bytes))
    }

    /// Runs `work` on the handles' links that lead to this actor, while no message is being taken.
    pub(crate) fn with_links<T>(
        &self,
        thread: &ThreadContext,
        work: impl FnOnce(&mut IncomingLinks) -> T,
    ) -> T {
        work(&mut self.state(thread).links)
    }

    /// The access that a message needs, if it is not a call in the clear.
    #[inline]
    fn access_of_other(&self, envelope: Envelope, local_calls: &VecDeque<LocalCall>) -> Access {
        match (Command::peek(Destination::Mailbox(self.mailbox), envelope), local_calls.front()) {
            _ if envelope.control.link().is_some() => envelope.control.access(),
            (Some(Command::StartLocal), Some(next)) => self.find_method(next.method).1,
            _ => Access::Shared,
        }
    }

    /// Fills in `handler` from a message, puts its bytes in the thread's `arguments`, and unlocks the state. If the
    /// actor `needs_worker` for its next message, this also schedules it.
    #[inline(always)]
    pub(super) fn open_message(
        &self,
        thread: &ThreadContext,
        mut state: Guard<'_, ActorState>,
        message: TakenMessage,
        needs_worker: bool,
        handler: &mut HandlerContext,
    ) -> Action {
        let (envelope, access) = (message.envelope(), message.access);
        let caller = EnclaveId::new(message.taken.header().side);
        let is_simple = envelope.control.tail_words() == 0 && !needs_worker;
        let plain_call = self.as_plain_call(thread, &message).filter(|_| is_simple);
        let mut arguments = thread.arguments.borrow_mut();
        let has_bytes = thread.port.borrow().receive_payload(message.taken, arguments.incoming());
        arguments.head_len = envelope.control.head_len();
        drop(arguments);
        handler.caller = Some(caller);
        handler.responder.set(Responder::public(envelope.reply_to));
        if let Some(index) = plain_call.filter(|_| has_bytes) {
            handler.chain.clear();
            return Action::Run(index);
        }
        // This runs under the lock, so that no call over a link starts before the last is known to be good.
        let opened = match (has_bytes, envelope.control.link()) {
            (true, _) => self.open_other(thread, &mut state, (caller, envelope, access), handler),
            (false, Some(_)) => Err(Error::failed(Failure::Altered)),
            (false, None) => Err(Error::Corrupt),
        };
        drop(state);
        if needs_worker {
            self.schedule(thread);
        }
        let action = opened.unwrap_or_else(Action::Refuse);
        match has_failed_tells(thread) {
            true => self.unless_tell_failed(thread, (caller, envelope), action),
            false => action,
        }
    }

    /// Refuses a call that wants a reply, if it follows a failed tell of its handle. An encrypted one is
    /// refused by its link.
    #[cold]
    fn unless_tell_failed(
        &self,
        thread: &ThreadContext,
        (caller, envelope): (EnclaveId, Envelope),
        action: Action,
    ) -> Action {
        if envelope.reply_to.ticket().is_none() || Command::plain_call(envelope).is_none() {
            return action;
        }
        let handle = TellId::new(caller.get(), envelope.control.handle().0, self.mailbox);
        failed_tells::check(thread.runtime.shared(), handle)
            .map_or_else(Action::Refuse, |()| action)
    }

    #[inline(always)]
    fn open_other(
        &self,
        thread: &ThreadContext,
        state: &mut ActorState,
        (caller, envelope, admitted): (EnclaveId, Envelope, Access),
        handler: &mut HandlerContext,
    ) -> Result<Action> {
        let is_encrypted = envelope.control.link().is_some();
        let command = open_request(
            &thread.runtime,
            (Route::Mailbox { caller, mailbox: self.mailbox, links: &mut state.links }, envelope),
            &mut thread.arguments.borrow_mut(),
            &mut handler.chain,
            &mut handler.responder,
        );
        let command = command?;
        if command != Command::StartLocal && !self.is_exported.load(SeqCst) {
            return Err(Error::failed(Failure::Stopped));
        }
        let method = match command {
            Command::Call { method } if is_encrypted || Command::plain_call(envelope).is_some() => {
                handler.responder.check_link(LinkReplyPermit::check)?;
                method
            }
            Command::StartLocal if !is_encrypted => {
                let call = state.local_calls.pop_front().ok_or(UNDECODABLE)?;
                let Some(call) = state.postponed.unless_postponed(&thread.runtime, call) else {
                    return Ok(Action::Done);
                };
                call.begin(thread, handler)?
            }
            Command::Unlink { link } if HAS_LINKS && !is_encrypted => {
                match link.is_attested() {
                    true => thread.runtime.forget_link(link),
                    false => state.links.forget(caller, link),
                }
                return Ok(Action::Done);
            }
            _ => return Err(UNDECODABLE),
        };
        // An encrypted call was admitted for the access that it claimed, which was unverified then.
        match self.find_method(method) {
            (Some(index), access) if access == admitted => Ok(Action::Run(index)),
            (Some(_), _) => Err(Error::failed(Failure::Mismatch)),
            (None, _) => Err(self.interface.refusal(method)),
        }
    }
}

#[inline(always)]
fn has_failed_tells(thread: &ThreadContext) -> bool {
    thread.runtime.shared().unreported_tells(thread.runtime.id().get()) != 0
}
