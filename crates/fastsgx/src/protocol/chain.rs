//! The handlers that are waiting for a call.
//!
//! If a handler of actor A calls B, and B's handler calls C, then the call to C has the chain
//! `[A, B]`. A call to an actor that is on its own chain would wait for itself, so it either goes
//! ahead of that actor's mailbox or is refused as a deadlock (`client/call/send.rs`).

use fastsgx_queue::ChannelId;

use super::interface::Access;

/// The most handlers that a chain remembers. It forgets the outermost first.
pub(crate) const MAX_CHAIN: usize = 8;

/// Marks the entry of a `&mut self` handler. No mailbox's id has this bit.
const EXCLUSIVE_ENTRY: u64 = 1 << 63;

/// One waiting handler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ChainEntry {
    /// The mailbox of its actor.
    pub(crate) mailbox: ChannelId,
    pub(crate) access: Access,
}

impl ChainEntry {
    /// Whether a call to the same actor that needs `access` would have to wait for this handler.
    #[inline]
    pub(crate) fn conflicts_with(self, access: Access) -> bool {
        self.access == Access::Exclusive || access == Access::Exclusive
    }

    #[inline]
    pub(super) fn from_word(word: u64) -> Self {
        let access = if word & EXCLUSIVE_ENTRY == 0 { Access::Shared } else { Access::Exclusive };
        Self { mailbox: ChannelId::from_raw(word & !EXCLUSIVE_ENTRY), access }
    }

    #[inline]
    fn to_word(self) -> u64 {
        self.mailbox.raw() | if self.access == Access::Exclusive { EXCLUSIVE_ENTRY } else { 0 }
    }
}

/// The waiting handlers, outermost first. One that came in the clear may be forged.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallChain {
    len: usize,
    words: [u64; MAX_CHAIN],
}

impl CallChain {
    #[inline(always)]
    pub(super) fn words(&self) -> &[u64] {
        &self.words[..self.len.min(MAX_CHAIN)]
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    #[inline]
    pub(crate) fn entries(&self) -> impl Iterator<Item = ChainEntry> + '_ {
        self.words().iter().copied().map(ChainEntry::from_word)
    }

    /// The entry of the actor with this mailbox, if it is on the chain.
    #[inline]
    pub(crate) fn find(&self, mailbox: ChannelId) -> Option<ChainEntry> {
        self.entries().find(|entry| entry.mailbox == mailbox)
    }

    /// Forgets the handlers of the actors whose mailboxes `keep` refuses.
    pub(crate) fn retain(&mut self, keep: impl Fn(ChannelId) -> bool) {
        let all = core::mem::take(self);
        all.entries().filter(|entry| keep(entry.mailbox)).for_each(|entry| self.push(entry));
    }

    /// Adds an innermost handler. If the chain is full, it forgets its outermost.
    #[inline]
    pub(crate) fn push(&mut self, entry: ChainEntry) {
        if self.len >= MAX_CHAIN {
            self.words.copy_within(1.., 0);
            self.len = MAX_CHAIN - 1;
        }
        self.words[self.len] = entry.to_word();
        self.len += 1;
    }
}
