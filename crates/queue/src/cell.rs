//! A cell: the cache line that a call's reply goes to.
//!
//! Word 0 holds the number of the cell's last finished call, over some flags. A caller that owns the
//! cell makes the next number its ticket, and writes nothing: so the only traffic of a quick call is
//! the request's line one way and this one back.
//!
//! 1. The replier sets `WRITING` by compare-and-swap, if the ticket's call is still the next.
//! 2. It writes the reply, and swaps in the ticket's number. The old flags say whom to wake.
//!
//! A caller that gives up swaps in that number itself, so a late reply fails step 1. One that stops
//! spinning adds flags: how to wake it, and which side owes the reply. When a side ends, the host
//! answers every cell that names it.

use crate::entry::Entry;
use crate::layout::{CELLS, CELL_TABLE, LINE, SIDES};
use crate::region::{Line, Offset};
use crate::{Fault, Seat, Shared, RETRIES};

const WRITING: u64 = 1 << 31;
/// The low half of the flags is a seat to ring.
const RING: u64 = 1 << 30;
const POST: u64 = 1 << 29;
const SEAT: u64 = 0xffff;
/// The byte below this flag is the place of the side that owes the reply.
const OWED: u64 = 1 << 24;
const DEBTOR: u64 = OWED | 0xff << 16;

/// The right to answer one call: a side's place, one of its cells, and the call's number there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(u64);

/// How to tell a caller that its reply is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    /// It is looking.
    Polling,
    /// It sleeps on this seat.
    Asleep(Seat),
    /// Through its side's agenda.
    Task,
}

impl Ticket {
    /// A word that is no ticket gives none.
    #[inline(always)]
    pub fn from_raw(raw: u64) -> Option<Self> {
        (raw >> 63 == 1).then_some(Self(raw))
    }

    /// This ticket as a word, which is never zero.
    #[inline(always)]
    pub fn raw(self) -> u64 {
        self.0
    }

    fn new(side: u32, cell: usize, call: u32) -> Self {
        Self(1 << 63 | ((side as usize % SIDES * CELLS + cell) as u64) << 32 | u64::from(call))
    }

    /// The ticket of the same cell's next call.
    #[inline(always)]
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0 & !0xffff_ffff | u64::from((self.0 as u32).wrapping_add(1)))
    }

    #[inline(always)]
    fn place(self) -> usize {
        (self.0 >> 32) as usize % (SIDES * CELLS)
    }

    /// The cell's number within its side.
    #[inline(always)]
    pub fn cell(self) -> usize {
        self.place() % CELLS
    }

    /// The place of the caller's side in the tables.
    pub(crate) fn side_place(self) -> u32 {
        (self.place() / CELLS) as u32
    }

    #[inline(always)]
    pub(crate) fn offset(self) -> Offset {
        CELL_TABLE + self.place() * LINE
    }

    /// Word 0 once this call has finished.
    #[inline(always)]
    pub(crate) fn finished(self) -> u64 {
        self.0 << 32
    }

    /// Word 0 while this call is open, with no flags.
    #[inline(always)]
    fn open(self) -> u64 {
        self.finished().wrapping_sub(1 << 32)
    }

    fn is_open_in(self, state: u64) -> bool {
        state >> 32 == self.open() >> 32
    }
}

impl Shared {
    #[inline(always)]
    pub(crate) fn cell(&self, ticket: Ticket) -> &Line {
        self.region.line(ticket.offset())
    }

    /// The ticket of the call that is open in a cell, or that would be next, and the cell's flags.
    fn current_ticket(&self, side: u32, cell: usize) -> (Ticket, u64) {
        let state = self.cell(Ticket::new(side, cell, 0))[0].load();
        (Ticket::new(side, cell, (state >> 32) as u32).next(), state)
    }

    /// The first ticket for cell number `cell` of `side`, which this side has not used before.
    pub fn first_ticket(&self, side: u32, cell: usize) -> Ticket {
        self.note_cell_used(side, cell);
        self.current_ticket(side, cell).0
    }

    /// Changes the flags of an open call. Returns whether it was still open.
    fn amend(&self, ticket: Ticket, change: impl Fn(u64) -> Option<u64>) -> bool {
        let word = &self.cell(ticket)[0];
        for _ in 0..RETRIES {
            let state = word.load();
            match change(state).filter(|_| ticket.is_open_in(state)) {
                None => return false,
                Some(new) if new == state || word.cas(state, new) => return true,
                Some(_) => {}
            }
        }
        false
    }

