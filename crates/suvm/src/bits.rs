//! A set of small numbers.

use alloc::boxed::Box;
use core::mem::size_of_val;
use core::ops::Range;

use crate::{heap, Result};

/// A set that gives up its lowest number first, and never allocates once it is made.
#[derive(Default)]
pub(crate) struct Bits {
    words: Box<[u64]>,
    /// The words before this one are zero.
    first: u32,
    count: u32,
}

impl Bits {
    /// An empty set, for numbers below `bound`.
    pub(crate) fn new(bound: usize) -> Result<Self> {
        Ok(Self { words: heap::filled(bound.div_ceil(64), || 0)?, first: 0, count: 0 })
    }

    /// All the numbers below `bound`.
    pub(crate) fn full(bound: usize) -> Result<Self> {
        let mut bits = Self::new(bound)?;
        bits.words[..bound / 64].fill(u64::MAX);
        bits.count = (bound / 64 * 64) as u32;
        bits.insert_all(bound / 64 * 64..bound);
        Ok(bits)
    }

    pub(crate) fn count(&self) -> usize {
        self.count as usize
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    pub(crate) fn insert(&mut self, number: usize) {
        let (word, bit) = (&mut self.words[number / 64], 1 << (number % 64));
        self.count += u32::from(*word & bit == 0);
        *word |= bit;
        self.first = self.first.min((number / 64) as u32);
    }

    pub(crate) fn insert_all(&mut self, numbers: Range<usize>) {
        numbers.for_each(|number| self.insert(number));
    }

    pub(crate) fn remove(&mut self, number: usize) {
        let (word, bit) = (&mut self.words[number / 64], 1 << (number % 64));
        self.count -= u32::from(*word & bit != 0);
        *word &= !bit;
    }

    pub(crate) fn min(&mut self) -> Option<usize> {
        if self.count == 0 {
            return None;
        }
        self.first += self.words[self.first as usize..].iter().position(|&word| word != 0)? as u32;
        let first = self.first as usize;
        Some(first * 64 + self.words[first].trailing_zeros() as usize)
    }

    pub(crate) fn pop(&mut self) -> Option<usize> {
        let number = self.min()?;
        self.remove(number);
        Some(number)
    }
}
