//! What a side tells the host of its work, so that a shutdown knows what to wait for and what it has lost.
//!
//! These are plain counters, and a side never acts on one. So a host that rewrites them misleads only itself.

use super::id::ChannelId;
use crate::region::layout::SPARE_WORDS;
use crate::region::shared::Shared;
use crate::sync::Word;

/// One of a side's counters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideCount {
    /// Handlers, hooks and I/O requests that began to wait in an even generation, and have not ended.
    UnfinishedEven,
    /// The same, for an odd generation.
    UnfinishedOdd,
    /// The current generation. The host advances it, to tell old work from new.
    Generation,
    /// Actors that take no more calls, and have yet to be dropped.
    StoppingActors,
    /// Stop hooks that have started and not ended.
    StopHooks,
    /// Panics on the host that no caller was told of.
    Panics,
    /// Messages that were set aside, and then thrown away.
    DiscardedMessages,
    /// Log records that found no room.
    DroppedRecords,
}

impl SideCount {
    /// The counter of the unfinished work of `generation`.
    #[inline]
    pub fn unfinished(generation: u64) -> Self {
        match generation % 2 {
            0 => Self::UnfinishedEven,
            _ => Self::UnfinishedOdd,
        }
    }
}

impl Shared {
    /// The counters are the spare words of the side's second mailbox, which no actor ever has.
    #[inline]
    fn count_word(&self, side: u32, number: usize) -> &Word {
        self.at(ChannelId::of_mailbox(side, 1, 0).word(SPARE_WORDS + number))
    }

    /// Reads a counter of `side`.
    #[inline]
    pub fn count(&self, side: u32, count: SideCount) -> u64 {
        self.count_word(side, count as usize).load()
    }

    /// Adds `amount` to a counter of `side`.
    #[inline]
    pub fn raise_count(&self, side: u32, count: SideCount, amount: u64) {
        self.count_word(side, count as usize).add(amount);
    }

    /// Takes one from a counter of `side`.
    #[inline]
    pub fn lower_count(&self, side: u32, count: SideCount) {
        self.count_word(side, count as usize).sub(1);
    }

    /// Reads a counter of `side`, and sets it to zero.
    pub fn take_count(&self, side: u32, count: SideCount) -> u64 {
        self.count_word(side, count as usize).swap(0)
    }

    /// Sets every counter of `side` to zero, since an earlier side may have had the same index.
    pub fn reset_counts(&self, side: u32) {
        (0..=SideCount::DroppedRecords as usize)
            .for_each(|number| self.count_word(side, number).store(0));
    }
}
