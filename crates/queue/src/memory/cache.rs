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
/// A class is cached only if the memory limit holds this many full shelves of it, since an idle
/// thread keeps what it has cached.
const LEAST_SHELVES: usize = 1024;

#[derive(Clone, Copy, Default)]
struct Shelf {
    len: usize,
    indices: [u32; 2 * BATCH],
}

pub(crate) struct Stock {
    pub(crate) shared: Arc<Shared>,
    /// Never waited for: a payload dropped on another thread meanwhile goes straight to its pool.
    shelves: SpinMutex<[Shelf; CACHED]>,
}

impl Stock {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, shelves: SpinMutex::new([Shelf::default(); CACHED]) }
    }

    #[inline]
    fn with_shelf<T>(&self, class: &Class, work: impl FnOnce(&mut Shelf) -> T) -> Option<T> {
        let shelf = class.number.checked_sub(SEGMENT_CLASSES)?;
        if 2 * BATCH * class.bytes() > self.shared.layout.limits().memory / LEAST_SHELVES {
            return None;
        }
        self.shelves.try_lock()?.get_mut(shelf).map(work)
    }

    /// A block for `bytes`, noted as held.
    pub(crate) fn take(&self, bytes: usize) -> Result<Block, Fault> {
        let shared = &*self.shared;
        if bytes > shared.layout.limits().payload {
            return Err(Fault::TooLarge(bytes));
        }
        let class = shared.layout.payload_class(bytes);
        let cached = self.with_shelf(class, |shelf| {
            if shelf.len == 0 {
                shelf.len = shared.pool(class).take(&mut shelf.indices[..BATCH])?;
                let fresh = &shelf.indices[..shelf.len];
                fresh.iter().for_each(|&index| shared.note_held(class.block(index)));
            }
            shelf.len -= 1;
            Ok(class.block(shelf.indices[shelf.len]))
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
        let cached = self.with_shelf(class, |shelf| {
            if shelf.len == 2 * BATCH {
                self.spill(class, &shelf.indices[BATCH..]);
                shelf.len = BATCH;
            }
            shelf.indices[shelf.len] = block.index();
            shelf.len += 1;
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

impl Drop for Stock {
    fn drop(&mut self) {
        let shelves = *self.shelves.get_mut();
        for (shelf, class) in shelves.iter().zip(self.shared.layout.classes().skip(SEGMENT_CLASSES))
        {
            self.spill(class, &shelf.indices[..shelf.len]);
        }
    }
}
