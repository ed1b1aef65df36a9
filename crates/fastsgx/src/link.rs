//! A link: the encrypted calls from one handle to one actor, and their replies.
//!
//! This folder frames, counts and encrypts. It knows no thread: `runtime/links.rs` keeps the links and
//! sends what they produce, `privacy.rs` decides which calls use one, and `fastsgx-attest` agrees on the
//! keys and supplies the [`Cipher`]. `caller.rs` is the end that makes calls, `callee.rs` is the actor's
//! end, and `state.rs` says when a link closes.
//!
//! A link has two strict counts. One is of its requests to the actor's mailbox. The other is of those to
//! the run queue, which are spawns, lookups, stops and reentrant calls. A request is numbered, encrypted
//! and queued under its count's lock. Once numbered it is never withdrawn, so no nonce is used twice: if
//! it cannot be queued, the link closes.
//!
//! | Part of a request | Holds |
//! |---|---|
//! | Plaintext | The arguments; then the head's length if they have bulk parts, or for a stop the mailbox's count; then the command's subject |
//! | Nonce | The control word, and the request's [`Serial`] |
//! | Associated data | The tail |
//! | Subject word | The last 8 bytes of the ciphertext |
//! | Bytes | The rest of the ciphertext, the tag, and the tail |
//!
//! Replies have a key of their own. A reply's nonce is its head's length and its request's serial, and
//! its bytes are the ciphertext and the tag. An error goes in the clear, and closes the link at both ends.

mod buffer;
mod callee;
mod caller;
mod cipher;
mod state;

use alloc::boxed::Box;
#[cfg(feature = "attest")]
use core::any::Any;
use core::sync::atomic::AtomicU64;

use fastsgx_queue::Ticket;

pub(crate) use self::buffer::Ciphertext;
pub(crate) use self::callee::LinkReplyPermit;
pub(crate) use self::caller::OutgoingRequest;
pub use self::cipher::Cipher;
#[cfg(feature = "attest")]
pub use self::cipher::Direction;
use self::state::LinkState;
use crate::lock::Lock;
use crate::protocol::command::Destination;
use crate::protocol::envelope::Control;
use crate::protocol::ids::LinkId;
use crate::{EnclaveId, Result};

/// One end of a link.
pub(crate) struct Link {
    cipher: Box<dyn Cipher>,
    /// Whatever `fastsgx-attest` has verified of the other end.
    #[cfg(feature = "attest")]
    peer: Box<dyn Any + Send + Sync>,
    /// The side of the other end.
    pub(crate) side: EnclaveId,
    pub(crate) id: LinkId,
    /// How many requests have been sent to the mailbox, or taken from it.
    mailbox_count: Lock<u64>,
    /// The same, for the run queue.
    run_queue_count: Lock<u64>,
    state: LinkState,
    /// At the actor's end, the actor's mailbox. It is zero until a spawn or a lookup has chosen one.
    actor: AtomicU64,
}

#[cfg(feature = "attest")]
impl Link {
    pub(crate) fn new(
        side: EnclaveId,
        id: LinkId,
        cipher: Box<dyn Cipher>,
        peer: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let (mailbox_count, run_queue_count, state, actor) = Default::default();
        Self { cipher, peer, side, id, mailbox_count, run_queue_count, state, actor }
    }

    /// What was verified of the other end.
    pub(crate) fn peer<T: Any>(&self) -> Option<&T> {
        self.peer.downcast_ref()
    }
}

impl Link {
    /// Fails if the link is closed.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.state.check()
    }

    #[inline(always)]
    fn count(&self, destination: Destination) -> &Lock<u64> {
        match destination {
            Destination::Mailbox(_) => &self.mailbox_count,
            Destination::RunQueue => &self.run_queue_count,
        }
    }
}

/// Tells a request from every other on its link. It holds the request's count, which of the two counts
/// that is, and whether a reply is wanted, so the host can change none of those.
#[derive(Clone, Copy)]
pub(crate) struct Serial(u64);

impl Serial {
    /// For a call that goes over no link.
    pub(crate) const NONE: Self = Self(0);
    const WANTS_REPLY: u64 = 1;
    const TO_RUN_QUEUE: u64 = 1 << 1;
    const COUNT_SHIFT: u32 = 2;

    #[inline(always)]
    fn new(count: u64, destination: Destination, ticket: Option<Ticket>) -> Self {
        let to_run_queue =
            if destination == Destination::RunQueue { Self::TO_RUN_QUEUE } else { 0 };
        let wants_reply = if ticket.is_some() { Self::WANTS_REPLY } else { 0 };
        Self(count << Self::COUNT_SHIFT | to_run_queue | wants_reply)
    }

    #[inline(always)]
    fn request_nonce(self, control: Control) -> u128 {
        u128::from(self.0) << u64::BITS | u128::from(control.raw())
    }

    #[inline(always)]
    fn reply_nonce(self, head_len: usize) -> u128 {
        u128::from(self.0) << u64::BITS | head_len as u128
    }
}
