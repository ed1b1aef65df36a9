//! The free blocks of each class.
//!
//! A block comes from the warm stack if it can, because its pages are resident and its lines may
//! be cached. Otherwise the pool grows: from the cold stack, whose pages went back to the OS, or
//! from the part of the arena that was never used.

use super::stack::Stack;
use crate::fault::Fault;
use crate::region::layout::{Block, Class, SEGMENT_CLASSES, SURPLUS};
use crate::region::shared::Shared;
use crate::sync::Word;

/// Warm bytes that each class may keep while idle.
const KEEP_BYTES: usize = 128 << 10;
/// The same for segments. They are freed in batches, so steady traffic must have room to swing by
/// several of the largest without waking the reclaimer.
const KEEP_SEGMENT_BYTES: usize = 256 << 10;

pub(crate) struct Pool<'a> {
    shared: &'a Shared,
    class: &'a Class,
}

// The words of a pool. A count rises before its push and falls after its pop.
pub(crate) const WARM: usize = 0;
pub(crate) const WARM_COUNT: usize = 1;
/// The least `WARM_COUNT` since the reclaimer last looked.
pub(crate) const LOW_WATER: usize = 2;
pub(crate) const COLD: usize = 3;
pub(crate) const COLD_COUNT: usize = 4;
/// How much of the arena has been used.
const ARENA_USED: usize = 5;
const PURGATORY: usize = 6;
const RETIRED: usize = 7;

impl<'a> Pool<'a> {
    pub(crate) fn word(&self, word: usize) -> &'a Word {
        self.shared.at(self.class.pool() + word)
    }

    pub(crate) fn stack(&self, word: usize) -> Stack<'a> {
        Stack::new(self.shared, self.class, self.class.pool() + word)
    }

    /// A count of blocks, clamped to what the arena can hold.
    pub(crate) fn count(&self, word: usize) -> usize {
        self.word(word).load().min(self.class.count.into()) as usize
    }

    pub(crate) fn arena_used(&self) -> usize {
        self.count(ARENA_USED)
    }

    pub(crate) fn bytes_in_use(&self) -> usize {
        let free = self.count(WARM_COUNT) + self.count(COLD_COUNT);
        self.arena_used().saturating_sub(free) * self.class.bytes()
    }

    /// The retired segments, and the counter that says when to look through them.
    pub(crate) fn purgatory(&self) -> (Stack<'a>, &'a Word) {
        (self.stack(PURGATORY), self.word(RETIRED))
    }

    /// Takes at least one block and at most `out.len()`, and returns how many. Payloads' blocks are
    /// taken only while the counted bytes stay within `ceiling`.
    pub(crate) fn take(&self, out: &mut [u32], ceiling: usize) -> Result<usize, Fault> {
        let mut allowed = out.len();
        if self.class.number >= SEGMENT_CLASSES {
            let room = ceiling.saturating_sub(self.shared.counted_bytes());
            allowed = allowed.min(room.checked_div(self.class.bytes()).unwrap_or(0));
        }
        let out = &mut out[..allowed];
        match self.take_warm(out)? {
            0 => self.grow(out),
            taken => Ok(taken),
        }
    }

    pub(crate) fn take_one(&self) -> Result<Block, Fault> {
        let mut index = [0];
        self.take(&mut index, self.shared.layout.limits().memory)?;
        Ok(self.class.block(index[0]))
    }

    pub(crate) fn take_warm(&self, out: &mut [u32]) -> Result<usize, Fault> {
        let taken = self.stack(WARM).pop(out)?;
        if taken != 0 {
            let left = self.word(WARM_COUNT).sub(taken as u64).wrapping_sub(taken as u64);
            if left < self.word(LOW_WATER).load() {
                self.word(LOW_WATER).store(left);
            }
        }
        Ok(taken)
    }

    pub(crate) fn take_cold(&self, out: &mut [u32]) -> Result<usize, Fault> {
        let taken = self.stack(COLD).pop(out)?;
        if taken != 0 {
            self.word(COLD_COUNT).sub(taken as u64);
        }
        Ok(taken)
    }

    #[cold]
    fn grow(&self, out: &mut [u32]) -> Result<usize, Fault> {
        let mut taken = self.take_cold(out)?;
        if taken == 0 {
            let first = self.word(ARENA_USED).add(out.len() as u64);
            for (taken_index, index) in out.iter_mut().zip(first..self.class.count.into()) {
                *taken_index = index as u32;
                taken += 1;
            }
        }
        (taken != 0).then_some(taken).ok_or(Fault::Exhausted)
    }

    pub(crate) fn give(&self, indices: &[u32]) {
        if indices.is_empty() {
            return;
        }
        self.word(WARM_COUNT).add(indices.len() as u64);
        self.stack(WARM).push(indices);
        self.shared.note_freed();
        if self.shared.has_sleepers(SURPLUS) && self.surplus() != 0 {
            self.shared.wake_all(SURPLUS);
        }
    }

    pub(crate) fn past_keep(&self, blocks: usize) -> usize {
        let keep =
            if self.class.number < SEGMENT_CLASSES { KEEP_SEGMENT_BYTES } else { KEEP_BYTES };
        blocks.saturating_sub(keep.checked_div(self.class.bytes()).unwrap_or(0))
    }

    /// Warm blocks beyond those that an idle pool keeps.
    pub(crate) fn surplus(&self) -> usize {
        self.past_keep(self.count(WARM_COUNT))
    }
}

impl Shared {
    #[inline]
    pub(crate) fn pool<'a>(&'a self, class: &'a Class) -> Pool<'a> {
        Pool { shared: self, class }
    }

    /// Returns a block to its pool.
    pub(crate) fn free(&self, block: Block) {
        self.pool(self.layout.class_of(block)).give(&[block.index()]);
    }
}
