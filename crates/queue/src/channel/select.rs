//! Which messages a receiver wants.

use super::entry::Header;
use super::id::ChannelId;
use crate::wait::event::Interest;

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
            && self.from.map_or(true, |from| from == header.from)
            && self.id.map_or(true, |id| id == header.id)
    }

    /// The channel whose end means that no more matching messages will be sent.
    pub(crate) fn peer(&self) -> Option<ChannelId> {
        self.from.or(self.side.map(ChannelId::of_side))
    }

    pub(crate) fn interest(&self) -> Interest {
        let side = self.side.map_or(0, |side| 1 << (side % 8));
        let from = self.from.map_or(0, |from| 1 << (8 + from.raw() % 13));
        let id = self.id.map_or(0, |id| 1 << (21 + id % 43));
        Interest(side | from | id)
    }
}

impl Header {
    pub(crate) fn interest(&self) -> Interest {
        let (side, from, id) = (Some(self.side), Some(self.from), Some(self.id));
        Select { side, from, id, inbox_only: false }.interest()
    }
}
