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

impl Link {
    /// Numbers and encrypts a request, which uses up `arguments`. Returns its serial and what `post`
    /// returned.
    ///
    /// `reserve` gives an empty payload room for some bytes. `post` queues the request. It runs under the
    /// count's lock, so it must not wait, and if it fails the link closes.
    #[inline(always)]
    pub(crate) fn send_request<T>(
        &self,
        shared: &Shared,
        request: OutgoingRequest<'_>,
        arguments: &mut Encoded,
        reserve: impl FnOnce(&mut Payload, usize) -> Result<()>,
        post: impl FnOnce(Envelope, &mut Ciphertext) -> Result<T>,
    ) -> Result<(Serial, T)> {
        let OutgoingRequest { destination, command, access, reply_to, chain } = request;
        let is_stop = matches!(command, Command::Stop { .. });
        let has_bulk = arguments.head_len != arguments.store.len();
        let command = command.encode();
        let tail = Tail::new(chain, &command);
        let mut control = Control::encrypted(&command, self.id, tail.words().len(), access);

        let len = arguments.store.len() + 4 * usize::from(has_bulk) + 8 * usize::from(is_stop);
        let mut ciphertext = Ciphertext::default();
        reserve(ciphertext.payload(), len + TAG_BYTES + 8 * tail.words().len())?;
        let mut text = CipherBuffer::EMPTY;
        text.load(&mut arguments.store)?;
        // A stop has no arguments, and so never has bulk parts too.
        if is_stop {
            text.push(self.mailbox_count.lock(shared).to_le_bytes());
        } else if has_bulk {
            text.push((arguments.head_len as u32).to_le_bytes());
            control = control.with_bulk();
        }
        text.push(command.subject.to_le_bytes());

        let mut count = self.count(destination).lock(shared);
        self.check()?;
        let control = control.with_count(*count);
        let serial = Serial::new(*count, destination, reply_to.ticket());
        *count += 1;
        let mut buffer: TailBytes = core::array::from_fn(|_| 0);
        let associated = tail.write_bytes(&mut buffer);
        let tag = self.cipher.encrypt(
            Direction::Request,
            serial.request_nonce(control),
            associated,
            text.bytes(),
        );
        let envelope =
            Envelope { reply_to, subject: text.pop().map_or(0, u64::from_le_bytes), control };
        let stored = text.store_ciphertext(tag, tail.words(), &mut ciphertext);
        let posted = stored.and_then(|()| post(envelope, &mut ciphertext));
        if posted.is_err() {
            self.state.close(CloseReason::Other);
        }
        Ok((serial, posted?))
    }

    /// Decrypts the reply to the request with this serial into `result`, which already has the length of
    /// the head that the reply gave.
    #[inline]
    pub(crate) fn decrypt_reply(
        &self,
        serial: Serial,
        reply: Ciphertext,
        result: &mut Encoded,
    ) -> Result<()> {
        let mut text = CipherBuffer::EMPTY;
        text.load_ciphertext(reply).map_err(|error| self.close_after(error))?;
        let nonce = serial.reply_nonce(result.head_len);
        match text.pop() {
            Some(tag) if self.cipher.decrypt(Direction::Reply, nonce, &[], text.bytes(), &tag) => {
                text.store_plaintext(&mut result.store);
                Ok(())
            }
            _ => Err(self.close_after(Error::failed(Failure::Altered))),
        }
    }

    /// Closes the link because a call failed with `error`, and returns that. An error comes in the clear,
    /// so anyone could have written it, and nothing is known of the actor's end afterwards.
    #[cold]
    pub(crate) fn close_after(&self, error: Error) -> Error {
        self.state.close(match error {
            Error::Call { failure: Failure::Altered, .. } => CloseReason::Altered,
            Error::Call { failure: Failure::OutOfOrder, .. } => CloseReason::OutOfOrder,
            _ => CloseReason::Other,
        });
        error
    }
}
