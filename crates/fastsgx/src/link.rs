//! A link: the stream of encrypted calls from one handle to one actor, and their replies. An
//! extension agrees on its keys, and supplies the cipher. Not a stable interface.
//!
//! A link has two *lanes*, each with a strict count: the actor's mailbox, and its side's run queue for
//! spawns, lookups, stops and calls that come back along their own chain. A request is numbered,
//! encrypted and queued under its lane's lock. Once numbered it is never withdrawn, so no nonce is
//! used twice: if it cannot be queued, the link closes.
//!
//! | Part of a request | Holds |
//! |---|---|
//! | `word` | the link's number; the words in the tail (bits 32 up); the errand (40); `LINKED`, `EXCLUSIVE` and `BULK` (44); the count's low bits (48), only to name a failure |
//! | plaintext | the arguments; the head's length if `BULK`; for a stop, the mailbox's count; the subject |
//! | `id` | the last 8 bytes of the ciphertext |
//! | bytes | the rest of the ciphertext; the tag; the tail, which is the associated data |
//! | nonce | `word`; the *serial*, which is the count, the lane and whether a reply is wanted |
//!
//! A reply has its own key. Its nonce is its head's length and its request's serial, and its bytes
//! are the ciphertext and the tag. An error goes in the clear, and closes the link at both ends.

mod accepted;
mod text;

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::sync::atomic::{AtomicU64, AtomicU8, Ordering::SeqCst};

use fastsgx_queue::{ChannelId, Fault, Payload, Source, Ticket};

pub use self::accepted::{accept, peer, MOST_LINKS};
pub(crate) use self::accepted::{open, LinkReplyPermit, Links};
use self::text::CipherBuffer;
use crate::client::handle::Place;
use crate::lock::Lock;
use crate::protocol::envelope::{CallChain, Envelope, Opcode, LINKED, MAX_TAIL};
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Failure, Result};

const EXCLUSIVE: u64 = LINKED << 1;
const BULK: u64 = LINKED << 2;
const COUNT_SHIFT: u32 = 48;
const TAG: usize = 16;

/// Which of a link's two keys to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// That of requests.
    Request,
    /// That of replies.
    Reply,
}

/// Authenticated encryption under the keys of one link.
pub trait Cipher: Send + Sync {
    /// Encrypts `text` where it lies, and returns the tag.
    fn encrypt(
        &self,
        direction: Direction,
        nonce: u128,
        associated: &[u8],
        text: &mut [u8],
    ) -> [u8; TAG];

    /// Decrypts `text` where it lies. Returns whether it is authentic.
    fn decrypt(
        &self,
        direction: Direction,
        nonce: u128,
        associated: &[u8],
        text: &mut [u8],
        tag: &[u8; TAG],
    ) -> bool;
}

#[derive(Clone, Copy)]
enum Destination {
    Mailbox,
    Agenda,
}

impl Destination {
    fn of(mailbox: Option<ChannelId>) -> Self {
        mailbox.map_or(Self::Agenda, |_| Self::Mailbox)
    }
}

/// One end of a link.
pub struct Link {
    cipher: Box<dyn Cipher>,
    /// Whatever the extension has verified of the other end.
    peer: Box<dyn Any + Send + Sync>,
    /// The other end's side, and the number that the actor's side gave the link.
    side: EnclaveId,
    number: u32,
    counts: [Lock<u64>; 2],
    /// Zero, or one more than the number of the failure that closed it.
    closed: AtomicU8,
    /// At the caller's end, its node. At the actor's, zero or the actor's mailbox.
    home: Option<Arc<SideRuntime>>,
    actor: AtomicU64,
}

/// A request that has yet to be numbered.
pub(crate) struct OutgoingRequest<'a> {
    /// None for the run queue.
    pub(crate) mailbox: Option<ChannelId>,
    pub(crate) opcode: Opcode,
    pub(crate) subject: u64,
    pub(crate) exclusive: bool,
    pub(crate) ticket: Option<Ticket>,
    pub(crate) tail: &'a CallChain,
}

pub(crate) fn is_exclusive(envelope: Envelope) -> bool {
    envelope.0.word & EXCLUSIVE != 0
}

fn serial(count: u64, destination: Destination, ticket: Option<Ticket>) -> u64 {
    count << 2 | (destination as u64) << 1 | u64::from(ticket.is_some())
}

fn nonce(word: u64, serial: u64) -> u128 {
    u128::from(serial) << 64 | u128::from(word)
}

fn associated<'a>(tail: &CallChain, bytes: &'a mut [u8; 8 * MAX_TAIL]) -> &'a [u8] {
    for (place, word) in bytes.chunks_exact_mut(8).zip(tail.words()) {
        place.copy_from_slice(&word.to_le_bytes());
    }
    &bytes[..8 * tail.words().len()]
}

impl Link {
    fn new(
        side: EnclaveId,
        number: u32,
        cipher: Box<dyn Cipher>,
        peer: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let (counts, closed, home, actor) = Default::default();
        Self { cipher, peer, side, number, counts, closed, home, actor }
    }

