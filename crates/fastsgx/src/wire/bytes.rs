//! Where encoded values lie: in this side's own memory, or where the host can reach them.
//!
//! The fields here are private, so the compiler checks that private bytes become shared only through
//! [`Store::disclose`], which needs a [`ClearPermit`]. Encrypted bytes are `link::Ciphertext`.

use alloc::vec::Vec;

use fastsgx_queue::{Payload, INLINE_BYTES};

use crate::error::{UNDECODABLE, UNENCODABLE};
use crate::privacy::ClearPermit;
use crate::{Error, Result};

/// The most that a link adds to a plaintext. Private bytes have that much room to spare.
pub(crate) const SPARE_BYTES: usize = 16;

/// Bytes in this side's own memory.
pub(crate) struct PrivateBytes(Private);

enum Private {
    /// A payload that has no block in the region. It holds a few bytes itself.
    Inline(Payload),
    Heap(Vec<u8>),
}

/// Bytes that the host has seen or may see. It may be changing them, so every read copies.
#[derive(Default)]
pub(crate) struct SharedBytes(Payload);

pub(crate) enum Store {
    Private(PrivateBytes),
    Shared(SharedBytes),
}

/// What holds the bytes of a store, whoever can see them.
enum Repr<P, V> {
    Payload(P),
    Vec(V),
}

impl Store {
    /// No bytes.
    pub(super) const EMPTY: Self = Self::Private(PrivateBytes(Private::Heap(Vec::new())));
    /// The first `len` of `bytes`, in private. The rest must be zeros.
    #[inline(always)]
    pub(crate) fn inline(bytes: [u8; INLINE_BYTES], len: usize) -> Self {
        Self::Private(PrivateBytes(Private::Inline(Payload::inline(bytes, len))))
    }

    /// `bytes`, in private.
    pub(crate) fn from_vec(bytes: Vec<u8>) -> Self {
        Self::Private(PrivateBytes(Private::Heap(bytes)))
    }

    /// Room for `capacity` private bytes.
    pub(crate) fn private(capacity: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        let room = bytes.try_reserve_exact(capacity.saturating_add(SPARE_BYTES));
        room.map(|()| Self::from_vec(bytes)).map_err(|_| Error::OutOfMemory)
    }

    /// An empty payload, for values to be encoded into where the host can read them.
    pub(crate) fn shared(payload: Payload, _: ClearPermit) -> Self {
        Self::received(payload)
    }

    /// The bytes of a message that has been received.
    #[inline(always)]
    pub(crate) fn received(payload: Payload) -> Self {
        Self::Shared(SharedBytes(payload))
    }

    /// The payload to receive a message into, or that one was received into. Private bytes are dropped
    /// first, so this never gives them away.
    #[inline(always)]
    pub(crate) fn incoming(&mut self) -> &mut Payload {
        loop {
            match self {
                Self::Shared(SharedBytes(payload)) => return payload,
                Self::Private(_) => *self = Self::Shared(SharedBytes::default()),
            }
        }
    }

