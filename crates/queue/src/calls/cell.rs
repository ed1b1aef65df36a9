//! A cell: where a call's reply goes.
//!
//! A caller owns a cell, and numbers its calls there. The cell and the number make a [`Ticket`].
//! The caller need write nothing there to start a call, and polls the cell's *reply line*. So a quick
//! call moves one cache line each way. That line can carry the request too (`lane.rs`). Bytes that a slot
//! would have no room for go on in a *second line*, which is untouched otherwise.
//!
//! A cell has two more words, its *claim* and its *flags*. They lie on another line, which stays in
//! the replier's cache. On the reply line, the caller's polls would take the line away between the
//! replier's compare-and-swap and its stores.
//!
//! To reply (`fill`):
//! 1. Raise the claim to the ticket's number, by compare-and-swap.
//! 2. Write the reply. The first word of its line goes last, and holds the same number.
//! 3. After a fence, read the flags, which say whom to wake.
//!
//! A caller that gives up raises the claim itself (`abandon`), so a late reply fails step 1. A
//! caller that stops spinning sets the flags (`listen`), and then reads the reply line again. The
//! flags also name the side that must reply, so that the host can fail the call if that side ends.

use crate::bits::{halves, high_half};
use crate::channel::entry::{word_at, Entry, ReplyTo};
use crate::channel::id::ChannelId;
use crate::channel::payload::SecondLine;

use crate::fault::{Fault, RETRIES};
use crate::region::access::{Line, Offset};
use crate::region::layout::{CELLS, CELL_TABLE, CELL_WORDS, CLAIM_TABLE, LINE, SIDES};
use crate::region::shared::Shared;
use crate::region::thread::ThreadRecord;
use crate::sync::Word;

/// Set in every ticket, and in no channel's name.
const IS_TICKET: u64 = 1 << 63;

// The words of a claim's line.
const CLAIM: usize = 0;
const FLAGS: usize = 1;
/// This one has nothing to do with the cell: see `tells.rs`.
pub(super) const TELL_RECORD: usize = 2;
/// The ticket of the last call that was forwarded, and where to.
pub(super) const FORWARDED_TICKET: usize = 3;
pub(super) const FORWARDED_SIDE: usize = 4;
pub(super) const FORWARDED_MAILBOX: usize = 5;
/// Whether the call that is offered in the cell has been accepted or withdrawn (`lane.rs`).
pub(super) const DECISION: usize = 6;

// The flags in the first word of a reply line. Its high half is a call's number.
/// The line holds that call's request, and not its reply.
pub(super) const OFFERED: u64 = 1;
/// The replier polls the line for the next request.
pub(super) const WATCHED: u64 = 2;

// The flags of a call. Their high half is the call's number.
/// The caller sleeps, and `SLEEPER` is the number of its thread record.
const ASLEEP: u64 = 1 << 30;
/// The caller is a task.
const TASK: u64 = 1 << 29;
/// The caller has stopped to wait for this very reply.
const WANTED: u64 = 1 << 28;
/// The handler has returned, and its result is waiting for room.
const HELD: u64 = 1 << 27;
const SLEEPER: u64 = 0xffff;
/// The byte at `REPLIER_SHIFT` is the index of the side that must reply.
const HAS_REPLIER: u64 = 1 << 24;
const REPLIER_SHIFT: u32 = 16;
pub(crate) const REPLIER: u64 = HAS_REPLIER | 0xff << REPLIER_SHIFT;

/// The right to answer one call: a side's index, one of its cells, and the call's number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

/// How to tell a caller that its reply is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    /// It is polling, and needs no wake.
    Polling,
    /// It sleeps on the futex of this record.
    Asleep(ThreadRecord),
    /// It is a task, and is woken through its side's run queue.
    Task,
}

impl Ticket {
    /// The ticket that `raw` holds, if it holds one.
    #[inline(always)]
    pub fn from_raw(raw: u64) -> Option<Self> {
        (raw & IS_TICKET != 0).then_some(Self(raw))
    }

    /// This ticket as a word, which is never zero.
    #[inline(always)]
    pub fn raw(self) -> u64 {
        self.0
    }

    pub(super) fn new(side: u32, cell: usize, call: u32) -> Self {
        Self(IS_TICKET | halves((side as usize % SIDES * CELLS + cell) as u32, call))
    }

    /// The ticket of the same cell's next call.
    #[inline(always)]
    #[must_use]
    pub fn next(self) -> Self {
        Self(halves(high_half(self.0), (self.0 as u32).wrapping_add(1)))
    }

    #[inline(always)]
    fn table_index(self) -> usize {
        high_half(self.0) as usize % (SIDES * CELLS)
    }

