//! Encrypted bytes, and the private buffer in which they are encrypted and decrypted.
//!
//! Both work in place, in the store that has the plaintext. A message of up to a cell's bytes then needs no heap.

use fastsgx_queue::{CallPayload, Payload};

use super::cipher::TAG_BYTES;
use crate::wire::{Carrier, Store};
use crate::Result;

/// Bytes that a link has encrypted, on their way out.
pub(crate) struct Ciphertext<'a> {
    store: &'a mut Store,
    /// Where they go if their carrier has no room for them.
    room: Payload,
}

impl<'a> Ciphertext<'a> {
    /// For a store whose bytes have just been encrypted.
    #[inline(always)]
    pub(super) fn new(store: &'a mut Store, room: Payload) -> Self {
        Self { store, room }
    }

    /// The bytes, to send in `carrier`.
    #[inline(always)]
    pub(crate) fn payload(&mut self, carrier: Carrier) -> Result<&mut CallPayload> {
        self.store.disclose_encrypted(carrier, &mut self.room)
    }
}

/// A store's bytes and some room after them, where the host cannot read them.
pub(super) struct CipherBuffer<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl<'a> CipherBuffer<'a> {
    /// The bytes of `store`, to which exactly `extra` more will be added.
    #[inline(always)]
    pub(super) fn new(store: &'a mut Store, extra: usize) -> Result<Self> {
        let bytes = store.make_private(extra)?;
        Ok(Self { len: bytes.len() - extra, bytes })
    }

    #[inline(always)]
    pub(super) fn bytes(&mut self) -> &mut [u8] {
        &mut self.bytes[..self.len]
    }

    #[inline(always)]
    pub(super) fn push<const N: usize>(&mut self, more: [u8; N]) {
        self.bytes[self.len..][..N].copy_from_slice(&more);
        self.len += N;
    }

    /// Takes the last word. The store still has it, unless it is overwritten.
    #[inline(always)]
    pub(super) fn pop_word(&mut self) -> Option<u64> {
        self.pop(8)?.try_into().map(u64::from_le_bytes).ok()
    }

    /// The same for a tag. As an array, the compiler would move it in five pieces.
    #[inline(always)]
    pub(super) fn pop_tag(&mut self) -> Option<u128> {
        self.pop(TAG_BYTES)?.try_into().map(u128::from_le_bytes).ok()
    }

    #[inline(always)]
    fn pop(&mut self, len: usize) -> Option<&[u8]> {
        self.len = self.len.checked_sub(len)?;
        self.bytes.get(self.len..self.len + len)
    }
}

/// After decrypting: takes the bytes in which the tag came off the end of `store`.
#[inline(always)]
pub(super) fn remove_tag(store: &mut Store) {
    store.pop::<TAG_BYTES>();
}
