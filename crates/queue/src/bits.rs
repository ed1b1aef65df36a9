//! Packing values into a word.

/// A word with `high` in its upper 32 bits and `low` in its lower 32.
#[inline(always)]
pub(crate) const fn halves(high: u32, low: u32) -> u64 {
    (high as u64) << u32::BITS | low as u64
}

/// The upper 32 bits of `word`.
#[inline(always)]
pub(crate) const fn high_half(word: u64) -> u32 {
    (word >> u32::BITS) as u32
}

/// Bit number `index`, within the word of a bitmap that holds it.
#[inline(always)]
pub(crate) const fn bitmap_bit(index: usize) -> u64 {
    1 << (index % u64::BITS as usize)
}

/// The positions of the set bits of `word`, lowest first.
pub(crate) fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    core::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
