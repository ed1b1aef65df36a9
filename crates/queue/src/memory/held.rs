//! A bitmap, outside an enclave, of the payload blocks that it holds.
//!
//! A real enclave is destroyed without running its destructors, so the host needs this to get the
//! blocks back. A block's bit is set after the enclave gets the block, and cleared before it gives
//! the block up. So a sudden end can leak a block, but can never free one twice.
//!
//! A message set aside from a side's channel has no bit: another thread could take and free it
//! before the bit was set. Only [`Side::discard_set_aside`](crate::Side::discard_set_aside) frees
//! those, so an enclave calls that before it ends.

use crate::bits::bitmap_bit;
use crate::region::layout::Block;
use crate::region::shared::Shared;
use crate::sync::Word;

impl Shared {
    /// Makes this view record the blocks that it holds, in the bitmap of `side`.
    pub fn tracking_held_blocks(mut self, side: u32) -> Self {
        self.held_bitmap = Some(self.layout.held_bitmap(side));
        self
    }

    #[inline]
    fn held_bit(&self, block: Block) -> Option<(&Word, u64)> {
        let index = block.index() as usize;
        let at = self.held_bitmap? + self.layout.class_of(block).held_offset + index / 64;
        Some((self.at(at), bitmap_bit(index)))
    }

    #[inline]
    pub(crate) fn note_held(&self, block: Block) {
        if let Some((word, bit)) = self.held_bit(block) {
            word.set_bits(bit);
        }
    }

    #[inline]
    pub(crate) fn note_released(&self, block: Block) {
        if let Some((word, bit)) = self.held_bit(block) {
            word.clear_bits(bit);
        }
    }
}
