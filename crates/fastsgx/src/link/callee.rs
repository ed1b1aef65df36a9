//! The actor's end of a link: decrypting a request, and encrypting its reply.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Shared};

use super::buffer::{CipherBuffer, Ciphertext};
use super::cipher::{Direction, TAG_BYTES};
use super::state::CloseReason;
use super::{Link, Serial};
use crate::error::MISUSED;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::tail::{Tail, TailBytes};
use crate::wire::Encoded;
use crate::Result;

/// The run queue's count of a link that its caller has dropped. No request ever has it.
const UNLINKED: u64 = u64::MAX >> Serial::COUNT_SHIFT;

/// The proof that a call came over a link, and the right to encrypt one reply to it. If it is dropped
/// unused, the call has failed and the link closes.
pub(crate) struct LinkReplyPermit {
    link: Arc<Link>,
    serial: Serial,
    /// For a stop, how many calls its sender had sent to the mailbox before it.
    calls_before_stop: Option<u64>,
    succeeded: bool,
}

impl Drop for LinkReplyPermit {
    fn drop(&mut self) {
        if !self.succeeded {
            self.link.state.close(CloseReason::Other);
        }
    }
}

impl Link {
    /// Checks that a request is the next from its channel, and decrypts it into `arguments`. Takes its
    /// command's operands off `tail`. Any error closes the link.
    #[inline]
    pub(crate) fn decrypt_request(
        self: Arc<Self>,
        shared: &Shared,
        (from, mut envelope): (Destination, Envelope),
        ciphertext: Ciphertext,
        tail: &mut Tail,
        arguments: &mut Encoded,
    ) -> Result<(Command, LinkReplyPermit)> {
        let control = envelope.control;
        let mut permit = LinkReplyPermit {
            link: self,
            serial: Serial::NONE,
            calls_before_stop: None,
            succeeded: false,
        };
        // Check the actor before the count moves. Otherwise the host could bring a call to another actor,
        // and the link's own actor could meanwhile run the call after it.
        if let Destination::Mailbox(mailbox) = from {
            permit.check_actor(mailbox)?;
        }
        let link = &*permit.link;
        let mut text = CipherBuffer::EMPTY;
        text.load_ciphertext(ciphertext)?;
        let tag = text.pop().ok_or_else(|| link.state.close(CloseReason::Altered))?;
        text.push(envelope.subject.to_le_bytes());

        let mut count = link.count(from).lock(shared);
        link.check()?;
        if !control.has_count(*count) {
            return Err(link.state.close(CloseReason::OutOfOrder));
        }
        let serial = Serial::new(*count, from, envelope.reply_to.ticket());
        let mut buffer: TailBytes = core::array::from_fn(|_| 0);
        let associated = tail.write_bytes(&mut buffer);
        if !link.cipher.decrypt(
            Direction::Request,
            serial.request_nonce(control),
            associated,
            text.bytes(),
            &tag,
        ) {
            return Err(link.state.close(CloseReason::Altered));
        }
        *count += 1;
        drop(count);

        permit.serial = serial;
        envelope.subject = text.pop().map_or(0, u64::from_le_bytes);
        let command = Command::parse(from, envelope, tail)?;
        if let Command::Stop { .. } = command {
            permit.calls_before_stop = text.pop().map(u64::from_le_bytes);
        }
        arguments.head_len = match control.has_bulk() {
            true => text.pop().map_or(u32::MAX, u32::from_le_bytes) as usize,
            false => text.bytes().len(),
        };
        text.store_plaintext(&mut arguments.store);
        Ok((command, permit))
    }

    /// The mailbox of the link's actor. Before it has one, this names no mailbox.
    pub(crate) fn actor(&self) -> ChannelId {
        ChannelId::from_raw(self.actor.load(SeqCst))
    }

    /// Takes no more requests from the run queue, since the caller has dropped its end. Returns whether
    /// this is the first time.
    pub(crate) fn begin_unlink(&self, shared: &Shared) -> bool {
        core::mem::replace(&mut *self.run_queue_count.lock(shared), UNLINKED) != UNLINKED
    }
}

impl LinkReplyPermit {
    #[inline(always)]
    pub(crate) fn link(&self) -> &Link {
        &self.link
    }

    /// Ties the link to the actor that its first request has spawned or found.
    pub(crate) fn bind(&self, actor: ChannelId) -> Result<()> {
        let bound = self.link.actor.compare_exchange(0, actor.raw(), SeqCst, SeqCst);
        bound.map(drop).map_err(|_| MISUSED)
    }

    /// Fails if the host has brought the call to an actor that is not the link's.
    pub(crate) fn check_actor(&self, actor: ChannelId) -> Result<()> {
        match self.link.actor() == actor {
            true => Ok(()),
            false => Err(self.link.state.close(CloseReason::Altered)),
        }
    }

    /// The call has succeeded, so the link stays open.
    pub(crate) fn succeed(mut self) {
        self.succeeded = true;
    }

    /// The bytes that `result` takes once it is encrypted.
    #[inline(always)]
    pub(crate) fn reply_len(result: &Encoded) -> usize {
        result.store.len() + TAG_BYTES
    }

    /// Encrypts `result` into `out`, which is empty and has room for [`reply_len`](Self::reply_len) bytes.
    #[inline(always)]
    pub(crate) fn encrypt_reply(
        self,
        shared: &Shared,
        result: &mut Encoded,
        out: &mut Ciphertext,
    ) -> Result<()> {
        // A stop succeeds only if every call before it has arrived. The host may have dropped the last ones.
        if let Some(sent) = self.calls_before_stop {
            self.link.check()?;
            if *self.link.mailbox_count.lock(shared) < sent {
                return Err(self.link.state.close(CloseReason::OutOfOrder));
            }
        }
        let mut text = CipherBuffer::EMPTY;
        text.load(&mut result.store)?;
        let nonce = self.serial.reply_nonce(result.head_len);
        let tag = self.link.cipher.encrypt(Direction::Reply, nonce, &[], text.bytes());
        text.store_ciphertext(tag, &[], out)?;
        self.succeed();
        Ok(())
    }
}
