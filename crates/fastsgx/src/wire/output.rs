//! Where encoded bytes go.

use serde::Serialize;

use crate::error::UNENCODABLE;
use crate::Result;

/// A message that is being written, or an extension's own buffer.
pub trait Output {
    /// Appends `bytes`.
    fn extend(&mut self, bytes: &[u8]) -> Result<()>;

    /// Runs `write`, and undoes what it wrote if it returns false. It may run twice.
    fn attempt(&mut self, write: impl Fn(&mut Self) -> bool) -> bool;

    /// Appends `bytes`.
    fn extend_from(&mut self, bytes: impl ByteSeq) -> Result<()> {
        bytes.in_chunks(|chunk| self.extend(chunk))
    }

    /// As `extend_from`, except that a message makes a bulk part of a long run.
    fn run_from(&mut self, bytes: impl ByteSeq) -> Result<()> {
        self.extend_from(bytes)
    }
}

/// A sequence of bytes, of a known length.
pub trait ByteSeq {
    /// How many there are.
    fn count(&self) -> usize;
    /// Passes them all to `write`.
    fn in_chunks(self, write: impl FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

impl ByteSeq for &[u8] {
    #[inline(always)]
    fn count(&self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn in_chunks(self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        write(self)
    }
}

/// So many bytes of an iterator.
pub(super) struct Iterated<I>(pub(super) usize, pub(super) I);

impl<I: Iterator<Item = u8>> ByteSeq for Iterated<I> {
    fn count(&self) -> usize {
        self.0
    }

    /// They go through a buffer that stays in the CPU's cache.
    #[inline(never)]
    fn in_chunks(self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        const CHUNK: usize = 2048;
        let Self(mut left, mut bytes) = self;
        let mut buffer = [0; CHUNK];
        while left != 0 {
            let chunk = &mut buffer[..left.min(CHUNK)];
            // Over a slice, the optimizer makes this loop a block copy.
            for byte in &mut *chunk {
                *byte = bytes.next().ok_or(UNENCODABLE)?;
            }
            write(chunk)?;
            left -= chunk.len();
        }
        Ok(())
    }
}

/// Appends the postcard form of `value`.
#[inline(always)]
pub(super) fn postcard<T: Serialize + ?Sized>(value: &T, output: &mut impl Output) -> Result<()> {
    postcard::serialize_with_flavor(value, Flavor(output)).map_err(|_| UNENCODABLE)
}

struct Flavor<'a, O>(&'a mut O);

impl<O: Output> postcard::ser_flavors::Flavor for Flavor<'_, O> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend(bytes).map_err(|_| postcard::Error::SerializeBufferFull)
    }

    #[inline(always)]
    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