    /// Frees the bytes.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.incoming().clear();
    }

    /// The bytes as a payload to send in the clear, with room for `extra` more. `allocate` gives an empty
    /// payload of some capacity, if they have to move.
    #[inline(always)]
    pub(crate) fn disclose(
        &mut self,
        extra: usize,
        _: ClearPermit,
        allocate: impl FnOnce(usize) -> Result<Payload>,
    ) -> Result<&mut Payload> {
        let needed = self.len() + extra;
        if !matches!(self.repr(), Repr::Payload(payload) if extra == 0 || payload.capacity() >= needed)
        {
            self.move_to(allocate(needed)?)?;
        }
        match self.repr_mut() {
            Repr::Payload(payload) => Ok(payload),
            Repr::Vec(_) => Err(UNENCODABLE),
        }
    }

    #[inline(never)]
    fn move_to(&mut self, payload: Payload) -> Result<()> {
        let (len, mut moved) = (self.len(), Self::received(payload));
        if let Repr::Vec(bytes) = self.repr() {
            moved.append(bytes)?;
        }
        for offset in (moved.len()..len).step_by(1024) {
            let chunk = &mut [0; 1024][..(len - offset).min(1024)];
            self.read_at(offset, chunk)?;
            moved.append(chunk)?;
        }
        *self = moved;
        Ok(())
    }

    #[inline(always)]
    fn repr(&self) -> Repr<&Payload, &Vec<u8>> {
        match self {
            Self::Shared(SharedBytes(payload))
            | Self::Private(PrivateBytes(Private::Inline(payload))) => Repr::Payload(payload),
            Self::Private(PrivateBytes(Private::Heap(bytes))) => Repr::Vec(bytes),
        }
    }

    #[inline(always)]
    fn repr_mut(&mut self) -> Repr<&mut Payload, &mut Vec<u8>> {
        match self {
            Self::Shared(SharedBytes(payload))
            | Self::Private(PrivateBytes(Private::Inline(payload))) => Repr::Payload(payload),
            Self::Private(PrivateBytes(Private::Heap(bytes))) => Repr::Vec(bytes),
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self.repr() {
            Repr::Payload(payload) => payload.len(),
            Repr::Vec(bytes) => bytes.len(),
        }
    }

    /// The bytes and then zeros, if they are few enough to be held here, out of the host's reach.
    #[inline(always)]
    pub(crate) fn as_inline(&self) -> Option<&[u8; INLINE_BYTES]> {
        match self.repr() {
            Repr::Payload(payload) => payload.as_inline(),
            Repr::Vec(_) => None,
        }
    }

    /// The bytes, unless they are in the region.
    #[cfg(feature = "bundle")]
    #[inline(always)]
    pub(crate) fn as_slice(&self) -> Option<&[u8]> {
        match self.repr() {
            Repr::Payload(payload) => payload.as_inline()?.get(..payload.len()),
            Repr::Vec(bytes) => Some(bytes),
        }
    }

    /// Becomes the first `len` bytes of the words that `word` gives, in private. They must fit inline.
    #[cfg(feature = "bundle")]
    #[inline(always)]
    pub(crate) fn set_inline(&mut self, len: usize, word: impl Fn(usize) -> u64) {
        *self = Self::inline([0; INLINE_BYTES], 0);
        let Repr::Payload(payload) = self.repr_mut() else { return };
        (0..len.div_ceil(8)).for_each(|index| _ = payload.push_word(word(index)));
        if len % 8 != 0 {
            payload.truncate(len);
        }
    }

    /// Takes the bytes, as a vector with room for [`SPARE_BYTES`] more.
    pub(crate) fn take_vec(&mut self) -> Result<Vec<u8>> {
        let len = self.len();
        let mut bytes = match self.repr_mut() {
            Repr::Payload(_) => Vec::new(),
            Repr::Vec(bytes) => core::mem::take(bytes),
        };
        let missing = len - bytes.len();
        bytes.try_reserve_exact(missing + SPARE_BYTES).map_err(|_| Error::OutOfMemory)?;
        self.read_into(0, missing, &mut bytes)?;
        self.clear();
        Ok(bytes)
    }

    pub(crate) fn read_at(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        match self.repr() {
            Repr::Payload(payload) => payload.read_at(offset, out).map_err(|_| UNDECODABLE),
            Repr::Vec(bytes) => {
                let part = bytes.get(offset..).and_then(|rest| rest.get(..out.len()));
                part.map(|part| out.copy_from_slice(part)).ok_or(UNDECODABLE)
            }
        }
    }

    /// Adds `len` bytes from `offset` on to the end of `out`.
    pub(crate) fn read_into(&self, offset: usize, len: usize, out: &mut Vec<u8>) -> Result<()> {
        out.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        match self.repr() {
            Repr::Payload(payload) => payload.read_into(offset, len, out).map_err(|_| UNDECODABLE),
            Repr::Vec(bytes) => {
                let part = bytes.get(offset..).and_then(|rest| rest.get(..len));
                part.map(|part| out.extend_from_slice(part)).ok_or(UNDECODABLE)
            }
        }
    }

    /// Adds `bytes` at the end, or fails if that would pass the capacity.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match self.repr_mut() {
            Repr::Payload(payload) => {
                payload.write_at(payload.len(), bytes).map_err(|_| UNENCODABLE)
            }
            Repr::Vec(own) if own.capacity() - own.len() < bytes.len() => Err(UNENCODABLE),
            Repr::Vec(own) => {
                own.extend_from_slice(bytes);
                Ok(())
            }
        }
    }
}