    /// The cell's number within its side.
    #[inline(always)]
    pub fn cell(self) -> usize {
        self.table_index() % CELLS
    }

    /// The index of the caller's side in the tables.
    pub(crate) fn side_index(self) -> u32 {
        (self.table_index() / CELLS) as u32
    }

    #[inline(always)]
    pub(crate) fn offset(self) -> Offset {
        CELL_TABLE + self.table_index() * CELL_WORDS
    }

    /// Where the reply line lies in the region, in words, for a test that plays the host.
    #[cfg(feature = "testing")]
    pub fn word_offset(self) -> usize {
        self.offset().0
    }

    /// The call's number, as each word of a cell holds it.
    #[inline(always)]
    pub(crate) fn finished(self) -> u64 {
        halves(self.0 as u32, 0)
    }

    /// The claim while this call is open.
    #[inline(always)]
    pub(super) fn open(self) -> u64 {
        self.finished().wrapping_sub(halves(1, 0))
    }

    /// Whether `first` is the first word of this call's reply.
    #[inline(always)]
    pub(super) fn is_answered_in(self, first: u64) -> bool {
        first & (halves(u32::MAX, 0) | OFFERED) == self.finished()
    }

    /// `flags` if they are for this call, and otherwise this call's number with no flag set.
    #[inline(always)]
    pub(crate) fn own(self, flags: u64) -> u64 {
        if halves(high_half(flags), 0) == self.finished() {
            flags
        } else {
            self.finished()
        }
    }
}

impl ReplyTo {
    /// The ticket, if the message is a call that wants a reply.
    #[inline(always)]
    pub fn ticket(self) -> Option<Ticket> {
        Ticket::from_raw(self.0)
    }
}

impl From<Option<Ticket>> for ReplyTo {
    #[inline(always)]
    fn from(ticket: Option<Ticket>) -> Self {
        ticket.map_or(Self::NOBODY, |ticket| Self(ticket.raw()))
    }
}

impl Shared {
    #[inline(always)]
    pub(crate) fn cell(&self, ticket: Ticket) -> &Line {
        self.region.line(ticket.offset())
    }

    #[inline(always)]
    pub(super) fn write_second_line(&self, ticket: Ticket, bytes: Option<&SecondLine>) {
        let Some(bytes) = bytes else { return };
        let line = self.region.line(ticket.offset() + LINE);
        (0..LINE).for_each(|index| line[index].store(word_at(bytes, 8 * index)));
    }

    #[inline(always)]
    pub(super) fn read_second_line(&self, ticket: Ticket, out: &mut [u8]) {
        // The next message in this cell is this thread's, so one trip fetches the line for both.
        self.region.prefetch_for_write(ticket.offset() + LINE);
        let line = self.region.line(ticket.offset() + LINE);
        for (bytes, word) in out.chunks_exact_mut(8).zip(line) {
            bytes.copy_from_slice(&word.load().to_le_bytes());
        }
    }

    #[inline(always)]
    pub(super) fn claim_word(&self, ticket: Ticket, word: usize) -> &Word {
        self.at(CLAIM_TABLE + ticket.table_index() * LINE + word)
    }

    #[inline(always)]
    fn claim(&self, ticket: Ticket) -> &Word {
        self.claim_word(ticket, CLAIM)
    }

    #[inline(always)]
    pub(crate) fn flags(&self, ticket: Ticket) -> &Word {
        self.claim_word(ticket, FLAGS)
    }

    /// The ticket of the call that is open in a cell, or that would be next.
    pub(crate) fn current_ticket(&self, side: u32, cell: usize) -> Ticket {
        let last = self.claim(Ticket::new(side, cell, 0)).load();
        Ticket::new(side, cell, high_half(last)).next()
    }

    /// The first ticket for cell number `cell` of `side`, which this side has not used before.
    pub fn first_ticket(&self, side: u32, cell: usize) -> Ticket {
        self.note_cell_used(side, cell);
        self.current_ticket(side, cell)
    }

    /// Changes a call's flags, and returns them.
    fn amend(&self, ticket: Ticket, change: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        let word = self.flags(ticket);
        for _ in 0..RETRIES {
            let old = word.load();
            let new = change(ticket.own(old))?;
            if new == old || word.cas(old, new) {
                return Some(new);
            }
        }
        None
    }

    /// Whether the reply to `ticket` is there.
    #[inline(always)]
    pub fn is_answered(&self, ticket: Ticket) -> bool {
        ticket.is_answered_in(self.cell(ticket)[0].load())
    }

    /// Whether the caller still awaits a reply to `ticket`.
    pub fn is_awaited(&self, ticket: Ticket) -> bool {
        self.claim(ticket).load() == ticket.open()
    }

