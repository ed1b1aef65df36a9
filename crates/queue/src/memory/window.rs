//! A block that one side keeps and writes word by word, while another reads it.

use alloc::sync::Arc;

use crate::fault::Fault;
use crate::region::access::Offset;
use crate::region::layout::Block;
use crate::region::shared::Shared;

/// Words of the region, for reading. The block may since have been freed and reused, so a reader
/// must have its own way to detect that.
pub struct Window {
    shared: Arc<Shared>,
    start: Offset,
    /// One less than the block's words, which are a power of two.
    mask: usize,
}

impl Window {
    fn on(shared: &Arc<Shared>, block: Block) -> Self {
        let (start, words) =
            (shared.layout.start(block), shared.layout.class_of(block).bytes() / 8);
        Self { shared: Arc::clone(shared), start, mask: words - 1 }
    }

    /// The block that a [`Lease`] of this name has, if there is such a block.
    pub fn named(shared: &Arc<Shared>, name: u32) -> Option<Self> {
        Some(Self::on(shared, shared.layout.payload_block(name)?))
    }

    /// The word at `index`, which wraps round the block.
    #[inline(always)]
    pub fn load(&self, index: usize) -> u64 {
        self.shared.at(self.start + (index & self.mask)).load()
    }
}

/// A block of this side's, until it is dropped. It starts with whatever it held before.
pub struct Lease {
    window: Window,
    block: Block,
}

impl Lease {
    /// Takes a block of at least `bytes`, which a message could also hold.
    pub fn new(shared: &Arc<Shared>, bytes: usize) -> Result<Self, Fault> {
        if bytes > shared.layout.limits().payload {
            return Err(Fault::TooLarge(bytes));
        }
        let block = shared.pool(shared.layout.payload_class(bytes)).take_one()?;
        shared.note_held(block);
        Ok(Self { window: Window::on(shared, block), block })
    }

    /// What another side can find it by. It is never zero.
    pub fn name(&self) -> u32 {
        self.block.raw() as u32
    }

    /// Its words, for reading.
    #[inline(always)]
    pub fn window(&self) -> &Window {
        &self.window
    }

    /// Writes the word at `index`, which wraps round the block, after every earlier write.
    #[inline(always)]
    pub fn store(&self, index: usize, word: u64) {
        let Window { shared, start, mask } = &self.window;
        shared.at(*start + (index & mask)).store(word);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.window.shared.note_released(self.block);
        self.window.shared.free(self.block);
    }
}
