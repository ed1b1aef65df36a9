//! What a thread needs to send: room in the region, the run queue, and a worker to take the message.

use fastsgx_queue::{CallPayload, ChannelId, Fault, Payload, Source, Ticket};

use super::{Role, ThreadContext};
use crate::error::UNENCODABLE;
use crate::privacy::ClearPermit;
use crate::protocol::command::Command;
use crate::protocol::envelope::Envelope;
use crate::runtime::side::{FallbackReason, QueuedCall};
use crate::wire::{Carrier, Store};
use crate::{EnclaveId, Result};

/// Whether a host thread may enter the enclave to serve its own call, when no worker will.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fallback {
    Allowed,
    Never,
}

/// The bytes of `store` and then `tail`, as a payload to send in the clear in `carrier`. `allocate` gives room for
/// them, if they have to move.
#[inline(always)]
pub(crate) fn disclose<'a>(
    store: &'a mut Store,
    (carrier, tail): (Carrier, &[u64]),
    permit: ClearPermit,
    allocate: impl FnOnce(usize) -> Result<Payload>,
) -> Result<&'a mut CallPayload> {
    let payload = store.disclose((carrier, 8 * tail.len()), permit, allocate)?;
    for &word in tail {
        payload.push_word(word).map_err(|_| UNENCODABLE)?;
    }
    Ok(payload)
}

impl ThreadContext {
    /// An empty payload with room for `capacity` bytes.
    pub(crate) fn allocate(&self, capacity: usize) -> Result<Payload> {
        let payload = self.port.borrow().payload(capacity);
        payload.map_err(|fault| self.runtime.explain(fault, self.runtime.id()))
    }

    /// Room for `len` bytes to go in `carrier`. It comes from `allocate` if they need a block.
    #[inline(always)]
    pub(crate) fn reserve(
        &self,
        (carrier, len): (Carrier, usize),
        allocate: impl FnOnce(usize) -> Result<Payload>,
    ) -> Result<Payload> {
        match len > carrier.inline_bytes().min(self.runtime.shared().layout().limits().payload) {
            true => allocate(len),
            false => Ok(Payload::default()),
        }
    }

    /// Puts a command that has no arguments and wants no reply in the run queue of `side`.
    pub fn post(&self, side: EnclaveId, command: Command) -> Result<(), Fault> {
        let (command, mut tail) = (command.encode(), CallPayload::default());
        command.operands().iter().try_for_each(|&word| tail.push_word(word))?;
        let source =
            if command.operands().is_empty() { Source::Nothing } else { Source::Call(&mut tail) };
        self.post_to_run_queue(side, Envelope::before_operands(&command), source).map(drop)
    }

    /// As [`post`](Self::post), for the wake-up for a reply that is already in place. It goes out even if this side
    /// has stopped meanwhile, since nobody else would bring it. Returns whether it went.
    pub(crate) fn follow_up(&self, side: EnclaveId, command: Command) -> bool {
        self.port.borrow_mut().follow_up(side.get(), Envelope::bare(command).to_words()).is_ok()
    }

    /// Puts a command that has no bytes in a mailbox, even a full one, and returns its position. The
    /// caller must limit how many of these there can be.
    pub(crate) fn post_marker(&self, mailbox: ChannelId, command: Command) -> Result<u32, Fault> {
        let words = Envelope::bare(command).to_words();
        self.port.borrow_mut().force_send(mailbox, words, Source::Nothing)
    }

    /// Puts a request in the run queue of `side`, and returns its position.
    pub(crate) fn post_to_run_queue(
        &self,
        side: EnclaveId,
        envelope: Envelope,
        source: Source<'_>,
    ) -> Result<u32, Fault> {
        self.port.borrow_mut().post_to_run_queue(side.get(), envelope.to_words(), source)
    }

    /// A worker that is being retired gets `Stopped` from a full channel. Its handlers are not stopping,
    /// and can try again on another worker, so for them this makes it `Full`.
    pub(crate) fn unless_retired(&self, fault: Fault) -> Fault {
        let handlers_live_on = self.role == Role::Handlers && !self.runtime.side.is_stopped();
        match fault {
            Fault::Stopped if handlers_live_on => Fault::Full,
            _ => fault,
        }
    }

    /// Makes sure that a worker will take the message at `position` in a mailbox of `side`. This is the
    /// sender's half of `actor/scheduling.rs`. A sender that may serve the call itself gives its ticket.
    #[inline(always)]
    pub(crate) fn announce(
        &self,
        side: EnclaveId,
        mailbox: ChannelId,
        position: u32,
        own: Option<Ticket>,
    ) {
        if !self.runtime.shared().is_covered(mailbox, position) {
            self.schedule_mailbox(side, mailbox, position, own);
        }
    }

    /// Makes a fallback call, if this is a thread of the host and the enclave allows that.
    pub(crate) fn offer_to_enter(
        &self,
        side: EnclaveId,
        (call, ticket): (QueuedCall, Ticket),
        reason: FallbackReason,
    ) {
        if let Some(host) = self.runtime.platform() {
            // Once it is inside, it could not say so.
            self.want_result(ticket, side);
            host.fallback_call(side, call, reason);
        }
    }

    #[inline(never)]
    fn schedule_mailbox(
        &self,
        side: EnclaveId,
        mailbox: ChannelId,
        position: u32,
        own: Option<Ticket>,
    ) {
        if let Some(ticket) = own.filter(|_| !self.runtime.shared().is_covered(mailbox, position)) {
            self.offer_to_enter(
                side,
                (QueuedCall { mailbox, position }, ticket),
                FallbackReason::NoWorkerAwake,
            );
        }
        // A fallback call leaves the message covered, unless it found the enclave's heap full. `schedule`
        // reads the mark again.
        let request = Envelope::bare(Command::Schedule { actor: mailbox }).to_words();
        self.port.borrow_mut().schedule(side.get(), mailbox, position, request);
    }
}
