//! Where a side keeps the messages that a filter rejected, in its own memory, without a lock.
//!
//! Leaving the channel and arriving here must be one step, or a later message could overtake. So
//! a receiver that rejects the message at the head:
//! 1. copies it into a free cell as an *offer*, with a ticket from a counter;
//! 2. marks the channel's `taken` word with the cell's number, by compare-and-swap. This is the
//!    step. If it fails, the receiver retracts the offer;
//! 3. confirms the offer, and replaces the mark with the next count. Any receiver that meets the
//!    mark does this too, so a stalled one holds up nobody.
//!
//! A receiver reads the channel's head first, then looks here, and only then takes the head by
//! compare-and-swap. So whatever left the channel earlier is either seen here or fails that swap.
//! Confirmed tickets are in the channel's order, since each is drawn after the last step 3.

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

// A cell's state is a ticket over one of these, or zero.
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
    /// At least the number of cells in use.
    count: Word,
    sequence: Word,
    /// A bit for each cell in use.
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

    /// The mask also holds when the number comes from the region.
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
        Err(Fault::AsideFull)
    }

    /// Step 3. The offer in `index` is the marked one if the channel is `still_moving` afterwards.
    pub(crate) fn confirm(&self, index: usize, still_moving: impl FnOnce() -> bool) {
        let stored = self.stored(index);
        let state = stored.state.load();
        if state & PHASE == OFFERED && still_moving() {
            stored.state.cas(state, state & !PHASE | HELD);
        }
    }

    /// Frees the cell of an offer that was not confirmed.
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
            // A later ticket may have an elder that was confirmed in a cell already passed.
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
