//! How a cache lies in the region.
//!
//! ```text
//! the floor, on a line of its own | for each slot: stamp, lengths, the key's words, the answer's
//! ```
//!
//! An entry counts only if its stamp is above the floor. To write one, the enclave makes the stamp
//! zero, writes the rest, and stores a stamp greater than any before. So a reader that finds the same
//! stamp before and after has read one whole entry.

use fastsgx::backend::memo::PrivateValues;

pub(super) const FLOOR: usize = 0;
const FIRST_SLOT: usize = 8;

// The words of a slot.
pub(super) const STAMP: usize = 0;
pub(super) const LENGTHS: usize = 1;
pub(super) const BODY: usize = 2;

/// The size and the policy of a cache.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) slots: usize,
    /// The most words of a key and its answer.
    pub(super) body: usize,
    /// Whether a hit keeps an entry for longer.
    pub(super) by_use: bool,
}

impl Plan {
    pub(super) const fn new(slots: usize, bytes: usize, by_use: bool) -> Self {
        assert!(matches!(slots, 1..=65_536), "a cache has 1 to 65,536 entries");
        assert!(matches!(bytes, 8..=32_768), "a cache's entry has 8 to 32,768 bytes");
        Self { slots, body: bytes / 8, by_use }
    }

    #[inline(always)]
    pub(super) fn start(self, slot: usize) -> usize {
        FIRST_SLOT + slot * (BODY + self.body)
    }
}

/// The lengths of a key or an answer that fits a slot. A slot has the key's, then the answer's.
#[inline(always)]
pub(super) fn lengths(bytes: &PrivateValues) -> u32 {
    (bytes.head_len() as u32) << 16 | bytes.bytes().len() as u32
}

/// How many words go with those lengths.
#[inline(always)]
pub(super) fn count(lengths: u32) -> usize {
    usize::from(lengths as u16).div_ceil(8)
}

/// The bytes as words, with zeros after the last.
#[inline(always)]
pub(super) fn words(bytes: &PrivateValues) -> impl Iterator<Item = u64> + '_ {
    bytes.bytes().chunks(8).map(|chunk| match chunk.try_into() {
        Ok(whole) => u64::from_le_bytes(whole),
        Err(_) => chunk.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    })
}

/// Never zero. It has no key, since two keys with one hash only share a slot.
#[inline(always)]
pub(super) fn hash(key: &PrivateValues) -> u64 {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let mix = |hash: u64, word| {
        let product = u128::from(hash ^ word) * u128::from(GOLDEN);
        (product >> 64) as u64 ^ product as u64
    };
    words(key).fold(GOLDEN ^ u64::from(lengths(key)), mix) | 1
}
