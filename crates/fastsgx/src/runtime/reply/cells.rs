//! Which of a side's reply cells are free, and which tasks await the others.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cell::Cell;
use core::task::Waker;

use fastsgx_queue::{Payload, Ticket, CELLS};

use crate::runtime::side::Node;
use crate::runtime::thread::Thread;
use crate::{Error, Failure, Result};

#[derive(Default)]
pub(crate) struct Cells {
    /// The next ticket of each free cell. It has the capacity for all of them.
    free: Vec<Ticket>,
    /// Calls that were given up while their replies were being written. It has that capacity too.
    limbo: Vec<Ticket>,
    /// One place for each cell that has ever been used.
    wakers: Vec<Option<Waker>>,
}

/// A free cell that one thread keeps, so that one call after another takes no lock.
pub(crate) struct SpareCell {
    ticket: Cell<Option<Ticket>>,
    node: Arc<Node>,
}

impl SpareCell {
    pub(crate) fn new(node: &Arc<Node>) -> Self {
        Self { ticket: Cell::new(None), node: Arc::clone(node) }
    }
}

impl Drop for SpareCell {
    fn drop(&mut self) {
        self.ticket.take().into_iter().for_each(|ticket| self.node.return_cell(ticket));
    }
}

impl Thread {
    #[inline(always)]
    pub(crate) fn reserve_cell(&self) -> Result<Ticket> {
        self.spare_cell.ticket.take().map_or_else(|| self.reserve_shared_cell(), Ok)
    }

    #[inline(never)]
    fn reserve_shared_cell(&self) -> Result<Ticket> {
        let shared = self.node.shared();
        let mut cells = self.node.cells.lock(shared);
        if let Some(place) = cells.limbo.iter().position(|&ticket| shared.is_answered(ticket)) {
            let ticket = cells.limbo.swap_remove(place);
            drop(cells);
            let _ = self.port.borrow_mut().take_reply(ticket, &mut Payload::default());
            return Ok(ticket.next());
        }
        if let Some(ticket) = cells.free.pop() {
            return Ok(ticket);
        }
        let cell = cells.wakers.len();
        if cell == CELLS {
            return Err(Error::failed(Failure::TooManyCalls));
        }
        let Cells { free, limbo, wakers } = &mut *cells;
        let room = wakers.try_reserve(1).and(free.try_reserve(cell + 1));
        let room = room.and(limbo.try_reserve(cell + 1 - limbo.len()));
        room.map_err(|_| Error::OutOfMemory)?;
        cells.wakers.push(None);
        Ok(shared.first_ticket(self.node.id().get(), cell))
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
            self.node.return_cell(displaced);
        }
    }
}

impl Node {
    pub(crate) fn return_cell(&self, unused: Ticket) {
        self.cells.lock(self.shared()).free.push(unused);
    }

    /// Keeps a cell out of use until the reply that is on its way has come.
    pub(crate) fn quarantine_cell(&self, ticket: Ticket) {
        self.cells.lock(self.shared()).limbo.push(ticket);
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
