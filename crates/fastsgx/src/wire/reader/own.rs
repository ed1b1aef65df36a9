//! What an extension reads with: bytes that are in this side's own memory already, under the same
//! limits as any message.

use alloc::vec::Vec;

use super::Reader;
use crate::error::UNDECODABLE;

use crate::{Error, Result};

impl<'a> Reader<'a> {
    /// How many bytes of the head are left.
    #[inline]
    pub fn left(&self) -> usize {
        self.head.len()
    }

    /// Takes the next `len` bytes of the head.
    #[inline]
    pub fn raw(&mut self, len: usize) -> Result<&'a [u8]> {
        let taken = self.head.get(..len).ok_or(UNDECODABLE)?;
        self.head = &self.head[len..];
        Ok(taken)
    }

    /// Counts an item of `bytes` against what the message may decode into.
    #[inline]
    pub fn charge(&mut self, bytes: usize) -> Result<()> {
        self.budget.spend(bytes)
    }

    /// Reads a `Vec<u8>`, or refuses one of more than `limit` bytes without copying it.
    #[inline]
    pub fn bytes_within(&mut self, limit: usize) -> Result<Vec<u8>> {
        match self.value()? {
            len if len > limit => Err(Error::TooLarge { len, limit }),
            len => self.run_to_vec(len),
        }
    }
}
