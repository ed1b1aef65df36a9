//! A record, outside an enclave, of the payload blocks that it holds.
//!
//! A real enclave is destroyed without running its destructors, so the host needs this to get the
//! blocks back. It has a bit for each block. The bit is set after the enclave gets the block and
//! cleared before it lets go, so a sudden end can leak a block but never free one twice.
//!
//! A message set aside from a side's channel has no bit: another thread could take and free it
//! before the bit was set. Only [`Side::discard_set_aside`](crate::Side::discard_set_aside) frees
//! those, so an enclave calls that before it ends.

use crate::layout::{Block, SEGMENT_CLASSES};
use crate::sync::{ones, Word};
use crate::Shared;

impl Shared {
    /// Makes this view record what it holds, in the ledger of side `side`.
    pub fn with_ledger(mut self, side: u32) -> Self {
        self.ledger = Some(self.layout.ledger(side));
        self
    }

    #[inline]
    fn ledger_bit(&self, block: Block) -> Option<(&Word, u64)> {
        let index = block.index() as usize;
        let at = self.ledger? + self.layout.class_of(block).ledger + index / 64;
        Some((self.at(at), 1 << (index % 64)))
    }

    #[inline]
    pub(crate) fn note_held(&self, block: Block) {
        if let Some((word, bit)) = self.ledger_bit(block) {
            word.set_bits(bit);
        }
    }

    #[inline]
    pub(crate) fn note_released(&self, block: Block) {
        if let Some((word, bit)) = self.ledger_bit(block) {
            word.clear_bits(bit);
        }
    }

    /// Frees every block in the ledger of `side`, which must run no more code.
    pub fn sweep_ledger(&self, side: u32) {
        for class in self.layout.classes().skip(SEGMENT_CLASSES) {
            let pool = self.pool(class);
            let carved = pool.carved();
            for first in (0..carved).step_by(64) {
                let word = self.at(self.layout.ledger(side) + class.ledger + first / 64);
                // Reading first leaves an untouched page untouched.
                let held = if word.load() == 0 { 0 } else { word.swap(0) };
                for index in ones(held).map(|bit| first + bit).filter(|&index| index < carved) {
                    pool.give(&[index as u32]);
                }
            }
        }
    }
}
