//! The three words of a message to an actor or a run queue, and the tail of its bytes.
//!
//! | Word | Request | Reply |
//! |---|---|---|
//! | `from` | the ticket, or zero if no reply is wanted | |
//! | `id` | a method's id, or the errand's subject | 0 for a result, or else the kind of error |
//! | `word` | the head's length; the words in the tail (bits 32 up); the errand (40 up) | the head's length, or a detail of the error |
//!
//! A request over a link uses `id` and the rest of `word` in its own way (`link.rs`).

use fastsgx_queue::{ChannelId, Header, Ticket};

use crate::runtime::cpu::ATTESTS;
use crate::wire::Encoded;
use crate::{EnclaveId, Error, Failure, Result};

/// What a message in a run queue asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Opcode {
    /// A call to the actor at the end of the path, on behalf of one of its running handlers.
    /// In a mailbox, any call.
    Call,
    /// The subject is a mailbox with a message that is not covered.
    Serve,
    /// The subject is a cell whose reply has come.
    Wake,
    /// The subject is the time.
    Alarm,
    /// The subject is a side that has ended.
    Ended,
    /// The subject is an interface. The tail ends with its version and its constructor's id.
    Spawn,
    /// As for `Spawn`.
    Lookup,
    /// The subject is a mailbox.
    Stop,
    /// Stop every actor.
    Shutdown,
    /// The subject is a mailbox whose actor is to outlive its spawner.
    Detach,
    /// The subject is a link that its caller has dropped. It goes on into the mailbox of the link's
    /// actor, behind the link's last calls.
    Unlink,
    /// In a mailbox: start the next call that was passed on with its attested caller.
    StartForwarded,
    /// For the extension that takes parcels. The head's length is the parcel's word.
    IoMessage,
}

impl Opcode {
    const ALL: [Self; 13] = {
        use Opcode::*;
        [
            Call,
            Serve,
            Wake,
            Alarm,
            Ended,
            Spawn,
            Lookup,
            Stop,
            Shutdown,
            Detach,
            Unlink,
            StartForwarded,
            IoMessage,
        ]
    };

    #[inline(always)]
    pub(crate) fn word(self, head_len: usize, tail_words: usize) -> u64 {
        (self as u64) << 40 | (tail_words as u64) << 32 | head_len as u64
    }
}

/// Set in the word of a request that is encrypted.
pub(crate) const LINKED: u64 = 1 << 44;

/// The most actors that a path remembers.
const MAX_CHAIN: usize = 8;
/// The most words in a tail.
pub(crate) const MAX_TAIL: usize = MAX_CHAIN + 2;

/// The actors whose handlers await a call, outermost first; or the same with two more words.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallChain {
    len: usize,
    words: [u64; MAX_TAIL],
}

/// One handler on a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ChainEntry {
    pub(crate) mailbox: ChannelId,
    pub(crate) exclusive: bool,
}

/// A mailbox's name never has this bit, since its generation stops short of it.
const EXCLUSIVE: u64 = 1 << 63;

impl ChainEntry {
    #[inline]
    pub(crate) fn from_word(word: u64) -> Self {
        Self { mailbox: ChannelId::from_raw(word & !EXCLUSIVE), exclusive: word & EXCLUSIVE != 0 }
    }
}

impl CallChain {
    #[inline(always)]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.len.min(MAX_TAIL)]
    }

    /// No more steps than a path has. A forged one may fill the room for the words that follow it.
    #[inline(always)]
    pub(crate) fn latest(&self) -> &[u64] {
        &self.words()[self.words().len().saturating_sub(MAX_CHAIN)..]
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = ChainEntry> + '_ {
        self.words().iter().copied().map(ChainEntry::from_word)
    }

    #[inline]
    pub(crate) fn find(&self, mailbox: ChannelId) -> Option<ChainEntry> {
        self.entries().find(|entry| entry.mailbox == mailbox)
    }

    /// Adds a handler unless its actor is there, forgetting the outermost if need be.
    #[inline]
    pub(crate) fn enter(&mut self, entry: ChainEntry) {
        if self.find(entry.mailbox).is_none() {
            while self.len >= MAX_CHAIN {
                self.words.copy_within(1.., 0);
                self.len -= 1;
            }
            self.push(entry.mailbox.raw() | if entry.exclusive { EXCLUSIVE } else { 0 });
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, word: u64) {
        if let Some(place) = self.words.get_mut(self.len) {
            (*place, self.len) = (word, self.len + 1);
        }
    }

    pub(crate) fn pop(&mut self) -> Result<u64> {
        self.len = self.len.checked_sub(1).ok_or(Error::failed(Failure::Undecodable))?;
        Ok(self.words[self.len])
    }
}

/// A request's words, as the host may have forged them.
#[derive(Clone, Copy)]
pub(crate) struct Envelope(pub(crate) Header);

impl Envelope {
    #[inline(always)]
    pub(crate) fn ticket(&self) -> Option<Ticket> {
        Ticket::from_raw(self.0.from.raw())
    }

    #[inline(always)]
    pub(crate) fn caller(&self) -> EnclaveId {
        EnclaveId::new(self.0.side)
    }

    #[inline(always)]
    pub(crate) fn subject(&self) -> u64 {
        self.0.id
    }

    #[inline(always)]
    pub(crate) fn opcode(&self) -> Option<Opcode> {
        Opcode::ALL.get((self.0.word >> 40) as usize % 16).copied()
    }

    #[inline(always)]
    pub(crate) fn is_plain_call(&self) -> bool {
        self.0.word >> 40 == Opcode::Call as u64
    }

    #[inline(always)]
    pub(crate) fn is_linked(&self) -> bool {
        ATTESTS && self.0.word & LINKED != 0
    }

    /// Moves the tail of `arguments`, which came with this, into `tail`.
    #[inline(always)]
    pub(crate) fn open(&self, arguments: &mut Encoded, tail: &mut CallChain) -> Result<()> {
        const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
        tail.clear();
        arguments.head_len = self.0.word as u32 as usize;
        let count = usize::from((self.0.word >> 32) as u8);
        for word in tail.words.get_mut(..count).ok_or(UNDECODABLE)?.iter_mut().rev() {
            *word = arguments.store.payload().pop_word().ok_or(UNDECODABLE)?;
        }
        tail.len = count;
        Ok(())
    }
}
