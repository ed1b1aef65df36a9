//! A payload that travels in its slot, as a plain value.

use super::entry::{bytes_of, words_of, INLINE_BYTES};

/// Up to [`INLINE_BYTES`] bytes. Unlike a [`Payload`](crate::Payload), they own nothing and can stay in
/// registers.
#[derive(Clone, Copy, Default)]
pub struct InlineBytes {
    words: [u64; INLINE_BYTES / 8],
    len: usize,
}

impl InlineBytes {
    /// The first `len` bytes of `words`. The rest must be zeros if they are to be sent.
    #[inline(always)]
    pub fn from_words(words: [u64; INLINE_BYTES / 8], len: usize) -> Self {
        Self { words, len: len.min(INLINE_BYTES) }
    }

    /// The same, from bytes.
    #[inline(always)]
    pub fn new(bytes: &[u8; INLINE_BYTES], len: usize) -> Self {
        Self::from_words(words_of(bytes), len)
    }

    /// The bytes and their padding.
    #[inline(always)]
    pub fn words(self) -> [u64; INLINE_BYTES / 8] {
        self.words
    }

    /// The bytes and their padding.
    #[inline(always)]
    pub fn padded(self) -> [u8; INLINE_BYTES] {
        bytes_of(self.words)
    }

    /// How many bytes there are.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are none.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}
