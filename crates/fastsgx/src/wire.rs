//! How arguments and results become bytes. Not a stable interface.
//!
//! ```text
//! bulk parts, each padded to 64 bytes | head | tail
//! ```
//!
//! The head is postcard: every value in order, with a length in place of each long run of bytes.
//! Those runs are the bulk parts, so that each is copied once in each direction. The receiver copies
//! the head into its own memory before it parses any of it. The tail is words that the runtime adds.

mod codec;
mod limit;

use alloc::vec::Vec;

pub use codec::{Bytes, Decode, Encode, List, Maybe, Outcome, Serde};
use fastsgx_queue::{Payload, INLINE_BYTES};
use serde::de::DeserializeOwned;
use serde::Serialize;

pub(crate) use self::limit::heap_has_room;
use self::limit::{Budget, Limited};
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

    /// Encodes what `write` writes. It may be called three times, and must write the same each
    /// time. `place` makes a store of at least the given capacity, if one is needed.
    #[inline(always)]
    pub(crate) fn new(
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
        place: impl FnOnce(usize) -> Result<Store>,
    ) -> Result<Self> {
        let mut writer =
            Writer { window: [0; WINDOW], head_len: 0, bulk_len: 0, pass: Pass::Measure };
        write(&mut writer)?;
        let (head_len, mut inline) = (writer.head_len, [0; INLINE_BYTES]);
        if writer.bulk_len == 0 && head_len <= INLINE_BYTES {
            inline.copy_from_slice(&writer.window[..INLINE_BYTES]);
            return Ok(Self { store: Store::Shared(Payload::inline(inline, head_len)), head_len });
        }
        let store = place(writer.bulk_len.saturating_add(head_len))?;
        Ok(Self { store: writer.fill(store, &write)?, head_len })
    }

    /// As [`new`](Self::new), but private however few the bytes are, so that the result is too.
    pub(crate) fn new_private(write: impl Fn(&mut Writer<'_>) -> Result<()>) -> Result<Self> {
        let (bytes, head_len) = Self::new(write, Store::private)?.into_private()?;
        Ok(Self::private(bytes, head_len))
    }

    /// Decodes all of it with `read`.
    #[inline(always)]
    pub(crate) fn decode<T>(&self, read: impl FnOnce(&mut Reader<'_>) -> Result<T>) -> Result<T> {
        let bulk_len = self.store.len().checked_sub(self.head_len).ok_or(UNDECODABLE)?;
        let (mut window, mut scratch);
        let head = match self.store.as_slice() {
            Some(bytes) => &bytes[bulk_len..],
            None if self.head_len <= WINDOW => {
                window = [0; WINDOW];
                self.store.read_at(bulk_len, &mut window[..self.head_len])?;
                &window[..self.head_len]
            }
            None => {
                scratch = crate::actor::Scratch::take();
                self.store.read_into(bulk_len, self.head_len, &mut scratch.0)?;
                &scratch.0[..]
            }
        };
        let budget = Budget::new(self.head_len, self.store.len())?;
        let mut reader = Reader { head, store: &self.store, bulk: 0..bulk_len, budget };
        let value = read(&mut reader)?;
        (reader.head.is_empty() && reader.bulk.is_empty()).then_some(value).ok_or(UNDECODABLE)
    }
}

const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
const UNENCODABLE: Error = Error::failed(Failure::Unencodable);

impl Store {
    pub(crate) fn private(capacity: usize) -> Result<Self> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(capacity).map_err(|_| Error::OutOfMemory)?;
        Ok(Self::Private(bytes))
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Shared(payload) => payload.len(),
            Self::Private(bytes) => bytes.len(),
        }
    }

    #[inline(always)]
    fn as_slice(&self) -> Option<&[u8]> {
        match self {
            Self::Shared(payload) => payload.as_inline(),
            Self::Private(bytes) => Some(bytes),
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

    fn read_into(&self, offset: usize, len: usize, out: &mut Vec<u8>) -> Result<()> {
        out.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
        match self {
            Self::Shared(payload) => payload.read_into(offset, len, out).map_err(|_| UNDECODABLE),
            Self::Private(_) => {
                out.resize(len, 0);
                self.read_at(offset, out)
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

/// Where values are written.
pub struct Writer<'a> {
    /// The first bytes of the head; or, while it is being stored, those not yet stored.
    window: [u8; WINDOW],
    head_len: usize,
    bulk_len: usize,
    pass: Pass<'a>,
}

enum Pass<'a> {
    Measure,
    Bulk(&'a mut Store),
    Head(&'a mut Store),
}

impl Writer<'_> {
    /// After measuring: stores the bulk parts, and then the head.
    #[inline(never)]
    fn fill(
        &self,
        mut store: Store,
        write: &dyn Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Result<Store> {
        let again = |pass: Pass<'_>| {
            let mut writer = Writer { window: [0; WINDOW], head_len: 0, bulk_len: 0, pass };
            write(&mut writer)?;
            match writer.pass {
                _ if (writer.head_len, writer.bulk_len) != (self.head_len, self.bulk_len) => {
                    Err(UNENCODABLE)
                }
                Pass::Head(store) => store.append(&writer.window[..writer.head_len % WINDOW]),
                _ => Ok(()),
            }
        };
        if self.bulk_len != 0 {
            again(Pass::Bulk(&mut store))?;
        }
        match self.window.get(..self.head_len) {
            Some(head) => store.append(head)?,
            None => again(Pass::Head(&mut store))?,
        }
        Ok(store)
    }

    #[inline(always)]
    fn push(&mut self, byte: u8) -> Result<()> {
        let Pass::Head(store) = &mut self.pass else {
            self.window.get_mut(self.head_len).into_iter().for_each(|place| *place = byte);
            self.head_len += 1;
            return Ok(());
        };
        self.window[self.head_len % WINDOW] = byte;
        self.head_len += 1;
        match self.head_len % WINDOW {
            0 => store.append(&self.window),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        match &mut self.pass {
            _ if bytes.len() < 2 * WINDOW => bytes.iter().try_for_each(|&byte| self.push(byte)),
            Pass::Head(_) => self.store_run(bytes),
            _ => {
                self.head_len += bytes.len();
                Ok(())
            }
        }
    }

    /// Stores a long run within the head, such as a string in a struct, in bulk.
    fn store_run(&mut self, bytes: &[u8]) -> Result<()> {
        let (first, rest) = bytes.split_at(WINDOW - self.head_len % WINDOW);
        let (middle, last) = rest.split_at(rest.len() / WINDOW * WINDOW);
        first.iter().try_for_each(|&byte| self.push(byte))?;
        if let Pass::Head(store) = &mut self.pass {
            store.append(middle)?;
        }
        self.head_len += middle.len();
        last.iter().try_for_each(|&byte| self.push(byte))
    }

    /// Writes a serde value.
    #[inline(always)]
    pub fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        postcard::serialize_with_flavor(value, self).map_err(|_| UNENCODABLE)
    }

    /// Writes a run of bytes, without its length.
    #[inline]
    fn run(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= SHORT {
            return self.extend(bytes);
        }
        let padding = self.bulk_len.next_multiple_of(PADDING) - self.bulk_len;
        self.bulk_len += padding + bytes.len();
        match &mut self.pass {
            Pass::Bulk(store) => {
                store.append(&[0; PADDING][..padding]).and_then(|()| store.append(bytes))
            }
            _ => Ok(()),
        }
    }
}

impl postcard::ser_flavors::Flavor for &mut Writer<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.push(byte).map_err(|_| postcard::Error::SerializeBufferFull)
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.extend(bytes).map_err(|_| postcard::Error::SerializeBufferFull)
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// Where values are read from.
pub struct Reader<'a> {
    /// What is left of the head, in this side's own memory.
    head: &'a [u8],
    store: &'a Store,
    /// What is left of the bulk parts.
    bulk: core::ops::Range<usize>,
    budget: Budget,
}

impl Reader<'_> {
    /// Reads a serde value.
    #[inline(always)]
    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        let mut postcard = postcard::Deserializer::from_bytes(self.head);
        let value = T::deserialize(Limited::filling::<T>(&mut postcard, &self.budget));
        let value = value.map_err(|_| self.budget.refusal().unwrap_or(UNDECODABLE))?;
        self.head = postcard.finalize().map_err(|_| UNDECODABLE)?;
        Ok(value)
    }

    /// Takes all the bytes, undecoded.
    pub(crate) fn rest(&mut self) -> Result<Encoded> {
        let mut bytes = Vec::new();
        self.store.read_into(0, self.store.len(), &mut bytes)?;
        self.bulk = 0..0;
        Ok(Encoded::private(bytes, core::mem::take(&mut self.head).len()))
    }

    /// Where the next bulk part starts, if it has `len` bytes.
    fn bulk_part(&mut self, len: usize) -> Result<usize> {
        let start = self.bulk.start.next_multiple_of(PADDING);
        self.bulk.start =
            start.checked_add(len).filter(|&end| end <= self.bulk.end).ok_or(UNDECODABLE)?;
        Ok(start)
    }

    #[inline]
    fn run(&mut self, out: &mut [u8]) -> Result<()> {
        if out.len() > SHORT {
            let start = self.bulk_part(out.len())?;
            return self.store.read_at(start, out);
        }
        out.copy_from_slice(self.head.get(..out.len()).ok_or(UNDECODABLE)?);
        self.head = &self.head[out.len()..];
        Ok(())
    }

    /// Reads a run of `len` bytes. Nothing is allocated unless the message really holds them.
    fn run_to_vec(&mut self, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if len > SHORT {
            let start = self.bulk_part(len)?;
            self.store.read_into(start, len, &mut bytes)?;
        } else {
            bytes.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
            bytes.resize(len, 0);
            self.run(&mut bytes)?;
        }
        Ok(bytes)
    }
}
