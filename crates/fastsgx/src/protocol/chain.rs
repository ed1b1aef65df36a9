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

/// Marks an entry that the host could have forged. It would take 2^38 actors in one place to reach this bit.
const UNVERIFIED_ENTRY: u64 = 1 << 62;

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
        Self { mailbox: ChannelId::from_raw(word & !(EXCLUSIVE_ENTRY | UNVERIFIED_ENTRY)), access }
    }

    #[inline]
    fn to_word(self) -> u64 {
        self.mailbox.raw() | if self.access == Access::Exclusive { EXCLUSIVE_ENTRY } else { 0 }
    }
}

/// The waiting handlers, outermost first.
#[derive(Clone, Copy, Default)]
pub(crate) struct CallChain {
    len: usize,
    words: [u64; MAX_CHAIN],
}

impl CallChain {
    #[inline(always)]
    pub(crate) fn words(&self) -> &[u64] {
        &self.words[..self.len.min(MAX_CHAIN)]
    }

    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.len = 0;
    }

    /// Becomes the `len` words that `pop` gives, innermost first, unless there are too few or too many.
    #[inline(always)]
    pub(crate) fn fill_from_end(
        &mut self,
        len: usize,
        mut pop: impl FnMut() -> Option<u64>,
    ) -> Option<()> {
        self.len = 0;
        for word in self.words.get_mut(..len)?.iter_mut().rev() {
            *word = pop()?;
        }
        self.len = len;
        Some(())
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

    /// Marks all its entries as ones that the host could have forged.
    #[inline]
    pub(crate) fn mark_unverified(&mut self) {
        self.words.iter_mut().take(self.len).for_each(|word| *word |= UNVERIFIED_ENTRY);
    }

    /// Forgets each entry that the host could have forged, unless `keep` accepts it.
    #[inline(always)]
    pub(crate) fn filter_unverified(&mut self, keep: impl Fn(ChainEntry) -> bool) {
        let is_kept =
            |&word: &u64| word & UNVERIFIED_ENTRY == 0 || keep(ChainEntry::from_word(word));
        if !self.words().iter().all(is_kept) {
            self.retain(&is_kept);
        }
    }

    #[cold]
    fn retain(&mut self, is_kept: &dyn Fn(&u64) -> bool) {
        let all = core::mem::take(self);
        all.words().iter().copied().filter(is_kept).for_each(|word| self.push_word(word));
    }

    /// Adds an innermost handler. If the chain is full, it forgets its outermost.
    #[inline]
    pub(crate) fn push(&mut self, entry: ChainEntry) {
        self.push_word(entry.to_word());
    }

    #[inline]
    fn push_word(&mut self, word: u64) {
        if self.len >= MAX_CHAIN {
            self.words.copy_within(1.., 0);
            self.len = MAX_CHAIN - 1;
        }
        self.words[self.len] = word;
        self.len += 1;
    }
}
