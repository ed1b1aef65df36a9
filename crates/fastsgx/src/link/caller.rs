//! The end of a link that makes calls: encrypting a request, and decrypting its reply.

use fastsgx_queue::{Payload, ReplyTo, Shared};

use super::buffer::{CipherBuffer, Ciphertext};
use super::cipher::{Direction, TAG_BYTES};
use super::state::CloseReason;
use super::{Link, Serial};
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::{Control, Envelope};
use crate::protocol::interface::Access;
use crate::protocol::reply::{parse_error_bytes, ERROR_HEAD};
use crate::protocol::tail::{Tail, TailBytes};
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
    /// `reserve` gives an empty payload room for some bytes. `post` queues the request. It runs under the
    /// count's lock, so it must not block, and if it fails the link closes.
    #[inline(always)]
    pub(crate) fn send_request<T>(
        &self,
        shared: &Shared,
        (request, extra): (OutgoingRequest<'_>, Extra),
        arguments: &mut Encoded,
        reserve: impl FnOnce(&mut Payload, usize) -> Result<()>,
        post: impl FnOnce(Envelope, &mut Ciphertext) -> Result<T>,
    ) -> Result<(Serial, T)> {
        let OutgoingRequest { destination, command, access, reply_to, chain } = request;
        let is_stop = matches!(extra, Extra::Stops(_));
        let has_bulk = arguments.head_len != arguments.store.len();
        let command = command.encode();
        let mut tail = Tail::new(chain, &command);
        if let Extra::Opens(number) = extra {
            tail.push(number);
        }
        let mut control = Control::encrypted(&command, self.id, tail.words().len(), access);
        if let Extra::Opens(_) = extra {
            control = control.opening_link();
        }

        let len = arguments.store.len() + 4 * usize::from(has_bulk) + 8 * usize::from(is_stop);
        let mut ciphertext = Ciphertext::default();
        reserve(ciphertext.payload(), len + TAG_BYTES + 8 * tail.words().len())?;
        let mut text = CipherBuffer::EMPTY;
        text.load(&mut arguments.store)?;
        // A stop has no arguments, and so never has bulk parts too.
        if let Extra::Stops(sent) = extra {
            text.push(sent.to_le_bytes());
        } else if has_bulk {
            text.push((arguments.head_len as u32).to_le_bytes());
            control = control.with_bulk();
        }
        text.push(command.subject.to_le_bytes());

        let mut counts = self.counts(destination).lock(shared);
        self.check()?;
        let control = control.with_count(counts.requests);
        let serial = Serial::new(counts.requests, destination, reply_to.ticket());
        let tells = counts.tells;
        counts.add(serial);
        let mut buffer: TailBytes = core::array::from_fn(|_| 0);
        let associated = tail.write_bytes(&mut buffer);
        let tag = self.cipher.encrypt(
            Direction::Request,
            serial.request_nonce(control, tells),
            associated,
            text.bytes(),
        );
        let envelope =
            Envelope { reply_to, subject: text.pop().map_or(0, u64::from_le_bytes), control };
        let stored = text.store_ciphertext(tag, tail.words(), &mut ciphertext);
        let posted = stored.and_then(|()| post(envelope, &mut ciphertext));
        if posted.is_err() {
            // Its sender hears of this one, so a stop need not miss it.
            counts.tells = tells;
            self.state.close(CloseReason::Other);
        }
        Ok((serial, posted?))
    }

    /// Decrypts the reply to the request with this serial into `result`, which already has the length of
    /// the head that the reply gave. The inner error is one that the actor's side has sent.
    #[inline]
    pub(crate) fn decrypt_reply(
        &self,
        serial: Serial,
        reply: Ciphertext,
        result: &mut Encoded,
    ) -> Result<Result<()>> {
        let mut text = CipherBuffer::EMPTY;
        text.load_ciphertext(reply)?;
        let nonce = serial.reply_nonce(result.head_len);
        match text.pop() {
            Some(tag) if self.cipher.decrypt(Direction::Reply, nonce, &[], text.bytes(), &tag) => {
                if result.head_len == ERROR_HEAD {
                    return Ok(Err(parse_error_bytes(text.bytes())));
                }
                text.store_plaintext(&mut result.store);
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
