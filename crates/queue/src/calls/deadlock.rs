//! The words that sides share to find deadlocks. The search itself is in `fastsgx`.

use super::cell::{Ticket, FORWARDED_MAILBOX, FORWARDED_SIDE, FORWARDED_TICKET};
use crate::channel::id::ChannelId;
use crate::channel::state::{REMOTE_WAITS, SEARCH_ASKED};
use crate::region::shared::Shared;

impl Shared {
    /// Records where a call is being forwarded to.
    pub fn set_forwarded_to(&self, ticket: Ticket, side: u32, channel: ChannelId) {
        if self.is_awaited(ticket) {
            self.claim_word(ticket, FORWARDED_SIDE).store(side.into());
            self.claim_word(ticket, FORWARDED_MAILBOX).store(channel.raw());
            self.claim_word(ticket, FORWARDED_TICKET).store(ticket.raw());
        }
    }

    /// The side and the channel that a call was last forwarded to, if it has been forwarded.
    pub fn forwarded_to(&self, ticket: Ticket) -> Option<(u32, ChannelId)> {
        let word = |word| self.claim_word(ticket, word).load();
        (word(FORWARDED_TICKET) == ticket.raw())
            .then(|| (word(FORWARDED_SIDE) as u32, ChannelId::from_raw(word(FORWARDED_MAILBOX))))
    }

    /// Publishes how many waits of the handlers and tasks of `side` may lead to other sides.
    pub fn set_remote_waits(&self, side: u32, count: u64) {
        self.at(ChannelId::run_queue(side).word(REMOTE_WAITS)).store(count);
    }

    /// Whether that number is above zero. If not, no deadlock runs through `side` and another.
    pub fn has_remote_waits(&self, side: u32) -> bool {
        self.at(ChannelId::run_queue(side).word(REMOTE_WAITS)).load() != 0
    }

    /// Returns whether this thread should ask `side` to search, since nobody else has.
    pub fn claim_search(&self, side: u32) -> bool {
        let asked = self.at(ChannelId::run_queue(side).word(SEARCH_ASKED));
        asked.load() == 0 && asked.swap(1) == 0
    }

    /// Lets `side` be asked again, since its next search may miss what happens from now on.
    pub fn release_search(&self, side: u32) {
        self.at(ChannelId::run_queue(side).word(SEARCH_ASKED)).swap(0);
    }
}
