//! Bytes in this side's own memory, where they are encrypted and decrypted.

use alloc::vec::Vec;

use fastsgx_queue::{Fault, Payload, INLINE_BYTES};

use crate::wire::Store;
use crate::{Error, Result};

/// The most that is pushed onto a text.
const SPARE: usize = 16;

/// A short one needs no heap.
pub(super) enum CipherBuffer {
    Short([u8; INLINE_BYTES + SPARE], usize),
    Long(Vec<u8>),
}

impl CipherBuffer {
    pub(super) const EMPTY: Self = Self::Short([0; INLINE_BYTES + SPARE], 0);

    /// Becomes the bytes of `store`, copying them out of the region if they lie there. It works in
    /// place, since a CPU stalls if it moves what it has only just written.
    #[inline(always)]
    pub(super) fn take(&mut self, store: &mut Store) -> Result<()> {
        match (&mut *self, store.as_inline()) {
            (Self::Short(bytes, len), Some(inline)) => {
                bytes[..INLINE_BYTES].copy_from_slice(inline);
                *len = store.len();
            }
            _ => *self = Self::Long(Self::take_long(store)?),
        }
        Ok(())
    }

    #[inline(never)]
    fn take_long(store: &mut Store) -> Result<Vec<u8>> {
        let (len, mut bytes) = (store.len(), Vec::new());
        if let Store::Private(own) = store {
            core::mem::swap(own, &mut bytes);
        }
        let missing = len - bytes.len();
        bytes.try_reserve_exact(missing + SPARE).map_err(|_| Error::OutOfMemory)?;
        store.read_into(0, missing, &mut bytes)?;
        store.payload().clear();
        Ok(bytes)
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::Short(bytes, len) => &mut bytes[..*len],
            Self::Long(bytes) => bytes,
        }
    }

    #[inline(always)]
    pub(super) fn push<const N: usize>(&mut self, more: [u8; N]) {
        match self {
            Self::Short(bytes, len) => {
                bytes[*len..*len + N].copy_from_slice(&more);
                *len += N;
            }
            Self::Long(bytes) => bytes.extend_from_slice(&more),
        }
    }

    /// Leaves zeros where the bytes were.
    #[inline(always)]
    pub(super) fn pop<const N: usize>(&mut self) -> Option<[u8; N]> {
        let (rest, mut last) = (self.bytes().len().checked_sub(N)?, [0; N]);
        self.bytes()[rest..rest + N].swap_with_slice(&mut last);
        match self {
            Self::Short(_, len) => *len = rest,
            Self::Long(bytes) => bytes.truncate(rest),
        }
        Some(last)
    }

    /// Undoes `take`, but leaves the bytes private. They must be no more than were taken.
    #[inline(always)]
    pub(super) fn put_back(&mut self, store: &mut Store) {
        match self {
            Self::Short(bytes, len) => *store.payload() = short(bytes, *len),
            Self::Long(bytes) => *store = Store::Private(core::mem::take(bytes)),
        }
    }

    /// Writes the bytes, `tag` and `tail` to an empty payload.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        tag: [u8; 16],
        tail: &[u64],
        payload: &mut Payload,
    ) -> Result<(), Fault> {
        match &*self {
            Self::Short(bytes, len) if payload.as_inline().is_some() => {
                *payload = short(bytes, *len)
            }
            _ => payload.write_at(0, self.bytes())?,
        }
        let tag = u128::from_le_bytes(tag);
        payload.push_word(tag as u64)?;
        payload.push_word((tag >> 64) as u64)?;
        tail.iter().try_for_each(|&word| payload.push_word(word))
    }
}

#[inline(always)]
fn short(bytes: &[u8; INLINE_BYTES + SPARE], len: usize) -> Payload {
    Payload::inline(core::array::from_fn(|place| bytes[place]), len)
}
