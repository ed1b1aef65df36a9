//! From a key's hash to its slot. Each side has one of its own, in its own memory.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

/// Chains of slots. One thread at a time may change it, while any number search it. A search that
/// races a change may miss, or find a slot that has another key by now.
pub(super) struct Index {
    /// The first link of each chain. A link is one more than a slot, or zero at the end.
    heads: Vec<AtomicU32>,
    slots: Vec<Entry>,
}

#[derive(Default)]
struct Entry {
    /// Zero if it is in no chain.
    hash: AtomicU64,
    next: AtomicU32,
    /// The host can put every slot in one chain, so removing one must not walk it.
    previous: AtomicU32,
}

pub(super) fn filled<T: Default>(len: usize) -> Option<Vec<T>> {
    fastsgx::__private::extension::heap::filled(len, T::default)
}

impl Index {
    pub(super) fn new(slots: usize) -> Option<Self> {
        Some(Self { heads: filled((2 * slots).next_power_of_two())?, slots: filled(slots)? })
    }

    #[inline(always)]
    fn head(&self, hash: u64) -> &AtomicU32 {
        &self.heads[(hash >> 32) as usize & (self.heads.len() - 1)]
    }

    #[inline(always)]
    fn entry(&self, link: u32) -> Option<&Entry> {
        self.slots.get((link as usize).wrapping_sub(1))
    }

    /// The slots that have `hash`. Each may be removed as it is found.
    #[inline(always)]
    pub(super) fn find_all(&self, hash: u64) -> impl Iterator<Item = usize> + '_ {
        let mut link = self.head(hash);
        let walk = core::iter::from_fn(move || {
            let number = link.load(Relaxed);
            let entry = self.entry(number)?;
            link = &entry.next;
            Some((entry.hash.load(Relaxed) == hash).then_some(number as usize - 1))
        });
        walk.take(self.slots.len()).flatten()
    }

    #[inline(always)]
    pub(super) fn find(&self, hash: u64) -> Option<usize> {
        self.find_all(hash).next()
    }

    #[inline]
    pub(super) fn remove(&self, slot: usize) {
        let entry = &self.slots[slot];
        let [previous, next] = [&entry.previous, &entry.next].map(|link| link.load(Relaxed));
        let hash @ 1.. = entry.hash.load(Relaxed) else { return };
        self.entry(previous).map_or(self.head(hash), |before| &before.next).store(next, Relaxed);
        self.entry(next).iter().for_each(|after| after.previous.store(previous, Relaxed));
        entry.hash.store(0, Relaxed);
    }

    /// Gives `slot` to `hash`, which is not zero.
    #[inline]
    pub(super) fn assign(&self, slot: usize, hash: u64) {
        self.remove(slot);
        let (entry, head) = (&self.slots[slot], self.head(hash));
        entry.hash.store(hash, Relaxed);
        let (first, link) = (head.load(Relaxed), slot as u32 + 1);
        entry.next.store(first, Relaxed);
        entry.previous.store(0, Relaxed);
        self.entry(first).iter().for_each(|after| after.previous.store(link, Relaxed));
        head.store(link, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Walking the chain for each removal would take billions of steps.
    #[test]
    fn the_longest_chain_is_emptied_from_its_far_end() {
        let (index, slots) = (Index::new(65_536).unwrap(), 0..65_536);
        slots.clone().for_each(|slot| index.assign(slot, 1 + slot as u64 % 2));
        slots.clone().step_by(4).for_each(|slot| index.remove(slot));
        assert!(index.find_all(1).eq(slots.clone().filter(|slot| slot % 4 == 2).rev()));
        index.find_all(1).for_each(|slot| index.remove(slot));
        assert_eq!((index.find(1), index.find_all(2).count()), (None, 32_768));
        slots.for_each(|slot| index.remove(slot));
        assert_eq!(index.find(2), None);
    }
}
