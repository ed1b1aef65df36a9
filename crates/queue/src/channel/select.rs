//! Which messages a receiver wants.

use core::ops::Range;

use super::entry::Header;
use super::id::ChannelId;
use crate::wait::event::Interest;

// The bits of an `Interest` that stand for each part of a filter.
const SIDE_BITS: Range<u64> = 0..8;
const FROM_BITS: Range<u64> = 8..21;
const ID_BITS: Range<u64> = 21..64;

/// The one of `bits` that stands for `value`.
#[inline(always)]
fn bit_for(value: u64, bits: Range<u64>) -> u64 {
    1 << (bits.start + value % (bits.end - bits.start))
}

/// A filter. A message must match every part that is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Select {
    /// The sender's side.
    pub side: Option<u32>,
    /// The sender's inbox.
    pub from: Option<ChannelId>,
    /// The message's id.
    pub id: Option<u64>,
    /// Look in the thread's own inbox only, and leave the side's channel alone.
    pub inbox_only: bool,
}

impl Select {
    /// Accepts every message.
    pub const ANY: Self = Self { side: None, from: None, id: None, inbox_only: false };

    #[inline(always)]
    pub(crate) fn accepts(&self, header: &Header) -> bool {
        self.side.map_or(true, |side| side == header.side)
            && self.from.map_or(true, |from| from == header.reply_to.inbox())
            && self.id.map_or(true, |id| id == header.id)
    }

    /// The channel whose end means that no more matching messages will be sent.
    pub(crate) fn peer(&self) -> Option<ChannelId> {
        self.from.or(self.side.map(ChannelId::of_side))
    }

    pub(crate) fn interest(&self) -> Interest {
        let side = self.side.map_or(0, |side| bit_for(side.into(), SIDE_BITS));
        let from = self.from.map_or(0, |from| bit_for(from.raw(), FROM_BITS));
        let id = self.id.map_or(0, |id| bit_for(id, ID_BITS));
        Interest(side | from | id)
    }
}

impl Header {
    pub(crate) fn interest(&self) -> Interest {
        let (side, from, id) = (Some(self.side), Some(self.reply_to.inbox()), Some(self.id));
        Select { side, from, id, inbox_only: false }.interest()
    }
}
