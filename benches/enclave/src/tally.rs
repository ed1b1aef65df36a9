//! The check that every contestant's receiver makes of a stream, so that all do the same work.

/// What one receiver saw of a stream of words.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// How many words there were.
    pub count: u64,
    /// Their sum, wrapping.
    pub sum: u64,
    /// How many differed from their position in the stream.
    pub misplaced: u64,
}

impl Tally {
    /// Counts the next word.
    #[inline]
    pub fn add(&mut self, word: u64) {
        self.misplaced += u64::from(word != self.count);
        self.sum = self.sum.wrapping_add(word);
        self.count += 1;
    }

    /// This tally, for a message.
    pub fn to_bytes(self) -> [u8; 24] {
        let words = [self.count, self.sum, self.misplaced];
        core::array::from_fn(|at| words[at / 8].to_le_bytes()[at % 8])
    }

    /// Undoes [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: [u8; 24]) -> Self {
        let word =
            |index: usize| u64::from_le_bytes(core::array::from_fn(|at| bytes[index * 8 + at]));
        Self { count: word(0), sum: word(1), misplaced: word(2) }
    }
}
