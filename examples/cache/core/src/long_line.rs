//! A retrieval whose line is longer than a session's input buffer.
//!
//! Clients send the whole line before they read anything. A server that answered key by key would fill
//! the socket and wait, while the client waited to send. So, as in memcached, no key is answered until
//! the line has ended. Until then the line is kept in pieces, which all sessions draw from one budget.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use crate::{reserved, OutOfMemory, Store};

/// What each piece counts as. It is the size of a session's input buffer.
pub(crate) const PIECE_BYTES: usize = 16 << 10;
/// The most that one line may take. It holds 130,000 of the longest keys.
const MAX_LINE_BYTES: usize = 32 << 20;
/// The most that the long lines of all sessions take. One client can use only half of it.
pub const LONG_LINES_BYTES: usize = 2 * MAX_LINE_BYTES;

/// The start of a line. No key is split between two pieces.
#[derive(Default)]
pub(crate) struct LongLine {
    pieces: VecDeque<Vec<u8>>,
    /// How much of the first piece has been served.
    used: usize,
}

impl LongLine {
    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Keeps the whole keys at the start of `input`, and returns how many bytes they are.
    pub(crate) fn push(&mut self, store: &mut Store, input: &[u8]) -> Result<usize, OutOfMemory> {
        if self.pieces.len() * PIECE_BYTES >= MAX_LINE_BYTES
            || store.long_line_pieces * PIECE_BYTES >= LONG_LINES_BYTES
        {
            return Err(OutOfMemory);
        }
        // With no space it is all one key, which is refused in its turn for being too long.
        let len = input.iter().rposition(|&byte| byte == b' ').map_or(input.len(), |end| end + 1);
        let mut piece = reserved(len)?;
        piece.extend_from_slice(&input[..len]);
        self.pieces.try_reserve(1).map_err(|_| OutOfMemory)?;
        self.pieces.push_back(piece);
        store.long_line_pieces += 1;
        Ok(len)
    }

    /// What is left of the first piece.
    pub(crate) fn front(&self) -> Option<&[u8]> {
        self.pieces.front().map(|piece| &piece[self.used..])
    }

    /// Uses up `count` bytes of the [`front`](Self::front), and frees that piece if they are its last.
    pub(crate) fn consume(&mut self, store: &mut Store, count: usize) {
        self.used += count;
        if self.front().is_some_and(<[u8]>::is_empty) {
            self.pieces.pop_front();
            self.used = 0;
            store.long_line_pieces -= 1;
        }
        if self.is_empty() {
            self.clear(store);
        }
    }

    /// Frees all of it.
    pub(crate) fn clear(&mut self, store: &mut Store) {
        store.long_line_pieces -= core::mem::take(self).pieces.len();
    }
}