    /// Records how to wake the caller, and that `server` must reply unless the call was forwarded.
    ///
    /// Fails with `Closed` if the caller should not wait: either the reply is there, or `server`
    /// was to reply and has ended.
    pub fn listen(&self, ticket: Ticket, listener: Listener, server: u32) -> Result<(), Fault> {
        let how = match listener {
            Listener::Polling => 0,
            Listener::Asleep(record) => ASLEEP | record.number() as u64,
            Listener::Task => TASK,
        };
        let flags = self.amend(ticket, |flags| {
            let replier =
                if flags & HAS_REPLIER == 0 { replier_flags(server) } else { flags & REPLIER };
            Some(ticket.finished() | flags & (WANTED | HELD) | replier | how)
        });
        let claim = self.claim(ticket).load();
        let known = claim == ticket.open() || claim == ticket.finished();
        let server_replies =
            flags.filter(|_| known).ok_or(Fault::Corrupt)? & REPLIER == replier_flags(server);
        match self.is_answered(ticket)
            || (server_replies && self.has_ended(ChannelId::of_side(server)))
        {
            true => Err(Fault::Closed),
            false => Ok(()),
        }
    }

    /// Records that the call was forwarded, and that `server` must now reply to it.
    pub fn set_replying_side(&self, ticket: Ticket, server: u32) {
        // Once the call is over, the flags may be the next one's.
        self.amend(ticket, |flags| {
            self.is_awaited(ticket).then_some(flags & !REPLIER | replier_flags(server))
        });
    }

    /// For a replier that has no room for its result: whether the caller has stopped to wait for it. If not,
    /// [`want_result`](Self::want_result) will tell that caller to wake the replier.
    pub fn hold_result(&self, ticket: Ticket) -> bool {
        let flags = self.amend(ticket, |flags| self.is_awaited(ticket).then_some(flags | HELD));
        flags.is_some_and(|flags| flags & WANTED != 0)
    }

    /// Whether the result of `ticket` is waiting for room.
    pub fn is_result_held(&self, ticket: Ticket) -> bool {
        ticket.own(self.flags(ticket).load()) & HELD != 0
    }

    /// For a caller that stops to wait for a reply from `server`. The first time, this returns the side
    /// that holds the result for lack of room, if one does.
    pub fn want_result(&self, ticket: Ticket, server: u32) -> Option<u32> {
        let flags = self.amend(ticket, |flags| (flags & WANTED == 0).then_some(flags | WANTED))?;
        (flags & HELD != 0).then(|| match flags & HAS_REPLIER {
            0 => server,
            _ => self.side_at(u32::from((flags >> REPLIER_SHIFT) as u8)),
        })
    }

    /// Gives a call up. Fails if its reply is there or is being written.
    #[inline(always)]
    pub fn abandon(&self, ticket: Ticket) -> bool {
        self.claim(ticket).cas(ticket.open(), ticket.finished())
    }

    /// Steps 1 to 3. Returns whom to tell, unless the call was given up. After step 1, `watch` gives the
    /// flags for the first word.
    #[inline(always)]
    pub(crate) fn fill(
        &self,
        ticket: Ticket,
        (entry, second_line): (&Entry, Option<&SecondLine>),
        watch: impl FnOnce() -> u64,
    ) -> Option<Listener> {
        if !self.abandon(ticket) {
            return None;
        }
        let first = ticket.finished() | watch();
        let cell = self.cell(ticket);
        self.write_second_line(ticket, second_line);
        entry.write_contents(cell);
        cell[1].store(entry.0[0]);
        cell[0].store(first);
        Some(match ticket.own(self.flags(ticket).add(0)) {
            flags if flags & ASLEEP != 0 => {
                Listener::Asleep(ThreadRecord::new((flags & SLEEPER) as usize))
            }
            flags if flags & TASK != 0 => Listener::Task,
            _ => Listener::Polling,
        })
    }

    /// Copies out a reply that is there.
    #[inline(always)]
    pub(super) fn read_cell(&self, ticket: Ticket) -> Entry {
        let (cell, mut entry) = (self.cell(ticket), Entry::default());
        entry.read(cell, cell[1].load());
        entry
    }

    /// The same, and takes its block if it has one.
    #[inline(always)]
    pub(crate) fn empty_cell(&self, ticket: Ticket) -> Entry {
        let entry = self.read_cell(ticket);
        if entry.block(self).is_some() {
            // The block is ours now, and `reset_cells` must not free it.
            self.cell(ticket)[1].store(0);
        }
        entry
    }
}

pub(crate) fn replier_flags(side: u32) -> u64 {
    HAS_REPLIER | ((side as usize % SIDES) as u64) << REPLIER_SHIFT
}
