//! The actor's end of a link: decrypting a request, and encrypting its reply.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Payload, Shared};

use super::buffer::{remove_tag, CipherBuffer, Ciphertext};
use super::cipher::{Direction, TAG_BYTES};
use super::state::CloseReason;
use super::{Kind, Link, Serial};
use crate::error::MISUSED;
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::ids::LinkId;
use crate::protocol::tail;
use crate::wire::Encoded;
use crate::{Error, Failure, Result};

/// The run queue's count of a link that its caller has dropped. No request ever has it.
const UNLINKED: u64 = u64::MAX >> Serial::COUNT_SHIFT;

/// The proof that a call came over a link, and the right to encrypt one reply to it. If it is dropped
/// unused, the call has failed.
pub(crate) struct LinkReplyPermit {
    link: Arc<Link>,
    serial: Serial,
    /// For a stop, what its sender had sent to the mailbox before it (`Link::sent_before_stop`).
    sent_before_stop: Option<u64>,
    is_settled: bool,
}

impl Drop for LinkReplyPermit {
    #[inline]
    fn drop(&mut self) {
        if !self.is_settled {
            self.link.note_failure(self.serial, Error::failed(Failure::Undelivered));
        }
    }
}

impl Link {
    /// Checks that a request is the next from its channel, and decrypts it. Its bytes are in `arguments`, which
    /// keeps only the arguments. Any error closes the link, unless the heap is too full for the request.
    #[inline(always)]
    pub(crate) fn decrypt_request(
        self: Arc<Self>,
        shared: &Shared,
        (from, mut envelope): (Destination, Envelope),
        chain: &mut CallChain,
        arguments: &mut Encoded,
    ) -> Result<(Command, LinkReplyPermit)> {
        let control = envelope.control;

        // Check the actor before the count moves. Otherwise the host could bring a call to another actor,
        // and the link's own actor could meanwhile run the call after it.
        if let Destination::Mailbox(mailbox) = from {
            self.check_actor(mailbox)?;
        }
        let text = CipherBuffer::new(&mut arguments.store, 0);

        let mut counts = self.counts(from).lock(shared);
        self.check()?;
        if !control.has_count(counts.requests) {
            return Err(self.state.close(CloseReason::OutOfOrder));
        }
        let serial = Serial::new(counts.requests, from, envelope.reply_to.ticket());
        let mut text = text.map_err(|error| {
            // The request counts as one that failed. If the host has lied about whether it was a tell, the next
            // request's nonce will not match.
            counts.add(serial);
            self.note_failure(serial, error);
            error
        })?;
        let tag = text.pop_tag().ok_or_else(|| self.state.close(CloseReason::Altered))?;
        text.push(envelope.subject.to_le_bytes());
        let nonce = serial.request_nonce(control, counts.tells);
        if !self.cipher.decrypt(Direction::Request, nonce, text.bytes(), &tag.to_le_bytes()) {
            return Err(self.state.close(CloseReason::Altered));
        }
        counts.add(serial);
        drop(counts);

        let mut permit =
            LinkReplyPermit { link: self, serial, sent_before_stop: None, is_settled: false };
        envelope.subject = text.pop_word().unwrap_or(0);
        let store = &mut arguments.store;
        remove_tag(store);
        let command = tail::read((from, envelope), chain, || store.pop_word())?;
        if let Command::Stop { .. } = command {
            permit.sent_before_stop = store.pop_word();
        }
        arguments.head_len = match control.has_bulk() {
            true => store.pop().map_or(u32::MAX, u32::from_le_bytes) as usize,
            false => store.len(),
        };
        Ok((command, permit))
    }

    #[cold]
    fn note_failure(&self, serial: Serial, error: Error) {
        match self.kind {
            Kind::Attested(_) => _ = self.state.close(CloseReason::Other),
            Kind::Handle(..) if !serial.wants_reply() => self.tell_failures.note(error),
            Kind::Handle(..) | Kind::Session(_) => {}
        }
    }

