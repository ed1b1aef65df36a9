//! The bytes of a message: a few in the handle itself, or more in a block of the region.

use alloc::sync::Arc;
use alloc::vec::Vec;

use crate::entry::{Carried, Entry, INLINE_BYTES};
use crate::layout::Block;
use crate::stock::Stock;
use crate::Fault;

/// An owned run of bytes that can only be copied in and out.
pub struct Payload {
    len: usize,
    place: Place,
}

/// The tag is a whole word, so that the bytes are aligned and a payload moves in few instructions.
#[repr(u64)]
enum Place {
    Inline([u8; INLINE_BYTES]),
    Block(Held),
}

struct Held {
    stock: Arc<Stock>,
    /// Gone once the block has been sent.
    block: Option<Block>,
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Some(block) = self.block {
            self.stock.give(block);
        }
    }
}

impl Default for Payload {
    #[inline(always)]
    fn default() -> Self {
        Self { len: 0, place: Place::Inline([0; INLINE_BYTES]) }
    }
}

impl Payload {
    pub(crate) fn with_capacity(stock: &Arc<Stock>, capacity: usize) -> Result<Self, Fault> {
        if capacity <= INLINE_BYTES.min(stock.shared.layout.limits().payload) {
            return Ok(Self::default());
        }
        Ok(Self::holding(stock, stock.take(capacity)?, 0))
    }

    /// The first `len` of `bytes`. The rest must be zeros, since they are sent too.
    #[inline(always)]
    pub fn inline(bytes: [u8; INLINE_BYTES], len: usize) -> Self {
        Self { len: len.min(INLINE_BYTES), place: Place::Inline(bytes) }
    }

    /// The bytes, if they are in this handle and so out of the host's reach.
    #[inline(always)]
    pub fn as_inline(&self) -> Option<&[u8]> {
        match &self.place {
            Place::Inline(bytes) => bytes.get(..self.len),
            Place::Block(_) => None,
        }
    }

    fn holding(stock: &Arc<Stock>, block: Block, len: usize) -> Self {
        Self { len, place: Place::Block(Held { stock: Arc::clone(stock), block: Some(block) }) }
    }

    /// Takes ownership of what a received entry carries.
    #[inline]
    pub(crate) fn received(stock: &Arc<Stock>, entry: &Entry) -> Result<Self, Fault> {
        Ok(match entry.carried(&stock.shared)? {
            Carried::Inline(len, bytes) => Self { len: len.into(), place: Place::Inline(bytes) },
            Carried::Block(block, len) => {
                stock.shared.note_held(block);
                Self::holding(stock, block, len)
            }
        })
    }

    /// How many bytes have been written.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether no bytes have been written.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many bytes fit.
    pub fn capacity(&self) -> usize {
        match &self.place {
            Place::Inline(_) => INLINE_BYTES,
            Place::Block(Held { stock, block }) => block.map_or(0, |block| {
                let layout = &stock.shared.layout;
                layout.class_of(block).bytes().min(layout.limits().payload)
            }),
        }
    }

