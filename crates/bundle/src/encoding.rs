//! Writing and reading the words and lists that a graph's values are made of.

use alloc::vec::Vec;
use core::any::Any;

use fastsgx::__private::codegen::Reader;
use fastsgx::__private::extension::heap;
use fastsgx::{Error, Failure, Result};

use crate::error::failed;
use crate::word::{self, Kind};

pub(crate) const UNDECODABLE: Error = failed(Failure::Undecodable);
pub(crate) const UNENCODABLE: Error = failed(Failure::Unencodable);

/// The bytes of a count or a length.
pub(crate) const COUNT_BYTES: usize = 4;

/// An allocation smaller than this is made without checking the heap's reserve.
pub(crate) const UNCHECKED_BYTES: usize = 8 << 10;

/// Bytes that are being written, up to a limit.
pub struct Sink<'a> {
    pub(crate) bytes: &'a mut Vec<u8>,
    /// At most `u32::MAX`, so that every count and length fits.
    pub(crate) limit: usize,
}

impl Sink<'_> {
    #[inline]
    fn reserve(&mut self, more: usize) -> Result<()> {
        match self.bytes.len().saturating_add(more) {
            len if len > self.limit => Err(Error::TooLarge { len, limit: self.limit }),
            len if len <= self.bytes.capacity() => Ok(()),
            // Growing must leave the runtime's reserve of heap free.
            len => {
                match self.bytes.try_reserve(more).is_ok()
                    && (len < UNCHECKED_BYTES || heap::has_room(0))
                {
                    true => Ok(()),
                    false => Err(Error::OutOfMemory),
                }
            }
        }
    }

    #[inline]
    pub(crate) fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        self.reserve(bytes.len()).map(|()| self.bytes.extend_from_slice(bytes))
    }

    #[inline]
    pub(crate) fn word(&mut self, kind: Kind, word: u64) -> Result<()> {
        self.extend(&word.to_le_bytes()[..kind.width()])
    }

    /// Writes a list. `put` writes an item that is not a word.
    #[inline]
    pub(crate) fn list<T: 'static>(
        &mut self,
        items: &[T],
        put: impl Fn(&T, &mut Self) -> Result<()>,
    ) -> Result<()> {
        self.word(Kind::U32, items.len() as u64)?;
        let Some(width) = Kind::of::<T>().map(Kind::width) else {
            return items.iter().try_for_each(|item| put(item, self));
        };
        let start = self.bytes.len();
        self.reserve(items.len().saturating_mul(width))?;
        self.bytes.resize(start + items.len() * width, 0);
        for (out, item) in self.bytes[start..].chunks_exact_mut(width).zip(items) {
            out.copy_from_slice(&word::pack(item).unwrap_or(0).to_le_bytes()[..width]);
        }
        Ok(())
    }
}

#[inline]
pub(crate) fn take_word<T: 'static>(reader: &mut Reader<'_>) -> Result<T> {
    let kind = Kind::of::<T>().ok_or(UNDECODABLE)?;
    kind.read(reader.raw(kind.width())?).and_then(word::unpack).ok_or(UNDECODABLE)
}

/// Reads a list. `take` reads an item that is not a word.
#[inline]
pub(crate) fn take_list<T: 'static>(
    reader: &mut Reader<'_>,
    take: impl Fn(&mut Reader<'_>) -> Result<T>,
) -> Result<Vec<T>> {
    let (count, mut items) = (take_word::<u32>(reader)? as usize, Vec::new());
    if let Some(kind) = Kind::of::<T>() {
        let bytes = reader.raw(count.saturating_mul(kind.width()))?;
        items.try_reserve_exact(count).map_err(|_| Error::OutOfMemory)?;
        if let Some(plain) = (&mut items as &mut dyn Any).downcast_mut::<Vec<u8>>() {
            plain.extend_from_slice(bytes);
        } else {
            let words = bytes.chunks_exact(kind.width());
            items.extend(words.filter_map(|bytes| word::unpack::<T>(kind.read(bytes)?)));
        }
        return Ok(items);
    }
    for _ in 0..count {
        reader.charge(core::mem::size_of::<T>())?;
        let item = take(reader)?;
        items.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        items.push(item);
    }
    Ok(items)
}