    /// The caller's end of the link that `side` has accepted under `number`. Its first call must be
    /// a spawn or a lookup, which ties it to that actor.
    pub fn to(
        side: EnclaveId,
        number: u32,
        cipher: Box<dyn Cipher>,
        peer: Box<dyn Any + Send + Sync>,
    ) -> Result<Arc<Self>> {
        let mut link = Self::new(side, number, cipher, peer);
        link.home = Some(Arc::clone(&ThreadContext::worker()?.runtime));
        // After an error, dropping it has the other end forget it.
        heap::check_room(0)?;
        Ok(Arc::new(link))
    }

    /// What was verified of the other end.
    pub fn peer<T: Any>(&self) -> Option<&T> {
        self.peer.downcast_ref()
    }

    /// Closes the link, and returns the error for a call that finds it closed.
    #[cold]
    pub(crate) fn close(&self, failure: Failure) -> Error {
        let _ = self.closed.compare_exchange(0, failure as u8 + 1, SeqCst, SeqCst);
        self.check().err().unwrap_or(Error::failed(failure))
    }

    /// Closes the link after a reply that was an error, and that anyone could have written.
    #[cold]
    pub(crate) fn close_after(&self, error: Error) {
        self.close(match error {
            Error::Call { failure: failure @ (Failure::Altered | Failure::OutOfOrder), .. } => {
                failure
            }
            _ => Failure::LinkClosed,
        });
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match Failure::ALL.get(usize::from(self.closed.load(SeqCst)).wrapping_sub(1)) {
            Some(&failure) => Err(Error::failed(failure)),
            None => Ok(()),
        }
    }

    /// Sends a request, whether or not there is room. Returns its serial, and its position or the
    /// fault that closed the link.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        thread: &ThreadContext,
        request: OutgoingRequest<'_>,
        arguments: &mut Encoded,
    ) -> Result<(u64, Result<u32, Fault>)> {
        let OutgoingRequest { mailbox, opcode, subject, exclusive, ticket, tail } = request;
        let bulk = arguments.head_len != arguments.store.len();
        let stops = opcode == Opcode::Stop;
        let len = arguments.store.len() + 4 * usize::from(bulk) + 8 * usize::from(stops);
        let mut payload = Payload::default();
        thread.make_room(&mut payload, len + TAG + 8 * tail.words().len())?;
        let mut text = CipherBuffer::EMPTY;
        text.take(&mut arguments.store)?;
        // A stop has no arguments, and so no bulk.
        if stops {
            text.push(
                self.counts[Destination::Mailbox as usize]
                    .lock(thread.runtime.shared())
                    .to_le_bytes(),
            );
        } else if bulk {
            text.push((arguments.head_len as u32).to_le_bytes());
        }
        text.push(subject.to_le_bytes());
        let flags = LINKED | (EXCLUSIVE * u64::from(exclusive)) | (BULK * u64::from(bulk));
        let word = opcode.word(self.number as usize, tail.words().len()) | flags;
        let destination = Destination::of(mailbox);

        let mut count = self.counts[destination as usize].lock(thread.runtime.shared());
        self.check()?;
        let (word, serial) = (word | *count << COUNT_SHIFT, serial(*count, destination, ticket));
        *count += 1;
        let mut bytes = [0; 8 * MAX_TAIL];
        let associated = associated(tail, &mut bytes);
        let tag =
            self.cipher.encrypt(Direction::Request, nonce(word, serial), associated, text.bytes());
        let words = [ticket.map_or(0, Ticket::raw), text.pop().map_or(0, u64::from_le_bytes), word];
        let payload = &mut payload;
        let posted = text.write(tag, tail.words(), payload).and_then(|()| match mailbox {
            Some(mailbox) => {
                thread.port.borrow_mut().force_send(mailbox, words, Source::Payload(payload))
            }
            None => thread.post_to_run_queue(self.side, words, Source::Payload(payload)),
        });
        if posted.is_err() {
            self.close(Failure::LinkClosed);
        }
        Ok((serial, posted))
    }

    /// Decrypts the reply to the request with this serial.
    pub(crate) fn open_reply(&self, serial: u64, reply: &mut Encoded) -> Result<()> {
        let mut text = CipherBuffer::EMPTY;
        text.take(&mut reply.store).map_err(|error| {
            self.close_after(error);
            error
        })?;
        let nonce = nonce(reply.head_len as u64, serial);
        match text.pop() {
            Some(tag) if self.cipher.decrypt(Direction::Reply, nonce, &[], text.bytes(), &tag) => {
                text.put_back(&mut reply.store);
                Ok(())
            }
            _ => {
                self.close(Failure::Altered);
                Err(Error::failed(Failure::Altered))
            }
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let Some(runtime) = &self.home else { return };
        let _ = ThreadContext::with(runtime, |thread| {
            Ok(thread.post(self.side, Opcode::Unlink, self.number.into()))
        });
    }
}

#[doc(hidden)]
impl Place for Arc<Link> {
    fn __locate(self) -> Result<(Arc<SideRuntime>, EnclaveId)> {
        Ok((self.home.clone().ok_or(Error::NotAWorker)?, self.side))
    }

    fn __link(&self) -> Option<Arc<Link>> {
        Some(Arc::clone(self))
    }
}
