//! Which thread holds which reservation.

use core::ptr::{null_mut, NonNull};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

use super::block::Block;
use crate::threads::current_id;

/// How many reservations there can be at once. A thread holds only a few, and none while it waits.
const MAX_RESERVATIONS: usize = 1024;
/// The owner of a vacant slot.
const NOBODY: usize = 0;

pub(super) struct Slot {
    owner: AtomicUsize,
    /// Only the owner uses this. It is null while the owner is still looking for a block.
    block: AtomicPtr<Block>,
}

#[allow(clippy::declare_interior_mutable_const)] // It is only there to be repeated.
const VACANT: Slot = Slot { owner: AtomicUsize::new(NOBODY), block: AtomicPtr::new(null_mut()) };
static SLOTS: [Slot; MAX_RESERVATIONS] = [VACANT; MAX_RESERVATIONS];

impl Slot {
    /// Takes a vacant slot for this thread, and returns it with its index.
    pub(super) fn claim() -> Option<(usize, &'static Self)> {
        /// Fibonacci hashing, whose top bits are the best.
        const MULTIPLIER: usize = 0x9e37_79b9_7f4a_7c15;
        let id = current_id();
        // Each thread starts at a place of its own, so that threads seldom share a cache line.
        let start = id.wrapping_mul(MULTIPLIER) >> (usize::BITS - MAX_RESERVATIONS.ilog2());
        let indices = (start..start + MAX_RESERVATIONS).map(|index| index % MAX_RESERVATIONS);
        // Acquire pairs with the Release in `vacate`.
        indices
            .map(|index| (index, &SLOTS[index]))
            .find(|(_, slot)| slot.owner.compare_exchange(NOBODY, id, Acquire, Relaxed).is_ok())
    }

    /// This thread's slots. Only this thread writes its id or removes it, so that needs no ordering.
    pub(super) fn own() -> impl Iterator<Item = &'static Self> {
        let id = current_id();
        SLOTS.iter().filter(move |slot| slot.owner.load(Relaxed) == id)
    }

    /// Gives up the slot at `index` if it is this thread's, and returns its block.
    pub(super) fn vacate(index: usize) -> Option<NonNull<Block>> {
        let slot = SLOTS.get(index).filter(|slot| slot.owner.load(Relaxed) == current_id())?;
        let block = slot.block();
        slot.block.store(null_mut(), Relaxed);
        // Pairs with the Acquire in `claim`.
        slot.owner.store(NOBODY, Release);
        block
    }

    pub(super) fn block(&self) -> Option<NonNull<Block>> {
        NonNull::new(self.block.load(Relaxed))
    }

    pub(super) fn set_block(&self, block: NonNull<Block>) {
        self.block.store(block.as_ptr(), Relaxed);
    }
}
