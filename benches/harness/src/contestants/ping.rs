//! The bytes that a ping carries.

use bench_enclave::digest;

/// A payload in the caller's own memory.
pub(super) struct Ping(Vec<u8>);

impl Ping {
    pub(super) fn new(len: usize) -> Self {
        Self((0..len).map(|at| at as u8).collect())
    }

    /// Marks both ends with `number`, so that a stale or short copy has the wrong digest. Returns
    /// the bytes and the right digest.
    #[inline]
    pub(super) fn stamped(&mut self, number: u64) -> (&[u8], u64) {
        if let Some(first) = self.0.first_chunk_mut() {
            *first = number.to_le_bytes();
        }
        if let Some(last) = self.0.last_chunk_mut() {
            *last = number.to_le_bytes();
        }
        (&self.0, digest(&self.0))
    }
}
