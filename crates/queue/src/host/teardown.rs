//! Cleaning up after a side that has ended.

use crate::bits::ones;
use crate::calls::cell::{replier_flags, Ticket, REPLIER};
use crate::calls::run_queue::CELLS_USED;

use crate::region::layout::{CELLS, SEGMENT_CLASSES};
use crate::region::shared::Shared;

impl Shared {
    pub(crate) fn cells_used(&self, side: u32) -> usize {
        self.side_word(side, CELLS_USED).load().min(CELLS as u64) as usize
    }

    /// The open calls of `side` that `server` must reply to.
    pub fn unanswered_calls(&self, side: u32, server: u32) -> impl Iterator<Item = Ticket> + '_ {
        let calls = (0..self.cells_used(side)).map(move |cell| self.current_ticket(side, cell));
        calls.filter(move |&ticket| {
            ticket.own(self.flags(ticket).load()) & REPLIER == replier_flags(server)
        })
    }

    /// Gives up every call of `side`, which has ended, and frees the replies that it never read.
    pub fn reset_cells(&self, side: u32) {
        for cell in 0..self.cells_used(side) {
            let ticket = self.current_ticket(side, cell);
            // A reply that is being written is left for the next reset.
            if self.abandon(ticket) || self.is_answered(ticket) {
                self.discard(&self.empty_cell(ticket));
            }
        }
    }

    /// Frees every block that `side` held. It must run no more code.
    pub fn free_held_blocks(&self, side: u32) {
        for class in self.layout.classes().skip(SEGMENT_CLASSES) {
            let pool = self.pool(class);
            let arena_used = pool.arena_used();
            for first in (0..arena_used).step_by(64) {
                let word = self.at(self.layout.held_bitmap(side) + class.held_offset + first / 64);
                // Reading first leaves an untouched page untouched.
                let held = if word.load() == 0 { 0 } else { word.swap(0) };
                for index in ones(held).map(|bit| first + bit).filter(|&index| index < arena_used) {
                    pool.give(&[index as u32]);
                }
            }
        }
    }
}
