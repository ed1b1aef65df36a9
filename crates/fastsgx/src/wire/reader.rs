//! From bytes, which the host may have forged and may still be changing, to values.

#[cfg(feature = "bundle")]
mod own;

use self::scratch::Scratch;
use super::budget::Budget;
use super::bulk::Bulk;
use super::limit::{Limited, Positional};
use super::{Encoded, Store, SHORT, WINDOW};
use crate::error::UNDECODABLE;
use crate::stack::StackLimit;
use crate::{Error, Result};

pub(super) mod scratch;

use alloc::vec::Vec;

use fastsgx_queue::{InlineBytes, INLINE_BYTES};
use serde::de::DeserializeOwned;

impl Encoded {
    /// Decodes all of it with `read`, on a thread that has this buffer and this much stack.
    #[inline(always)]
    pub(crate) fn decode<T>(
        &self,
        scratch: &Scratch,
        stack_limit: fn() -> StackLimit,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        let bulk_len = self.store.len().checked_sub(self.head_len).ok_or(UNDECODABLE)?;
        let (mut window, mut buffer);
        let head = match self.store.as_inline() {
            Some(bytes) => bytes.get(bulk_len..self.store.len()).ok_or(UNDECODABLE)?,
            None if self.head_len <= WINDOW => {
                window = [0; WINDOW];
                self.store.read_at(bulk_len, &mut window[..self.head_len])?;
                &window[..self.head_len]
            }
            None => {
                buffer = scratch.take();
                self.store.read_into(bulk_len, self.head_len, &mut buffer.bytes)?;
                &buffer.bytes[..]
            }
        };
        let budget = Budget::new(self.head_len, self.store.len(), stack_limit)?;
        let mut reader = Reader { head, bulk: Bulk::new(&self.store, bulk_len), budget };
        let value = read(&mut reader)?;
        (reader.head.is_empty() && reader.bulk.is_used_up()).then_some(value).ok_or(UNDECODABLE)
    }
}

/// Where values are read from.
pub struct Reader<'a> {
    /// What is left of the head, in this side's own memory.
    pub(super) head: &'a [u8],
    pub(super) bulk: Bulk<'a>,
    pub(super) budget: Budget,
}

impl Reader<'_> {
    /// Decodes all of `head` with `read`.
    #[inline(always)]
    pub(crate) fn over<T>(
        head: &[u8],
        stack_limit: fn() -> StackLimit,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        static NO_BULK: Store = Store::EMPTY;
        let budget = Budget::new(head.len(), head.len(), stack_limit)?;
        let mut reader = Reader { head, bulk: Bulk::new(&NO_BULK, 0), budget };
        let value = read(&mut reader)?;
        reader.head.is_empty().then_some(value).ok_or(UNDECODABLE)
    }

    /// Decodes all of some short values with `read`.
    #[inline(always)]
    pub(crate) fn over_short<T>(
        bytes: InlineBytes,
        stack_limit: fn() -> StackLimit,
        read: impl FnOnce(&mut Reader<'_>) -> Result<T>,
    ) -> Result<T> {
        Self::over(&bytes.padded()[..bytes.len().min(INLINE_BYTES)], stack_limit, read)
    }
    /// Reads a serde value that is known to be positional, as the runtime's own are.
    #[inline(always)]
    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        match core::mem::needs_drop::<T>() {
            true => self.owning_value(),
            false => self.positional::<T, false>(),
        }
    }

    /// Reads a value that may own memory, which serde allocates in ways that cannot fail gracefully.
    /// What it owns may be large, and so must not widen the frame that an actor's methods share.
    #[inline(never)]
    fn owning_value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.budget.expect_allocations()?;
        self.positional::<T, false>()
    }

    #[inline(always)]
    pub(super) fn positional<T: DeserializeOwned, const WIDE: bool>(&mut self) -> Result<T> {
        let mut postcard = postcard::Deserializer::from_bytes(self.head);
        let form = Positional::<WIDE>(&self.budget, &self.bulk);
        let value = T::deserialize(Limited::filling::<T>(&mut postcard, form));
        // A type may have swallowed the error.
        self.budget.refusal().map_or(Ok(()), Err)?;
        let value = value.map_err(|_| UNDECODABLE)?;
        self.head = postcard.finalize().map_err(|_| UNDECODABLE)?;
        Ok(value)
    }

    /// Notes that a value has been boxed, so that the heap is asked again before serde allocates.
    pub(crate) fn note_boxes(&self) {
        self.budget.note_boxes();
    }

    /// Takes all the bytes, undecoded.
    #[cfg(feature = "testing")]
    pub(crate) fn rest(&mut self) -> Result<Encoded> {
        let mut bytes = Vec::new();
        self.bulk.store.read_into(
            0,
            self.bulk.store.len().saturating_sub(self.head.len()),
            &mut bytes,
        )?;
        bytes.extend_from_slice(self.head);
        self.bulk = Bulk::new(self.bulk.store, 0);
        Ok(Encoded {
            is_local: false,
            store: Store::from_vec(bytes),
            head_len: core::mem::take(&mut self.head).len(),
        })
    }

    #[inline(always)]
    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.run(&mut bytes).map(|()| bytes)
    }

    #[inline(always)]
    pub(super) fn run(&mut self, out: &mut [u8]) -> Result<()> {
        if out.len() > SHORT {
            let start = self.bulk.take(out.len())?;
            return self.bulk.store.read_at(start, out);
        }
        out.copy_from_slice(self.head.get(..out.len()).ok_or(UNDECODABLE)?);
        self.head = &self.head[out.len()..];
        Ok(())
    }

    /// Reads a run of `len` bytes. Nothing is allocated unless the message really holds them.
    pub(super) fn run_to_vec(&mut self, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.budget.note_copy(len);
        if len > SHORT {
            let start = self.bulk.take(len)?;
            self.bulk.store.read_into(start, len, &mut bytes)?;
        } else {
            bytes.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
            bytes.resize(len, 0);
            self.run(&mut bytes)?;
        }
        Ok(bytes)
    }
}