    /// Whether the reply to `ticket` is there.
    #[inline(always)]
    pub fn is_answered(&self, ticket: Ticket) -> bool {
        self.cell(ticket)[0].load() == ticket.finished()
    }

    /// Whether the caller still awaits a reply to `ticket`.
    pub fn is_awaited(&self, ticket: Ticket) -> bool {
        ticket.is_open_in(self.cell(ticket)[0].load())
    }

    /// Says how to wake the caller, and that `server` owes the reply unless it was passed on.
    /// Fails with `Closed` if it is owed by a side that has ended, or if the reply is there.
    pub fn listen(&self, ticket: Ticket, listener: Listener, server: u32) -> Result<(), Fault> {
        let how = match listener {
            Listener::Polling => 0,
            Listener::Asleep(seat) => RING | seat.number() as u64,
            Listener::Task => POST,
        };
        let open = self.amend(ticket, |state| {
            let owed = if state & OWED == 0 { debtor(server) } else { state & DEBTOR };
            Some(state & !(RING | POST | SEAT | DEBTOR) | owed | how)
        });
        let state = self.cell(ticket)[0].load();
        match open {
            true if state & DEBTOR != debtor(server) => Ok(()),
            true if !self.has_ended(crate::ChannelId::of_side(server)) => Ok(()),
            false if state != ticket.finished() => Err(Fault::Corrupt),
            _ => Err(Fault::Closed),
        }
    }

    /// Notes that `server` now owes the reply to `ticket`.
    pub fn pass_debt(&self, ticket: Ticket, server: u32) {
        self.amend(ticket, |state| Some(state & !DEBTOR | debtor(server)));
    }

    /// Gives a call up. Fails if its reply is there or is being written.
    pub fn abandon(&self, ticket: Ticket) -> bool {
        self.amend(ticket, |state| (state & WRITING == 0).then_some(ticket.finished()))
    }

    /// Steps 1 and 2. Returns whom to tell, unless the call was given up.
    #[inline(always)]
    pub(crate) fn fill(&self, ticket: Ticket, entry: &Entry) -> Option<Listener> {
        let cell = self.cell(ticket);
        // Guessing that there are no flags saves fetching the line twice.
        if !cell[0].cas(ticket.open(), ticket.open() | WRITING)
            && !self.amend(ticket, |state| (state & WRITING == 0).then_some(state | WRITING))
        {
            return None;
        }
        entry.write_body(cell);
        cell[1].store(entry.0[0]);
        Some(match cell[0].swap(ticket.finished()) {
            flags if flags & RING != 0 => Listener::Asleep(Seat::new((flags & SEAT) as usize)),
            flags if flags & POST != 0 => Listener::Task,
            _ => Listener::Polling,
        })
    }

    /// Copies out a reply that is there.
    #[inline(always)]
    pub(crate) fn empty_cell(&self, ticket: Ticket) -> Entry {
        let (cell, mut entry) = (self.cell(ticket), Entry::default());
        entry.read(cell, cell[1].load());
        if entry.block(self).is_some() {
            // The block is ours now, and `reset_cells` must not free it.
            cell[1].store(0);
        }
        entry
    }

    /// The open calls of `side` whose replies `server` owes.
    pub fn debts(&self, side: u32, server: u32) -> impl Iterator<Item = Ticket> + '_ {
        let calls = (0..self.cells_used(side)).map(move |cell| self.current_ticket(side, cell));
        calls.filter(move |(_, state)| state & DEBTOR == debtor(server)).map(|(ticket, _)| ticket)
    }

    /// Gives up every call of `side`, which has ended, and frees the replies that it never read.
    pub fn reset_cells(&self, side: u32) {
        for cell in 0..self.cells_used(side) {
            let (ticket, _) = self.current_ticket(side, cell);
            // A reply that is being written is left for the next reset.
            if self.abandon(ticket) || self.is_answered(ticket) {
                self.discard(&self.empty_cell(ticket));
            }
        }
    }
}

fn debtor(side: u32) -> u64 {
    OWED | ((side as usize % SIDES) as u64) << 16
}
