//! Where a side keeps the messages that a filter rejected, in its own memory, without a lock.
//!
//! A message must leave the channel and arrive here in one atomic step, or a later message could
//! overtake it. So a receiver that rejects the message at the head:
//! 1. copies it into the store as an *offer*, with the next sequence number;
//! 2. writes `MOVING` and the offer's index into the channel's `taken` word, by compare-and-swap.
//!    This is the atomic step. If it fails, the receiver retracts the offer;
//! 3. confirms the offer, and replaces `MOVING` with the next count. Any receiver that finds
//!    `MOVING` does this too, so a stalled one holds up nobody.
//!
//! A receiver reads the channel's head first, then looks here, and only then takes the head by
//! compare-and-swap. So a message that left the channel earlier is either seen here or makes that
//! swap fail. Confirmed sequence numbers follow the channel's order, because each is drawn after
//! the previous message's step 3.

use alloc::boxed::Box;

use super::entry::Entry;
use super::select::Select;
use crate::bits::{bitmap_bit, ones};
use crate::fault::Fault;
use crate::region::layout::{scaled, LINE};
use crate::sync::Word;

/// How many messages a side can set aside from its channel, and a thread from its inbox.
pub const SET_ASIDE_LIMIT: usize = scaled(1024, 2);
const GROUPS: usize = SET_ASIDE_LIMIT.div_ceil(64);

// A stored message's state is its sequence number above one of these phases. Zero is free.
const OFFERED: u64 = 1;
const HELD: u64 = 2;
const PHASE_BITS: u32 = 2;
const PHASE: u64 = (1 << PHASE_BITS) - 1;

#[derive(Default)]
struct Stored {
    state: Word,
    entry: [Word; LINE],
}

impl Stored {
    fn entry(&self) -> Entry {
        Entry(core::array::from_fn(|i| self.entry[i].load()))
    }
}

pub(crate) struct SetAsideStore {
    /// At least the number of messages stored or offered.
    count: Word,
    sequence: Word,
    /// A bit for each element of `stored` that is in use.
    used: [Word; GROUPS],
    stored: Box<[Stored]>,
}

pub(crate) struct Offer {
    pub(crate) index: usize,
    state: u64,
}

impl SetAsideStore {
    pub(crate) fn new() -> Self {
        let stored = (0..SET_ASIDE_LIMIT).map(|_| Stored::default()).collect();
        Self { count: Word::default(), sequence: Word::default(), used: Default::default(), stored }
    }

    /// Any index is safe, since it may come from the region.
    fn stored(&self, index: usize) -> &Stored {
        &self.stored[index % SET_ASIDE_LIMIT]
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.count.load() == 0
    }

    /// Step 1.
    pub(crate) fn offer(&self, entry: &Entry) -> Result<Offer, Fault> {
        self.count.add(1);
        for (group, used) in self.used.iter().enumerate() {
            let free = ones(!used.load()).take_while(|bit| group * 64 + bit < SET_ASIDE_LIMIT);
            for bit in free {
                if used.set_bits(bitmap_bit(bit)) & bitmap_bit(bit) == 0 {
                    let offer = Offer {
                        index: group * 64 + bit,
                        state: self.sequence.add(1) << PHASE_BITS | OFFERED,
                    };
                    let stored = self.stored(offer.index);
                    stored.entry.iter().zip(entry.0).for_each(|(word, value)| word.store(value));
                    stored.state.store(offer.state);
                    return Ok(offer);
                }
            }
        }
        self.count.sub(1);
        Err(Fault::SetAsideFull)
    }

    /// Step 3. `still_moving` reads `taken` again, after the state has been read. If `taken` still
    /// names `index`, the state is that of the offer which won step 2.
    pub(crate) fn confirm(&self, index: usize, still_moving: impl FnOnce() -> bool) {
        let stored = self.stored(index);
        let state = stored.state.load();
        if state & PHASE == OFFERED && still_moving() {
            stored.state.cas(state, state & !PHASE | HELD);
        }
    }

    /// Frees an offer, unless it has been confirmed.
    pub(crate) fn retract(&self, offer: Offer) {
        self.release(offer.index, offer.state);
    }

    fn release(&self, index: usize, state: u64) -> bool {
        let released = self.stored(index).state.cas(state, 0);
        if released {
            self.used[index / 64].clear_bits(bitmap_bit(index));
            self.count.sub(1);
        }
        released
    }

    /// Takes the oldest message that `select` accepts. Goes round again only when another thread
    /// of this side has taken that one.
    #[cold]
    pub(crate) fn take(&self, select: &Select) -> Option<Entry> {
        loop {
            // Ignore messages offered after the scan starts. One of them could be chosen over an
            // older message that was confirmed at an index which the scan had already passed.
            let mut oldest = (self.sequence.load() << PHASE_BITS, None);
            for (group, used) in self.used.iter().enumerate() {
                for index in ones(used.load()).map(|bit| group * 64 + bit) {
                    let state = self.stored(index).state.load();
                    if state & PHASE == HELD && state < oldest.0 {
                        let entry = self.stored(index).entry();
                        if select.accepts(&entry.header()) {
                            oldest = (state, Some((index, entry)));
                        }
                    }
                }
            }
            let (index, entry) = oldest.1?;
            // The state is unchanged only if the copy is whole.
            if self.release(index, oldest.0) {
                return Some(entry);
            }
        }
    }

    pub(crate) fn drain(&self, mut each: impl FnMut(&Entry)) {
        while let Some(entry) = self.take(&Select::ANY) {
            each(&entry);
        }
    }
}
