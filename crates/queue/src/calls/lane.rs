//! A lane: a reply cell that also carries its caller's next request.
//!
//! A worker that answers a call goes on polling that call's cell. If the caller will wait for its
//! next call, it *offers* that in the cell, and names the actor there. Request and reply then share
//! one line, and no mailbox or run queue is involved, whichever actor of the side it is for.
//!
//! An offer is not yet a call. The worker *accepts* it only if its handler can start at once, and
//! the actor's mailbox is empty, so it overtakes nothing. Otherwise the caller *withdraws* it, and
//! sends it to the mailbox under the same ticket. So no call ever waits in a lane, and a lane has no
//! part in sleeping, in back-pressure or in a shutdown. An accepted call is answered like any other.
//!
//! The *decision* is a word beside the cell's claim. The other states are in the cell's first word.
//!
//! | Step | Who | Does | In |
//! |---|---|---|---|
//! | 1 | Worker | Sets the decision to the next call's number, and then replies with `WATCHED` | `open_lane`, `fill` |
//! | 2 | Caller | Writes the request. Its first word goes last, with `OFFERED`. | `write_offer` |
//! | 3 | Worker | Copies the request, and only then looks at the actor's mailbox | `read_offer` |
//! | 4 | Either | Changes the decision, by compare-and-swap. The worker accepts so, and the caller withdraws. | `decide` |
//!
//! Only one of them succeeds in step 4, so a call runs once. The cell is written again only after
//! that, so a worker that succeeds has copied a whole request. The caller takes step 4 if it has no
//! reply after a short spin, and so a worker that is busy or has stalled holds up nobody.
//!
//! A worker that will not accept, or stops polling, clears the flags (`close_lane`). That only saves
//! the caller its spin.
//!
//! | Word | Of an offer |
//! |---|---|
//! | 0 | `OFFERED`, the payload's form (bits 8 to 15), the mailbox's number (16 to 31), the call's number |
//! | 1 | The mailbox's generation, from bit 16 |
//! | 2 to 7 | As in a slot. More bytes may follow in the cell's second line. |
//!
//! The loom models in `tests/models/lanes.rs` run this file.

use super::cell::{Ticket, DECISION, OFFERED, WATCHED};
use crate::bits::halves;
use crate::channel::entry::{Entry, Header, FORM};
use crate::channel::id::ChannelId;
use crate::channel::payload::SecondLine;
use crate::region::layout::SIDES;
use crate::region::shared::Shared;

/// With `WATCHED`, the byte here is the index of the worker's side.
const WATCHER_SHIFT: u32 = 8;
/// The mailbox's number and its generation each lie above the bits of a form. Word 1 then names no
/// block, as it would in a reply, and `reset_cells` frees none for it.
const MAILBOX_SHIFT: u32 = 16;
/// Set in a decision that has yet to be made.
const UNDECIDED: u64 = 1;

/// A worker's copy of an offer. The host can forge all of it.
pub struct Offer {
    pub(super) ticket: Ticket,
    /// The mailbox of the actor that it is for.
    pub mailbox: ChannelId,
    pub(super) entry: Entry,
}

impl Offer {
    /// The header that the call would have had in the mailbox.
    #[inline(always)]
    pub fn header(&self) -> Header {
        self.entry.header()
    }
}

/// The flags of a reply whose cell a worker of `side` goes on polling.
#[inline(always)]
fn watched_by(side: u32) -> u64 {
    WATCHED | ((side as usize % SIDES) as u64) << WATCHER_SHIFT
}

impl Ticket {
    /// The cell's first word while a worker of `side` polls it for this call.
    #[inline(always)]
    pub(super) fn awaited_by(self, side: u32) -> u64 {
        self.open() | watched_by(side)
    }

    /// Whether `first` is the first word of an offer of this call.
    #[inline(always)]
    pub(super) fn is_offered_in(self, first: u64) -> bool {
        first & (halves(u32::MAX, 0) | OFFERED) == self.finished() | OFFERED
    }
}

impl Shared {
    /// Step 1, for a worker of `side` that has claimed the call before `next`. Returns its reply's flags.
    #[inline(always)]
    pub(super) fn open_lane(&self, next: Ticket, side: u32) -> u64 {
        self.claim_word(next, DECISION).store(next.finished() | UNDECIDED);
        watched_by(side)
    }

    /// Whether a worker of the side that has `mailbox` is polling for the call of `ticket`.
    #[inline(always)]
    pub(super) fn has_lane(&self, ticket: Ticket, mailbox: ChannelId) -> bool {
        self.cell(ticket)[0].load() == ticket.awaited_by(mailbox.side_index() as u32)
    }

    /// Step 2. Returns the first word.
    #[inline(always)]
    pub(super) fn write_offer(
        &self,
        ticket: Ticket,
        mailbox: ChannelId,
        (entry, second_line): (&Entry, Option<&SecondLine>),
    ) -> u64 {
        let cell = self.cell(ticket);
        let number = (mailbox.mailbox_number() as u64) << MAILBOX_SHIFT;
        let first = ticket.finished() | number | entry.0[0] & FORM | OFFERED;
        self.write_second_line(ticket, second_line);
        cell[1].store(mailbox.generation() << MAILBOX_SHIFT);
        entry.write_contents(cell);
        cell[0].store(first);
        first
    }

    /// Step 3, for a worker of `side` that has read `first` in the lane of a thread of `caller`.
    #[inline(always)]
    pub(super) fn read_offer(
        &self,
        ticket: Ticket,
        (caller, side): (u32, u32),
        first: u64,
        second_line: &mut SecondLine,
    ) -> Offer {
        let mut entry = Entry::default();
        entry.read(self.cell(ticket), halves(caller, 0) | first & FORM);
        if entry.two_line_len().is_some() {
            self.read_second_line(ticket, second_line);
        }
        let generation = core::mem::replace(&mut entry.0[1], ticket.raw()) >> MAILBOX_SHIFT;
        let number = (first as u32 >> MAILBOX_SHIFT) as usize;
        Offer { ticket, mailbox: ChannelId::of_mailbox(side, number, generation), entry }
    }

    /// Step 4. Returns whether this thread was the one to decide.
    #[inline(always)]
    pub(super) fn decide(&self, ticket: Ticket) -> bool {
        self.claim_word(ticket, DECISION).cas(ticket.finished() | UNDECIDED, 0)
    }

    /// Says that no worker of `side` polls for the call of `ticket` any more.
    #[inline(never)]
    pub(super) fn close_lane(&self, ticket: Ticket, side: u32) {
        let word = &self.cell(ticket)[0];
        let first = word.load();
        if first == ticket.awaited_by(side) || ticket.is_offered_in(first) {
            // A store could overwrite the reply of the worker that gets the call from the mailbox.
            word.cas(first, ticket.open());
        }
    }
}
