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

    /// A block for `bytes`, noted as held. It is refused if the region's use would pass `ceiling`.
    pub(crate) fn take(&self, bytes: usize, ceiling: usize) -> Result<Block, Fault> {
        let shared = &*self.shared;
        if bytes > shared.layout.limits().payload {
            return Err(Fault::TooLarge(bytes));
        }
        let class = shared.layout.payload_class(bytes);
        let cached = self.with_bin(class, |bin| {
            if bin.len == 0 {
                // Blocks that would only lie in the cache never pass the limit.
                let within = ceiling.min(shared.layout.limits().memory);
                bin.len = shared.pool(class).take(&mut bin.indices[..BATCH], within)?;
                let fresh = &bin.indices[..bin.len];
                fresh.iter().for_each(|&index| shared.note_held(class.block(index)));
            }
            bin.len -= 1;
            Ok(class.block(bin.indices[bin.len]))
        });
        if let Some(taken) = cached.filter(|taken| *taken != Err(Fault::Exhausted)) {
            return taken;
        }
        let mut index = [0];
        shared.pool(class).take(&mut index, ceiling)?;
        shared.note_held(class.block(index[0]));
        Ok(class.block(index[0]))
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

    /// Gives every cached block back to its pool.
    pub(crate) fn flush(&self) {
        let Some(mut bins) = self.bins.try_lock() else { return };
        for (bin, class) in bins.iter_mut().zip(self.shared.layout.classes().skip(SEGMENT_CLASSES))
        {
            let len = core::mem::take(&mut bin.len);
            self.spill(class, &bin.indices[..len]);
        }
    }

    fn spill(&self, class: &Class, indices: &[u32]) {
        indices.iter().for_each(|&index| self.shared.note_released(class.block(index)));
        self.shared.pool(class).give(indices);
    }
}

impl Drop for BlockCache {
    fn drop(&mut self) {
        self.flush();
    }
}
