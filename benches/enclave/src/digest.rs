//! The check that every contestant's receiver makes of a payload, so that all do the same work.

/// Combines a payload's length with its first and last words, which the sender changes each time.
/// Reading all of it would cost as much as the copy that is being measured.
#[inline]
pub fn digest(bytes: &[u8]) -> u64 {
    let word = |chunk: Option<&[u8; 8]>| chunk.map_or(0, |chunk| u64::from_le_bytes(*chunk));
    word(bytes.first_chunk()) ^ word(bytes.last_chunk()).rotate_left(32) ^ bytes.len() as u64
}
