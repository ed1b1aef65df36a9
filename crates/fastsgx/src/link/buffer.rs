//! Encrypted bytes, and the private buffer in which they are encrypted and decrypted.

use alloc::vec::Vec;

use fastsgx_queue::{Payload, INLINE_BYTES};

use super::cipher::TAG_BYTES;
use crate::error::UNENCODABLE;
use crate::wire::{Store, SPARE_BYTES};
use crate::Result;

/// Bytes that a link has encrypted, or that a message says it has. Nothing can decode them: they become
/// values only through a link that finds them authentic.
#[derive(Default)]
pub(crate) struct Ciphertext(Payload);

impl Ciphertext {
    /// Takes the bytes of a received message that says it is encrypted.
    #[inline(always)]
    pub(crate) fn take_from(received: &mut Store) -> Self {
        Self(core::mem::take(received.incoming()))
    }

    /// The bytes, to send.
    #[inline(always)]
    pub(crate) fn payload(&mut self) -> &mut Payload {
        &mut self.0
    }
}

const SHORT_BYTES: usize = INLINE_BYTES + SPARE_BYTES;

/// Bytes in this side's own memory, where the host can neither read the plaintext nor change the
/// ciphertext while it is checked. At most `SPARE_BYTES` are ever pushed.
pub(super) enum CipherBuffer {
    /// This many bytes, which need no heap.
    Short([u8; SHORT_BYTES], usize),
    Long(Vec<u8>),
}

impl CipherBuffer {
    pub(super) const EMPTY: Self = Self::Short([0; SHORT_BYTES], 0);

    /// Fills an empty buffer with the bytes of `store`. It works in place, since a CPU stalls if it moves
    /// what it has only just written.
    #[inline(always)]
    pub(super) fn load(&mut self, store: &mut Store) -> Result<()> {
        match (&mut *self, store.as_inline()) {
            (Self::Short(bytes, len), Some(inline)) => {
                bytes[..INLINE_BYTES].copy_from_slice(inline);
                *len = store.len();
            }
            _ => *self = Self::Long(store.take_vec()?),
        }
        Ok(())
    }

    /// Fills an empty buffer with bytes to decrypt.
    #[inline(always)]
    pub(super) fn load_ciphertext(&mut self, ciphertext: Ciphertext) -> Result<()> {
        self.load(&mut Store::received(ciphertext.0))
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

    /// Takes the last `N` bytes, and leaves zeros where they were.
    #[inline(always)]
    pub(super) fn pop<const N: usize>(&mut self) -> Option<[u8; N]> {
        let rest = self.bytes().len().checked_sub(N)?;
        let mut last = [0; N];
        self.bytes()[rest..rest + N].swap_with_slice(&mut last);
        match self {
            Self::Short(_, len) => *len = rest,
            Self::Long(bytes) => bytes.truncate(rest),
        }
        Some(last)
    }

    /// After decrypting: moves the bytes to `store`, in private. They must be no more than were loaded.
    #[inline(always)]
    pub(super) fn store_plaintext(&mut self, store: &mut Store) {
        *store = match self {
            Self::Short(bytes, len) => Store::inline(first_bytes(bytes), *len),
            Self::Long(bytes) => Store::from_vec(core::mem::take(bytes)),
        };
    }

    /// After encrypting: writes the bytes, `tag` and `tail` to `out`, which is empty and has room for them.
    #[inline(always)]
    pub(super) fn store_ciphertext(
        &mut self,
        tag: [u8; TAG_BYTES],
        tail: &[u64],
        out: &mut Ciphertext,
    ) -> Result<()> {
        let out = &mut out.0;
        match &*self {
            Self::Short(bytes, len) if out.as_inline().is_some() => {
                *out = Payload::inline(first_bytes(bytes), *len)
            }
            _ => out.write_at(0, self.bytes()).map_err(|_| UNENCODABLE)?,
        }
        let tag = u128::from_le_bytes(tag);
        let mut push = |word| out.push_word(word).map_err(|_| UNENCODABLE);
        push(tag as u64)?;
        push((tag >> u64::BITS) as u64)?;
        tail.iter().try_for_each(|&word| push(word))
    }
}

#[inline(always)]
fn first_bytes(bytes: &[u8; SHORT_BYTES]) -> [u8; INLINE_BYTES] {
    core::array::from_fn(|index| bytes[index])
}
