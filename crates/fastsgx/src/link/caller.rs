//! The end of a link that makes calls: encrypting a request, and decrypting its reply.

use fastsgx_queue::{Payload, ReplyTo, Shared};

use super::buffer::{remove_tag, CipherBuffer, Ciphertext};
use super::cipher::{Direction, TAG_BYTES};
use super::state::CloseReason;
use super::{Link, Serial};
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::{Control, Envelope};
use crate::protocol::interface::Access;
use crate::protocol::reply::{parse_error_bytes, ERROR_HEAD};

use crate::wire::Encoded;
use crate::{Error, Failure, Result};

/// All of a request but its arguments.
pub(crate) struct OutgoingRequest<'a> {
    pub(crate) destination: Destination,
    pub(crate) command: Command,
    /// What its method needs, so that the actor can decide when to start it before it decrypts it.
    pub(crate) access: Access,
    pub(crate) reply_to: ReplyTo,
    pub(crate) chain: &'a CallChain,
}

/// What a request says besides its command and its arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra {
    Nothing,
    /// It is the first call over the handle's link that has this number.
    Opens(u64),
    /// It is a stop. The word is from [`Link::sent_before_stop`], or zero if its handle has no link.
    Stops(u64),
}

impl Link {
    /// What a stop says of this link, so that the actor can tell whether it has missed any of its calls. An
    /// attested link gives its count, and a handle's link gives its id and its tells.
    pub(crate) fn sent_before_stop(&self, shared: &Shared) -> u64 {
        let counts = *self.mailbox_counts.lock(shared);
        match self.is_attested() {
            true => counts.requests,
            false => u64::from(self.id.0) << u32::BITS | u64::from(counts.tells),
        }
    }

    /// Numbers and encrypts a request, which uses up `arguments`. Returns its serial and what `post`
    /// returned.
    ///
    /// `reserve` gives room for some bytes to go in a slot. `post` queues the request. It runs under the
    /// count's lock, so it must not block, and if it fails the link closes.
    #[inline(always)]
    pub(crate) fn send_request<T>(
        &self,
        shared: &Shared,
        (request, extra): (OutgoingRequest<'_>, Extra),
        arguments: &mut Encoded,
        reserve: impl FnOnce(usize) -> Result<Payload>,
        post: impl FnOnce(Envelope, &mut Ciphertext<'_>) -> Result<T>,
    ) -> Result<(Serial, T)> {
        let OutgoingRequest { destination, command, access, reply_to, chain } = request;
        let has_bulk = arguments.head_len != arguments.store.len();
        let command = command.encode();
        let tail_words = chain.words().len() + command.operands().len();
        let mut control = Control::encrypted(&command, self.id, tail_words, access);

        let words = tail_words + usize::from(extra != Extra::Nothing);
        let added = 4 * usize::from(has_bulk) + 8 * words + TAG_BYTES;
        let room = reserve(arguments.store.len() + added)?;
        let mut text = CipherBuffer::new(&mut arguments.store, added)?;
        // A stop has no arguments, and so never has bulk parts too.
        if let Extra::Stops(sent) = extra {
            text.push(sent.to_le_bytes());
        } else if has_bulk {
            text.push((arguments.head_len as u32).to_le_bytes());
            control = control.with_bulk();
        }
        for words in [chain.words(), command.operands()] {
            for word in words {
                text.push(word.to_le_bytes());
            }
        }
        text.push(command.subject.to_le_bytes());
        if let Extra::Opens(_) = extra {
            control = control.opening_link();
        }

        let mut counts = self.counts(destination).lock(shared);
        self.check()?;
        let control = control.with_count(counts.requests);
        let serial = Serial::new(counts.requests, destination, reply_to.ticket());
        let tells = counts.tells;
        counts.add(serial);
        let nonce = serial.request_nonce(control, tells);
        let tag = self.cipher.encrypt(Direction::Request, nonce, text.bytes());
        let envelope = Envelope { reply_to, subject: text.pop_word().unwrap_or(0), control };
        text.push(tag);
        if let Extra::Opens(number) = extra {
            text.push(number.to_le_bytes());
        }
        let posted = post(envelope, &mut Ciphertext::new(&mut arguments.store, room));
        if posted.is_err() {
            // Its sender hears of this one, so a stop need not miss it.
            counts.tells = tells;
            self.state.close(CloseReason::Other);
        }
        Ok((serial, posted?))
    }

    /// Decrypts the reply to the request with this serial. `result` has its bytes, and the length of the head
    /// that it gave. The inner error is one that the actor's side has sent.
    #[inline(always)]
    pub(crate) fn decrypt_reply(&self, serial: Serial, result: &mut Encoded) -> Result<Result<()>> {
        let mut text = CipherBuffer::new(&mut result.store, 0)?;
        let nonce = serial.reply_nonce(result.head_len);
        match text.pop_tag() {
            Some(tag)
                if self.cipher.decrypt(
                    Direction::Reply,
                    nonce,
                    text.bytes(),
                    &tag.to_le_bytes(),
                ) =>
            {
                if result.head_len == ERROR_HEAD {
                    return Ok(Err(parse_error_bytes(text.bytes())));
                }
                remove_tag(&mut result.store);
                Ok(Ok(()))
            }
            _ => Err(Error::failed(Failure::Altered)),
        }
    }

    /// Closes the link because a call failed with `error`.
    #[cold]
    pub(crate) fn close_after(&self, error: Error) {
        self.state.close(match error {
            Error::Call { failure: Failure::Altered, .. } => CloseReason::Altered,
            Error::Call { failure: Failure::OutOfOrder, .. } => CloseReason::OutOfOrder,
            _ => CloseReason::Other,
        });
    }
}
