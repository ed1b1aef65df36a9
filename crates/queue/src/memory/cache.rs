//! One thread's cache of small payload blocks.
//!
//! Blocks mostly flow one way, from a sender to a receiver. Without a cache, both would fight over
//! the top of the free stack for every message; with one, they meet there once a batch.

use alloc::sync::Arc;

use spin::mutex::SpinMutex;

use crate::fault::Fault;
use crate::region::layout::{scaled, Block, Class, SEGMENT_CLASSES};
use crate::region::shared::Shared;

/// The classes that are cached: 128 bytes to 8 KiB.
const CACHED: usize = scaled(7, 0);
const BATCH: usize = 8;
/// A class is cached only if the memory limit holds this many full bins of it, since an idle
/// thread keeps what it has cached.
const MIN_BINS: usize = 1024;

/// The cached blocks of one class.
#[derive(Clone, Copy, Default)]
struct Bin {
    len: usize,
    indices: [u32; 2 * BATCH],
}

pub(crate) struct BlockCache {
    pub(crate) shared: Arc<Shared>,
    /// Nobody waits for this lock. A thread that finds it taken uses the pool directly.
    bins: SpinMutex<[Bin; CACHED]>,
}

impl BlockCache {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, bins: SpinMutex::new([Bin::default(); CACHED]) }
    }

    #[inline]
    fn with_bin<T>(&self, class: &Class, work: impl FnOnce(&mut Bin) -> T) -> Option<T> {
        let bin = class.number.checked_sub(SEGMENT_CLASSES)?;
        if 2 * BATCH * class.bytes() > self.shared.layout.limits().memory / MIN_BINS {
            return None;
        }
        self.bins.try_lock()?.get_mut(bin).map(work)
    }

    /// A block for `bytes`, noted as held.
    pub(crate) fn take(&self, bytes: usize) -> Result<Block, Fault> {
        let shared = &*self.shared;
        if bytes > shared.layout.limits().payload {
            return Err(Fault::TooLarge(bytes));
        }
        let class = shared.layout.payload_class(bytes);
        let cached = self.with_bin(class, |bin| {
            if bin.len == 0 {
                bin.len = shared.pool(class).take(&mut bin.indices[..BATCH])?;
                let fresh = &bin.indices[..bin.len];
                fresh.iter().for_each(|&index| shared.note_held(class.block(index)));
            }
            bin.len -= 1;
            Ok(class.block(bin.indices[bin.len]))
        });
        cached.unwrap_or_else(|| {
            let block = shared.pool(class).take_one()?;
            shared.note_held(block);
            Ok(block)
        })
    }

    /// Takes back a block that is noted as held.
    pub(crate) fn give(&self, block: Block) {
        let class = self.shared.layout.class_of(block);
        let cached = self.with_bin(class, |bin| {
            if bin.len == 2 * BATCH {
                self.spill(class, &bin.indices[BATCH..]);
                bin.len = BATCH;
            }
            bin.indices[bin.len] = block.index();
            bin.len += 1;
        });
        if cached.is_none() {
            self.spill(class, &[block.index()]);
        }
    }

    fn spill(&self, class: &Class, indices: &[u32]) {
        indices.iter().for_each(|&index| self.shared.note_released(class.block(index)));
        self.shared.pool(class).give(indices);
    }
}

impl Drop for BlockCache {
    fn drop(&mut self) {
        let bins = *self.bins.get_mut();
        for (bin, class) in bins.iter().zip(self.shared.layout.classes().skip(SEGMENT_CLASSES)) {
            self.spill(class, &bin.indices[..bin.len]);
        }
    }
}
