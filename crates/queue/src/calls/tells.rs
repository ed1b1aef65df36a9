//! Tells that were accepted and then failed.
//!
//! A tell has no cell for a reply. In place of a ticket it carries a [`TellId`], which names the
//! handle that sent it. A worker that cannot run it notes that in the handle's *record*, and the
//! handle's next call takes the note. Each side also counts the failures of tells to it that no
//! handle has taken yet. Senders read their record only while that count is above zero, and the host
//! reports what is left of it when the side ends.
//!
//! A side numbers its handles modulo 65,536, and a record is a spare word beside the claim of the
//! cell with that number. If two handles with one number both have failures that they have not
//! taken, the later takes the record over, and the earlier's stay in the count.

use super::cell::{Ticket, TELL_RECORD};
use crate::bits::{halves, high_half};
use crate::channel::entry::ReplyTo;
use crate::channel::id::ChannelId;
use crate::channel::state::UNREPORTED_TELLS;
use crate::fault::RETRIES;
use crate::region::layout::SIDES;
use crate::region::shared::Shared;
use crate::sync::Word;

// The parts of a `TellId`. Its low 16 bits are the handle's number.
/// The top two bits of every id. A ticket has the first of them set.
const KIND: u64 = 0b01;
const KIND_SHIFT: u32 = 62;
const SENDER_SHIFT: u32 = 16;
const TARGET_SHIFT: u32 = 24;
const DIGEST_SHIFT: u32 = 32;
const DIGEST_BITS: u32 = 24;

/// A record's high half is its handle's digest above a reason of this many bits. Its low half is
/// the number of failures.
const REASON_BITS: u32 = 8;

/// Names one handle on one actor: the handle's number, the indexes of both sides, and a digest that
/// tells it from other handles with that number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TellId(u64);

/// The failures of one handle's tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FailedTells {
    /// How many there were.
    pub count: u32,
    /// What was noted for the first.
    pub reason: u8,
}

impl TellId {
    /// The id of handle number `handle` of side `sender`, whose actor has `mailbox`.
    #[inline(always)]
    pub fn new(sender: u32, handle: u16, mailbox: ChannelId) -> Self {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (mailbox.raw() ^ halves(sender, 0)).wrapping_mul(MIXER);
        Self(
            KIND << KIND_SHIFT
                | mixed >> (u64::BITS - DIGEST_BITS) << DIGEST_SHIFT
                | u64::from(mailbox.side_index() as u8) << TARGET_SHIFT
                | u64::from(sender as u8) << SENDER_SHIFT
                | u64::from(handle),
        )
    }

    fn target_index(self) -> u32 {
        u32::from((self.0 >> TARGET_SHIFT) as u8) % SIDES as u32
    }

    fn digest(self) -> u32 {
        (self.0 >> DIGEST_SHIFT) as u32 % (1 << DIGEST_BITS)
    }

    /// The failures that `record` holds, if they are this handle's.
    fn failures_in(self, record: u64) -> Option<FailedTells> {
        let failures = FailedTells { count: record as u32, reason: high_half(record) as u8 };
        (high_half(record) >> REASON_BITS == self.digest() && failures.count != 0)
            .then_some(failures)
    }
}

impl ReplyTo {
    /// The sender, if the message is a tell.
    #[inline(always)]
    pub fn tell(self) -> Option<TellId> {
        (self.0 >> KIND_SHIFT == KIND).then_some(TellId(self.0))
    }
}

impl From<TellId> for ReplyTo {
    #[inline(always)]
    fn from(id: TellId) -> Self {
        Self(id.0)
    }
}

impl Shared {
    fn tell_record(&self, id: TellId) -> &Word {
        let cell = Ticket::new(((id.0 >> SENDER_SHIFT) as u8).into(), (id.0 as u16).into(), 0);
        self.claim_word(cell, TELL_RECORD)
    }

    #[inline(always)]
    fn unreported_word(&self, side: u32) -> &Word {
        self.at(ChannelId::of_side(side).word(UNREPORTED_TELLS))
    }

    /// How many tells to actors of `side` have failed, and have not been reported to their senders.
    /// The count lasts until another side is opened in that place.
    #[inline(always)]
    pub fn unreported_tells(&self, side: u32) -> u64 {
        self.unreported_word(side).load()
    }

    /// Notes that a tell has failed on `side`.
    #[cold]
    pub fn note_failed_tell(&self, id: TellId, side: u32, reason: u8) {
        // It was forwarded here by a side that has since ended, and whose count nobody will read again.
        if self.has_ended(ChannelId::of_side(self.side_at(id.target_index()))) {
            self.unreported_word(side).add(1);
            return;
        }
        // The count goes up first, so that whoever takes the note can always lower it.
        self.unreported_word(id.target_index()).add(1);
        let record = self.tell_record(id);
        for _ in 0..RETRIES {
            let old = record.load();
            let FailedTells { count, reason } =
                id.failures_in(old).unwrap_or(FailedTells { count: 0, reason });
            let new =
                halves(id.digest() << REASON_BITS | u32::from(reason), count.saturating_add(1));
            if record.cas(old, new) {
                return;
            }
        }
    }

    /// The failures that a handle has yet to take.
    #[cold]
    pub fn failed_tells(&self, id: TellId) -> Option<FailedTells> {
        id.failures_in(self.tell_record(id).load())
    }

    /// Takes them, to report them.
    #[cold]
    pub fn take_failed_tells(&self, id: TellId) -> Option<FailedTells> {
        let record = self.tell_record(id);
        // Another thread may take them first, and the record may then be another handle's.
        for _ in 0..RETRIES {
            let old = record.load();
            let failures = id.failures_in(old)?;
            if record.cas(old, 0) {
                let word = self.unreported_word(id.target_index());
                (0..RETRIES).any(|_| {
                    let count = word.load();
                    word.cas(count, count.saturating_sub(failures.count.into()))
                });
                return Some(failures);
            }
        }
        None
    }
}