    /// Shortens the payload to at most `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
        if let Place::Inline(bytes) = &mut self.place {
            bytes[self.len..].fill(0);
        }
    }

    /// Fills `out` with the bytes from `offset` on.
    pub fn read_at(&self, offset: usize, out: &mut [u8]) -> Result<(), Fault> {
        let end = offset.checked_add(out.len()).filter(|&end| end <= self.len);
        let range = offset..end.ok_or(Fault::OutOfRange)?;
        match &self.place {
            Place::Inline(bytes) => out.copy_from_slice(bytes.get(range).ok_or(Fault::OutOfRange)?),
            Place::Block(Held { stock, block }) => {
                let start = stock.shared.layout.start(block.ok_or(Fault::OutOfRange)?);
                stock.shared.region.read(start, offset, out);
            }
        }
        Ok(())
    }

    /// Appends `len` bytes from `offset` on to `out`, which must have the capacity for them.
    pub fn read_into(&self, offset: usize, len: usize, out: &mut Vec<u8>) -> Result<(), Fault> {
        let within = offset.checked_add(len).is_some_and(|end| end <= self.len);
        match &self.place {
            _ if !within || out.capacity() - out.len() < len => return Err(Fault::OutOfRange),
            Place::Block(Held { stock, block: Some(block) }) if offset % 8 == 0 => {
                stock.shared.region.read_into(
                    stock.shared.layout.start(*block) + offset / 8,
                    len,
                    out,
                );
            }
            _ => {
                let start = out.len();
                out.resize(start + len, 0);
                self.read_at(offset, &mut out[start..])?;
            }
        }
        Ok(())
    }

    /// Writes `bytes` at `offset`, growing the payload if they pass its end. Leaves no gap: what
    /// the block held before is never part of the payload.
    pub fn write_at(&mut self, offset: usize, bytes: &[u8]) -> Result<(), Fault> {
        let end = offset.checked_add(bytes.len());
        let end = end.filter(|&end| offset <= self.len && end <= self.capacity());
        let end = end.ok_or(Fault::OutOfRange)?;
        match &mut self.place {
            Place::Inline(inline) => inline[offset..end].copy_from_slice(bytes),
            Place::Block(Held { stock, block }) => {
                let start = stock.shared.layout.start(block.ok_or(Fault::OutOfRange)?);
                stock.shared.region.write(start, offset, bytes, end < self.len);
            }
        }
        self.len = self.len.max(end);
        Ok(())
    }
}

/// Where the bytes of an outgoing message come from.
pub enum Source<'a> {
    /// There are none.
    Nothing,
    /// They are copied.
    Bytes(&'a [u8]),
    /// They are passed where they lie. A send that succeeds leaves the payload empty.
    Payload(&'a mut Payload),
}

impl Source<'_> {
    /// Puts the bytes into `entry`, or into a block that it names. `settle` must follow.
    #[inline(always)]
    pub(crate) fn stage(&self, stock: &Stock, entry: &mut Entry) -> Result<(), Fault> {
        match self {
            Self::Nothing => Ok(()),
            Self::Bytes(bytes) => stage_bytes(stock, bytes, entry),
            Self::Payload(Payload { len, place: Place::Inline(bytes) })
                if *len <= stock.shared.layout.limits().payload =>
            {
                entry.set_padded(bytes, *len);
                Ok(())
            }
            Self::Payload(payload) => stage_payload(stock, payload, entry),
        }
    }

    /// Completes `stage` if the entry was `sent`, and otherwise undoes it.
    #[inline(always)]
    pub(crate) fn settle(self, stock: &Stock, entry: &Entry, sent: bool) {
        match self {
            Self::Payload(payload) if sent => {
                if let Place::Block(held) = &mut payload.place {
                    held.block = None;
                }
                *payload = Payload::default();
            }
            Self::Nothing => {}
            _ if sent => {}
            Self::Payload(Payload { place: Place::Block(Held { stock: home, block }), .. }) => {
                block.iter().for_each(|&block| home.shared.note_held(block));
            }
            Self::Payload(_) => {}
            Self::Bytes(_) => {
                let Some(block) = entry.block(&stock.shared) else { return };
                stock.shared.note_held(block);
                stock.give(block);
            }
        }
    }
}

fn stage_bytes(stock: &Stock, bytes: &[u8], entry: &mut Entry) -> Result<(), Fault> {
    let shared = &*stock.shared;
    if bytes.len() <= INLINE_BYTES.min(shared.layout.limits().payload) {
        entry.set_inline(bytes);
    } else {
        let block = stock.take(bytes.len())?;
        shared.note_released(block);
        shared.region.write(shared.layout.start(block), 0, bytes, false);
        entry.set_block(block, bytes.len());
    }
    Ok(())
}

fn stage_payload(stock: &Stock, payload: &Payload, entry: &mut Entry) -> Result<(), Fault> {
    match &payload.place {
        Place::Inline(bytes) => stage_bytes(stock, &bytes[..payload.len], entry),
        Place::Block(Held { stock: home, block: Some(block) })
            if home.shared.region.is(&stock.shared.region) =>
        {
            home.shared.note_released(*block);
            entry.set_block(*block, payload.len);
            Ok(())
        }
        Place::Block(_) => Err(Fault::Foreign),
    }
}
