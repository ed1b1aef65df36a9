//! How arguments and results become bytes. Not a stable interface.
//!
//! ```text
//! bulk parts, each padded to 64 bytes | head | tail
//! ```
//!
//! The head is postcard: every value in order, with a length in place of each long run of bytes, and
//! a whole argument or result that is an integer at its full width. Those runs are the bulk parts, so that each is copied once in each direction. The receiver copies
//! the head into its own memory before it parses any of it. The tail is words that the runtime adds.

mod budget;
mod codec;
pub mod large;
mod limit;
mod reader;
mod writer;

use alloc::vec::Vec;

pub use codec::{Bytes, Decode, Encode, List, Maybe, Outcome, Serde};
use fastsgx_queue::{Payload, INLINE_BYTES};
pub(crate) use reader::scratch::Scratch;
pub use reader::Reader;
pub use writer::Writer;

use crate::{Error, Failure, Result};

/// Runs of bytes up to this long are in the head.
const SHORT: usize = 64;
const PADDING: usize = 64;
/// A head up to this long is written in one pass and read without the heap.
const WINDOW: usize = 128;

/// Encoded values.
pub struct Encoded {
    pub(crate) store: Store,
    pub(crate) head_len: usize,
}

pub(crate) enum Store {
    Shared(Payload),
    /// Out of the host's sight.
    Private(Vec<u8>),
}

impl Encoded {
    /// No values.
    #[inline]
    pub fn empty() -> Self {
        Self { store: Store::Shared(Payload::default()), head_len: 0 }
    }

    /// Bytes that [`into_private`](Self::into_private) gave.
    pub fn private(bytes: Vec<u8>, head_len: usize) -> Self {
        Self { store: Store::Private(bytes), head_len }
    }

    /// The bytes in this side's own memory, and the length of their head.
    pub fn into_private(self) -> Result<(Vec<u8>, usize)> {
        match self.store {
            Store::Private(bytes) => Ok((bytes, self.head_len)),
            Store::Shared(payload) => Ok((crate::Buffer(payload).to_vec()?, self.head_len)),
        }
    }
}

const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
const UNENCODABLE: Error = Error::failed(Failure::Unencodable);

impl Store {
    /// It has room to spare for what a link adds.
    pub(crate) fn private(capacity: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(capacity.saturating_add(16)).map_err(|_| Error::OutOfMemory)?;
        Ok(Self::Private(bytes))
    }

    /// The payload, for a message to be received into. Private bytes make way for it.
    #[inline(always)]
    pub(crate) fn payload(&mut self) -> &mut Payload {
        loop {
            match self {
                Self::Shared(payload) => return payload,
                Self::Private(_) => *self = Self::Shared(Payload::default()),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Shared(payload) => payload.len(),
            Self::Private(bytes) => bytes.len(),
        }
    }

    #[inline(always)]
    pub(crate) fn as_inline(&self) -> Option<&[u8; INLINE_BYTES]> {
        match self {
            Self::Shared(payload) => payload.as_inline(),
            Self::Private(_) => None,
        }
    }

    pub(crate) fn read_at(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Shared(payload) => payload.read_at(offset, out).map_err(|_| UNDECODABLE),
            Self::Private(bytes) => {
                let part = bytes.get(offset..).and_then(|rest| rest.get(..out.len()));
                part.map(|part| out.copy_from_slice(part)).ok_or(UNDECODABLE)
            }
        }
    }

    pub(crate) fn read_into(&self, offset: usize, len: usize, out: &mut Vec<u8>) -> Result<()> {
        out.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        match self {
            Self::Shared(payload) => payload.read_into(offset, len, out).map_err(|_| UNDECODABLE),
            Self::Private(bytes) => {
                let part = bytes.get(offset..).and_then(|rest| rest.get(..len));
                part.map(|part| out.extend_from_slice(part)).ok_or(UNDECODABLE)
            }
        }
    }

    /// Fails if that would pass the capacity.
    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        match self {
            Self::Shared(payload) => {
                payload.write_at(payload.len(), bytes).map_err(|_| UNENCODABLE)
            }
            Self::Private(own) if own.capacity() - own.len() < bytes.len() => Err(UNENCODABLE),
            Self::Private(own) => {
                own.extend_from_slice(bytes);
                Ok(())
            }
        }
    }
}