    /// Fails if the host has brought a request to an actor that is not an attested link's. The keys of a handle's
    /// link depend on its actor, and a session's requests name theirs.
    #[inline]
    fn check_actor(&self, actor: ChannelId) -> Result<()> {
        match !self.is_attested() || self.actor() == actor {
            true => Ok(()),
            false => Err(self.state.close(CloseReason::Altered)),
        }
    }

    /// The mailbox of an attested link's actor. Before it has one, this names no mailbox.
    pub(crate) fn actor(&self) -> ChannelId {
        ChannelId::from_raw(self.actor.load(SeqCst))
    }

    /// Takes no more requests from the run queue, since the caller has dropped its end. Returns whether
    /// this is the first time.
    pub(crate) fn begin_unlink(&self, shared: &Shared) -> bool {
        core::mem::replace(&mut self.run_queue_counts.lock(shared).requests, UNLINKED) != UNLINKED
    }
}

impl LinkReplyPermit {
    #[inline(always)]
    pub(crate) fn link(&self) -> &Link {
        &self.link
    }

    /// Ties an attested link to the actor that its first request has spawned or found.
    pub(crate) fn bind(&self, actor: ChannelId) -> Result<()> {
        let bind = || self.link.actor.compare_exchange(0, actor.raw(), SeqCst, SeqCst).is_ok();
        (!self.link.is_attested() || bind()).then_some(()).ok_or(MISUSED)
    }

    /// Fails if the host has brought the call to an actor that is not the link's.
    pub(crate) fn check_actor(&self, actor: ChannelId) -> Result<()> {
        self.link.check_actor(actor)
    }

    /// Fails if the call must not start: its link has closed, or it wants a reply and follows a tell that failed.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.link.check()?;
        match self.serial.wants_reply() {
            true => self.link.tell_failures.check(),
            false => Ok(()),
        }
    }

    /// For a stop whose actor has stopped: fails unless the actor ran all that the handle had sent it. The host may
    /// have dropped the last calls. `find` gives the actor's end of a handle's link.
    pub(crate) fn check_stop<'a>(
        &self,
        shared: &Shared,
        find: impl FnOnce(&Link, LinkId) -> Option<&'a Link>,
    ) -> Result<()> {
        let Some(sent) = self.sent_before_stop else { return Ok(()) };
        let is_complete = if self.link.is_attested() {
            self.link.check()?;
            self.link.mailbox_counts.lock(shared).requests >= sent
        } else {
            // A link of another session may be another enclave's, to which the host has given the same side.
            let link = find(&self.link, LinkId((sent >> u32::BITS) as u32)).filter(
                |link| matches!(link.kind, Kind::Handle(_, session) if session == self.link.id),
            );
            link.map_or(Ok(()), |link| link.tell_failures.check())?;
            let taken = link.map_or(0, |link| link.tells(shared));
            taken.wrapping_sub(sent as u32) as i32 >= 0
        };
        is_complete.then_some(()).ok_or(Error::failed(Failure::OutOfOrder))
    }

    /// The call has succeeded.
    #[inline(always)]
    pub(crate) fn succeed(mut self) {
        self.is_settled = true;
    }

    /// The call has failed.
    pub(crate) fn fail(&mut self, error: Error) {
        self.is_settled = true;
        self.link.note_failure(self.serial, error);
    }

    /// The bytes that `result` takes once it is encrypted.
    #[inline(always)]
    pub(crate) fn reply_len(result: &Encoded) -> usize {
        result.store.len() + TAG_BYTES
    }

    /// Encrypts `result` in place. `room` must be enough for [`reply_len`](Self::reply_len) bytes to go in a cell.
    #[inline(always)]
    pub(crate) fn encrypt_reply(
        self,
        result: &mut Encoded,
        room: Payload,
    ) -> Result<Ciphertext<'_>> {
        let mut text = CipherBuffer::new(&mut result.store, TAG_BYTES)?;
        let nonce = self.serial.reply_nonce(result.head_len);
        let tag = self.link.cipher.encrypt(Direction::Reply, nonce, text.bytes());
        text.push(tag);
        self.succeed();
        Ok(Ciphertext::new(&mut result.store, room))
    }
}
