//! Which of a side's reply cells are free, and which tasks await the others.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::Cell;
use core::task::Waker;

use fastsgx_queue::{Payload, Ticket, CELLS};

use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::{EnclaveId, Error, Failure, Result};

const PARKED_CELLS: usize = 4;

#[derive(Default)]
pub(crate) struct Cells {
    /// The next ticket of each free cell. It has the capacity for all of them.
    free: Vec<Ticket>,
    /// Calls that were given up while their replies were being written. It has that capacity too.
    quarantined: Vec<Ticket>,
    /// One entry for each cell that has ever been used.
    wakers: Vec<Option<Waker>>,
}

/// A free cell that one thread keeps, so that one call after another takes no lock.
pub(crate) struct SpareCell {
    ticket: Cell<Option<Ticket>>,
    /// Which of `parked` that stands in for.
    place: Cell<usize>,
    /// A cell is a lane to one side, so a thread that calls several in turn keeps one for each.
    parked: [Cell<Option<Ticket>>; PARKED_CELLS],
    runtime: Arc<SideRuntime>,
}

impl SpareCell {
    pub(crate) fn new(runtime: &Arc<SideRuntime>) -> Self {
        let (ticket, place, parked) = Default::default();
        Self { ticket, place, parked, runtime: Arc::clone(runtime) }
    }
}

impl Drop for SpareCell {
    fn drop(&mut self) {
        self.parked
            .iter()
            .chain([&self.ticket])
            .filter_map(Cell::take)
            .for_each(|ticket| self.runtime.return_cell(ticket));
    }
}

impl ThreadContext {
    #[inline(always)]
    pub(crate) fn reserve_cell(&self) -> Result<Ticket> {
        self.spare_cell.ticket.take().map_or_else(|| self.reserve_shared_cell(), Ok)
    }

    /// Has the next reservation give the cell that this thread last used to call `side`, if it still has that.
    #[inline(always)]
    pub(crate) fn prefer_cell_for(&self, side: EnclaveId) {
        let (spare, place) = (&self.spare_cell, side.get() as usize % PARKED_CELLS);
        if spare.place.get() != place {
            let last = spare.ticket.replace(spare.parked[place].take());
            spare.parked[spare.place.replace(place) % PARKED_CELLS].set(last);
        }
    }

    #[inline(never)]
    fn reserve_shared_cell(&self) -> Result<Ticket> {
        let shared = self.runtime.shared();
        let mut cells = self.runtime.cells.lock(shared);
        if let Some(index) = cells.quarantined.iter().position(|&ticket| shared.is_answered(ticket))
        {
            let ticket = cells.quarantined.swap_remove(index);
            drop(cells);
            let _ = self.port.borrow_mut().take_reply(ticket, &mut Payload::default());
            return Ok(ticket.next());
        }
        if let Some(ticket) = cells.free.pop() {
            return Ok(ticket);
        }
        let cell = cells.wakers.len();
        if cell == CELLS {
            let parked = self.spare_cell.parked.iter().find_map(Cell::take);
            return parked.ok_or(Error::failed(Failure::TooManyCalls));
        }
        let Cells { free, quarantined, wakers } = &mut *cells;
        let room = wakers.try_reserve(1).and(free.try_reserve(cell + 1));
        let room = room.and(quarantined.try_reserve(cell + 1 - quarantined.len()));
        room.map_err(|_| Error::OutOfMemory)?;
        cells.wakers.push(None);
        Ok(shared.first_ticket(self.runtime.id().get(), cell))
    }

    /// Frees a cell whose call has finished.
    #[inline(always)]
    pub(crate) fn free_cell(&self, finished: Ticket) {
        self.unreserve_cell(finished.next());
    }

    /// Frees a cell whose ticket nobody else has.
    #[inline(always)]
    pub(crate) fn unreserve_cell(&self, unused: Ticket) {
        if let Some(displaced) = self.spare_cell.ticket.replace(Some(unused)) {
            self.runtime.return_cell(displaced);
        }
    }
}

impl SideRuntime {
    pub(crate) fn return_cell(&self, unused: Ticket) {
        self.cells.lock(self.shared()).free.push(unused);
    }

    /// Keeps a cell out of use until the reply that is on its way has come.
    pub(crate) fn quarantine_cell(&self, ticket: Ticket) {
        self.cells.lock(self.shared()).quarantined.push(ticket);
    }

    /// Swaps the waker of a cell, whose number may be the host's choice.
    pub(crate) fn swap_waker(&self, cell: usize, waker: Option<Waker>) -> Option<Waker> {
        core::mem::replace(self.cells.lock(self.shared()).wakers.get_mut(cell % CELLS)?, waker)
    }

    /// Makes every task that awaits a reply look again.
    pub(crate) fn wake_all_callers(&self) {
        let cells = self.cells.lock(self.shared()).wakers.len();
        (0..cells).filter_map(|cell| self.swap_waker(cell, None)).for_each(Waker::wake);
    }
}
