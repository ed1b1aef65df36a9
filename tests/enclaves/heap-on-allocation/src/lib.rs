//! An actor that keeps blocks of known bytes, in a heap that commits on allocation.

#![no_std]

extern crate alloc;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;

/// Blocks, each under a key that also decides its bytes.
#[fastsgx::interface]
pub trait Blocks {
    /// Replaces a block with one of `len` bytes, and writes the first `written`. Returns whether the
    /// heap had room.
    async fn put(&mut self, key: u32, len: usize, written: usize) -> bool;
    /// Frees a block.
    async fn remove(&mut self, key: u32);
    /// The keys of the blocks that still hold what was written.
    async fn intact(&self) -> Vec<u32>;
    /// The heap's committed bytes, the faults that it served, and the refusals that it met.
    async fn paging(&self) -> (usize, u64, u64);
    /// Frees a block, and then reads its last byte.
    async fn read_after_free(&mut self, key: u32) -> u8;
}

/// The one kind of [`Blocks`].
#[derive(Default)]
pub struct Store(BTreeMap<u32, Vec<u8>>);

fn bytes(key: u32, len: usize) -> impl Iterator<Item = u8> {
    (0..len).map(move |index| ((index + key as usize) % 251) as u8)
}

impl Blocks for Store {
    async fn put(&mut self, key: u32, len: usize, written: usize) -> bool {
        let mut block = Vec::new();
        let has_room = block.try_reserve_exact(len).is_ok();
        if has_room {
            block.extend(bytes(key, written));
            self.0.insert(key, block);
        }
        has_room
    }

    async fn remove(&mut self, key: u32) {
        self.0.remove(&key);
    }

    async fn intact(&self) -> Vec<u32> {
        let is_intact = |key: &u32| self.0[key].iter().copied().eq(bytes(*key, self.0[key].len()));
        self.0.keys().copied().filter(is_intact).collect()
    }

    async fn paging(&self) -> (usize, u64, u64) {
        let stats = fastsgx_heap::stats().expect("this enclave has no heap policy");
        (stats.committed_bytes, stats.faults, stats.refusals)
    }

    #[allow(unsafe_code)]
    async fn read_after_free(&mut self, key: u32) -> u8 {
        let last: *const u8 = self.0[&key].last().expect("the block is empty");
        self.0.remove(&key);
        // SAFETY: none; the enclave is meant to end here.
        unsafe { last.read_volatile() }
    }
}

fastsgx::enclave! { actors: [Store as Blocks] }
