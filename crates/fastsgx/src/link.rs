//! A link: encrypted calls from one enclave to another, and their replies.
//!
//! This folder frames, counts and encrypts. It knows no thread: `runtime/links.rs` keeps the links and
//! sends what they produce, `privacy.rs` decides which calls use one, and `fastsgx-attest` agrees on the
//! keys and supplies the [`Cipher`]. `caller.rs` is the end that makes calls, `callee.rs` is the actor's
//! end, and `state.rs` says when a link closes.
//!
//! | [`Kind`] | Carries | Its keys come from | A call that fails |
//! |---|---|---|---|
//! | `Attested` | All requests of one attested handle | A handshake of its own | Closes it |
//! | `Session` | One enclave's other requests to the run queue of another | A handshake, at the first call between the two | Leaves it open |
//! | `Handle` | One handle's other calls to its actor's mailbox | The session's keys, the mailbox and a number | Leaves it open. After a tell that fails, it refuses every call that wants a reply. |
//!
//! A link has two strict counts. One is of its requests to the actor's mailbox. The other is of those to
//! the run queue, which are spawns, lookups, stops and reentrant calls. A request is numbered, encrypted
//! and queued under its count's lock. Once numbered it is never withdrawn, so no nonce is used twice: if
//! it cannot be queued, the link closes.
//!
//! | Part of a request | Holds |
//! |---|---|
//! | Plaintext | The arguments; then the head's length if they have bulk parts, or for a stop what was sent to the mailbox before it; then the tail; then the command's subject |
//! | Nonce | The control word, the number of tells before it, and the request's [`Serial`] |
//! | Subject word | The last 8 bytes of the ciphertext |
//! | Bytes | The rest of the ciphertext, and the tag. The first call over a handle's link adds the link's number, on which its keys depend. |
//!
//! Replies have a key of their own. A reply's nonce is its head's length and its request's serial, and
//! its bytes are the ciphertext and the tag. An error is encrypted like a result, unless its request could not
//! be decrypted.

mod buffer;
mod callee;
mod caller;
mod cipher;
mod state;

use alloc::boxed::Box;
use core::any::Any;
use core::sync::atomic::AtomicU64;

use fastsgx_queue::{ChannelId, Shared, Ticket};

pub(crate) use self::buffer::Ciphertext;
pub(crate) use self::callee::LinkReplyPermit;
pub(crate) use self::caller::{Extra, OutgoingRequest};
pub use self::cipher::{Cipher, Direction};
use self::state::{LinkState, TellFailures};
use crate::lock::Lock;
use crate::protocol::command::Destination;
use crate::protocol::envelope::Control;
use crate::protocol::ids::LinkId;
use crate::{EnclaveId, Result};

/// What a link is for.
pub(crate) enum Kind {
    /// It holds whatever `fastsgx-attest` has verified of the other end.
    #[cfg_attr(not(feature = "attest"), allow(dead_code))]
    Attested(Box<dyn Any + Send + Sync>),
    Session(Trust),
    /// It holds the trust and the id of its session.
    Handle(Trust, LinkId),
}

/// Whether the other end of a link that was made by default is an enclave that this one would itself call.
/// Any enclave may call, since it gets no more rights than the host has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    /// It is.
    Trusted,
    /// It is not, so the host may be behind it.
    Untrusted,
}

/// What has been sent to one channel, or taken from it.
#[derive(Clone, Copy, Default)]
struct Counts {
    requests: u64,
    /// Those of them that wanted no reply, modulo 2^32.
    tells: u32,
}

impl Counts {
    #[inline(always)]
    fn add(&mut self, serial: Serial) {
        self.requests += 1;
        self.tells = self.tells.wrapping_add((!serial.wants_reply()).into());
    }
}

/// One end of a link.
pub(crate) struct Link {
    cipher: Box<dyn Cipher>,
    pub(crate) kind: Kind,
    /// The side of the other end.
    pub(crate) side: EnclaveId,
    pub(crate) id: LinkId,
    mailbox_counts: Lock<Counts>,
    run_queue_counts: Lock<Counts>,
    state: LinkState,
    tell_failures: TellFailures,
    /// At the actor's end of an attested link, its mailbox. It is zero until a spawn or a lookup has chosen one.
    actor: AtomicU64,
}

impl Link {
    pub(crate) fn new(side: EnclaveId, id: LinkId, cipher: Box<dyn Cipher>, kind: Kind) -> Self {
        let (mailbox_counts, run_queue_counts, state, tell_failures, actor) = Default::default();
        Self {
            cipher,
            kind,
            side,
            id,
            mailbox_counts,
            run_queue_counts,
            state,
            tell_failures,
            actor,
        }
    }

    /// The same end of the handle's link that has this `number` in this session, and leads to `mailbox`.
    pub(crate) fn derive(&self, id: LinkId, mailbox: ChannelId, number: u64) -> Result<Self> {
        // The id is in the keys, since a nonce has it only mixed with the count of tells.
        let label = u128::from(mailbox.raw()) << u64::BITS | u128::from(number);
        let cipher = self.cipher.derive([label, id.0.into()])?;
        Ok(Self::new(self.side, id, cipher, Kind::Handle(self.trust(), self.id)))
    }

    /// What was verified of the other end, if the link is attested.
    #[cfg(feature = "attest")]
    pub(crate) fn peer<T: Any>(&self) -> Option<&T> {
        let Kind::Attested(peer) = &self.kind else { return None };
        peer.downcast_ref()
    }

    #[inline(always)]
    pub(crate) fn is_attested(&self) -> bool {
        matches!(self.kind, Kind::Attested(_))
    }

    #[inline(always)]
    pub(crate) fn trust(&self) -> Trust {
        match self.kind {
            Kind::Attested(_) => Trust::Trusted,
            Kind::Session(trust) | Kind::Handle(trust, _) => trust,
        }
    }

    /// Fails if the link is closed.
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        self.state.check()
    }

    /// What shows that the owner of an attested link's actor has been dropped: the tag of an empty text.
    pub(crate) fn release_proof(&self) -> [u64; 2] {
        // No request has a nonce of zero, since its control word says that it is encrypted.
        let tag = u128::from_le_bytes(self.cipher.encrypt(Direction::Request, 0, &mut []));
        [tag as u64, (tag >> u64::BITS) as u64]
    }

    /// How many tells have gone to the mailbox, modulo 2^32.
    pub(crate) fn tells(&self, shared: &Shared) -> u32 {
        self.mailbox_counts.lock(shared).tells
    }

    #[inline(always)]
    fn counts(&self, destination: Destination) -> &Lock<Counts> {
        match destination {
            Destination::Mailbox(_) => &self.mailbox_counts,
            Destination::RunQueue => &self.run_queue_counts,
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
    fn wants_reply(self) -> bool {
        self.0 & Self::WANTS_REPLY != 0
    }

    /// Whether this is the first request to the mailbox.
    pub(crate) fn is_first_call(self) -> bool {
        self.0 & !Self::WANTS_REPLY == 0
    }

    /// The serial alone makes it unique. `tells` goes over the link's id, which the key already stands for.
    #[inline(always)]
    fn request_nonce(self, control: Control, tells: u32) -> u128 {
        u128::from(self.0) << u64::BITS | u128::from(control.raw() ^ u64::from(tells))
    }

    #[inline(always)]
    fn reply_nonce(self, head_len: usize) -> u128 {
        u128::from(self.0) << u64::BITS | head_len as u128
    }
}
