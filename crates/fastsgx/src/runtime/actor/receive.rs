//! Taking a message from an actor's mailbox, and working out what to do with it.

use alloc::collections::VecDeque;

use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use fastsgx_queue::{Fault, Header, Look, TellId};

use super::local_call::LocalCall;
use super::{Action, Actor, ActorState};
use crate::error::UNDECODABLE;
use crate::link::LinkReplyPermit;
use crate::lock::Guard;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::ids::MethodId;
use crate::protocol::interface::Access;
use crate::protocol::HAS_LINKS;
use crate::runtime::executor::handler::HandlerContext;
use crate::runtime::links::incoming::IncomingLinks;
use crate::runtime::reply::{failed_tells, Responder};
use crate::runtime::request::{open_request, Route};
use crate::runtime::thread::ThreadContext;
use crate::{EnclaveId, Error, Failure, Result};

/// A message that has been taken from the mailbox. Its bytes are in the thread's `arguments`.
#[derive(Clone, Copy)]
pub(super) struct TakenMessage {
    pub(super) header: Header,
    /// The method's index, if the message is a call in the clear and the actor has that method.
    pub(super) method: Option<usize>,
    pub(super) access: Access,
    /// False if the message named bytes that are not in the region.
    pub(super) has_bytes: bool,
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
        let mut arguments = thread.arguments.borrow_mut();
        let bytes = arguments.incoming();
        // A closed mailbox that seems empty stops the actor, so no message may be missed there.
        let look = if *is_closed { Look::Thorough } else { look };
        let taken = thread.port.borrow_mut().take_from(mailbox, look, bytes, admit);
        let ((method, access), header, has_bytes) = taken?;
        Ok(TakenMessage { header, method, access, has_bytes })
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

    /// Fills in `handler` from a message, and unlocks the state. If the actor `needs_worker` for its next
    /// message, this also schedules it.
    #[inline(always)]
    pub(super) fn open_message(
        &self,
        thread: &ThreadContext,
        mut state: Guard<'_, ActorState>,
        message: TakenMessage,
        needs_worker: bool,
        handler: &mut HandlerContext,
    ) -> Action {
        let envelope = Envelope::from_header(&message.header);
        handler.caller = Some(EnclaveId::new(message.header.side));
        handler.responder = Responder::public(envelope.reply_to);
        let has_failed_tells =
            || thread.runtime.shared().unreported_tells(thread.runtime.id().get()) != 0;
        match message.method {
            // The commonest message: a call in the clear, that no handler awaits.
            Some(index)
                if message.has_bytes
                    && envelope.control.tail_words() == 0
                    && self.is_exported.load(Relaxed)
                    && !needs_worker
                    && !has_failed_tells() =>
            {
                thread.arguments.borrow_mut().head_len = envelope.control.head_len();
                handler.chain.clear();
                Action::Run(index)
            }
            _ => {
                // This runs under the lock, so that no call over a link starts before the last is known to be good.
                let action = self
                    .open_other(thread, &mut state, message, handler)
                    .unwrap_or_else(Action::Refuse);
                drop(state);
                if needs_worker {
                    self.schedule(thread);
                }
                match has_failed_tells() {
                    true => self.unless_tell_failed(thread, message.header, action),
                    false => action,
                }
            }
        }
    }

    /// Refuses a call that wants a reply, if it follows a failed tell of its handle. An encrypted one is
    /// refused by its link.
    #[cold]
    fn unless_tell_failed(&self, thread: &ThreadContext, header: Header, action: Action) -> Action {
        let envelope = Envelope::from_header(&header);
        if envelope.reply_to.ticket().is_none() || Command::plain_call(envelope).is_none() {
            return action;
        }
        let handle = TellId::new(header.side, envelope.control.handle().0, self.mailbox);
        failed_tells::check(thread.runtime.shared(), handle)
            .map_or_else(Action::Refuse, |()| action)
    }

    #[inline(never)]
    fn open_other(
        &self,
        thread: &ThreadContext,
        state: &mut ActorState,
        message: TakenMessage,
        handler: &mut HandlerContext,
    ) -> Result<Action> {
        let envelope = Envelope::from_header(&message.header);
        let is_encrypted = envelope.control.link().is_some();
        if !message.has_bytes {
            return Err(if is_encrypted {
                Error::failed(Failure::Altered)
            } else {
                Error::Corrupt
            });
        }
        let caller = EnclaveId::new(message.header.side);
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
                state.local_calls.pop_front().ok_or(UNDECODABLE)?.begin(thread, handler)?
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
            (Some(index), access) if access == message.access => Ok(Action::Run(index)),
            (Some(_), _) => Err(Error::failed(Failure::Mismatch)),
            (None, _) => Err(self.interface.refusal(method)),
        }
    }
}
