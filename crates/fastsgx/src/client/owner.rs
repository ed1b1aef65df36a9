//! Stopping an actor when the last handle that owns it is dropped.

use alloc::sync::Arc;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastsgx_queue::ReplyTo;

use super::mailbox_ref::MailboxRef;
use crate::link::OutgoingRequest;
use crate::privacy::Transport;
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::interface::Access;
use crate::runtime::links::caller::{CallerEnd, SendContext};
use crate::runtime::reply::Responder;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;

/// How a handle came to own its actor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    /// The actor's address came in the reply to a spawn, which the host could have forged unless it was local.
    Spawned,
    /// This side served the actor, and so knows that it is its own.
    Served,
}

/// What the clones of an owning handle share.
pub(crate) struct Owner {
    /// It has no owner itself.
    actor: MailboxRef,
    origin: Origin,
    detached: AtomicBool,
}

impl Owner {
    pub(super) fn new(actor: MailboxRef, origin: Origin) -> Self {
        if origin == Origin::Spawned {
            actor.runtime.note_spawned();
        }
        Self { actor, origin, detached: AtomicBool::new(false) }
    }

    pub(super) fn is_detached(&self) -> bool {
        self.detached.load(Relaxed)
    }

    pub(super) fn detach(&self) {
        self.actor.runtime.note_shared(self.actor.mailbox);
        // Another side must be told, or it would stop the actor when this side ends.
        if !self.detached.swap(true, Relaxed) && self.actor.side != self.actor.runtime.id() {
            let detach = Command::Detach { actor: self.actor.mailbox };
            match self.attested_end() {
                // Anyone may detach an actor, so this needs no link.
                Some(_) => self.post(detach),
                None => self.send(detach),
            }
        }
    }

    /// The handle's link, if it is attested. No request can go over that once either end has closed it.
    fn attested_end(&self) -> Option<Arc<CallerEnd>> {
        self.actor.privacy.attested_link()?.end(self.actor.runtime.shared())
    }

    /// Sends a command to the actor's side, in the clear.
    fn post(&self, command: Command) {
        let MailboxRef { runtime, side, .. } = &self.actor;
        let _ = ThreadContext::with(runtime, |thread| Ok(thread.post(*side, command)));
    }

    /// Sends a command to the actor's side, over the handle's link if it has one.
    fn send(&self, command: Command) {
        let _ = ThreadContext::with(&self.actor.runtime, |thread| {
            let explain = |fault| thread.runtime.explain(fault, self.actor.side);
            let Transport::Link(link) = self.actor.privacy.transport()? else {
                return thread.post(self.actor.side, command).map_err(explain);
            };
            let request = OutgoingRequest {
                destination: Destination::RunQueue,
                command,
                access: Access::Shared,
                reply_to: ReplyTo::NOBODY,
                chain: &CallChain::default(),
            };
            let allocate = |capacity| thread.allocate(capacity);
            let context = SendContext {
                thread,
                side: self.actor.side,
                timeout: None,
                allocate: &allocate,
                explain: &explain,
            };
            link.send(&context, request, &mut Encoded::empty()).map(drop)
        });
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        let MailboxRef { runtime, mailbox, privacy, .. } = &self.actor;
        let is_own = self.origin == Origin::Served || privacy.is_local();
        if *self.detached.get_mut() || !(is_own || runtime.shared().is_open(*mailbox)) {
            return;
        }
        match runtime.actor(*mailbox).filter(|_| is_own) {
            // No message is needed, and one in the clear could not stop an actor with `attested` methods.
            Some(actor) => {
                let _ = ThreadContext::with(runtime, |thread| {
                    actor.stop(thread, Responder::default());
                    Ok(())
                });
            }
            None if is_own => {}
            None => match self.attested_end() {
                Some(end) => {
                    self.post(Command::Release { actor: *mailbox, proof: end.link.release_proof() })
                }
                None => self.send(Command::Stop { actor: *mailbox }),
            },
        }
    }
}
