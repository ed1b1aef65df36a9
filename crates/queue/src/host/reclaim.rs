//! Giving the memory of a burst back to the OS. The host's reclaimer thread runs this.

use alloc::vec::Vec;
use core::ops::Range;

use crate::fault::Fault;
use crate::memory::pool::{Pool, COLD, COLD_COUNT, LOW_WATER, WARM, WARM_COUNT};
use crate::region::layout::{Class, SEGMENT_CLASSES, SURPLUS};
use crate::region::shared::Shared;
use crate::region::thread::ThreadRecord;
use crate::wait::event::Interest;

/// The most bytes of blocks that the reclaimer takes from a warm stack at once, so that it never
/// starves the threads that it runs beside.
const PIECE_BYTES: usize = 256 << 10;

impl Shared {
    /// The bytes of all segments and payload blocks that are not in a pool.
    pub fn bytes_in_use(&self) -> usize {
        self.bytes_in_classes(0)
    }

    fn has_surplus(&self) -> bool {
        self.layout.classes().any(|class| self.pool(class).surplus() != 0)
    }

    /// Sleeps on `record` until some pool has more warm blocks than it keeps, unless `stopped`.
    /// May return early.
    pub fn await_surplus(&self, record: ThreadRecord, stopped: impl FnOnce() -> bool) {
        let guard = self.declare_sleep(record, [Some(SURPLUS), None, None], Interest::ALL);
        if !self.has_surplus() && !stopped() {
            guard.sleep(None);
        }
    }

    /// Hands `release` the byte ranges of the free blocks that nobody has needed since the last
    /// call. Each range is whole pages of `page` bytes, and may be zeroed during that call.
    pub fn trim(&self, page: usize, mut release: impl FnMut(Range<usize>)) {
        for class in self.layout.classes() {
            if class.number < SEGMENT_CLASSES {
                self.reclaim(class);
            }
            // A corrupt pool is left as it is; its users will report it.
            let _ = self.trim_class(class, page, &mut release);
            self.pool(class).restart_watch();
        }
    }

    fn trim_class(
        &self,
        class: &Class,
        page: usize,
        release: &mut impl FnMut(Range<usize>),
    ) -> Result<(), Fault> {
        let pool = self.pool(class);
        let mut left = pool.unneeded();
        let mut blocks = Vec::new();
        if class.bytes() < page && left != 0 {
            // A page can go only when all its blocks are in hand, so these go all at once.
            pop_into(&mut blocks, left, |out| pool.borrow_warm(out))?;
            pop_into(&mut blocks, pool.arena_used(), |out| pool.borrow_cold(out))?;
            left = 0;
        }
        loop {
            blocks.sort_unstable();
            release_runs(class, &blocks, page, release);
            pool.give_cold(&blocks);
            blocks.clear();
            let piece = left.min(PIECE_BYTES.div_ceil(class.bytes()));
            pop_into(&mut blocks, piece, |out| pool.borrow_warm(out))?;
            if blocks.is_empty() {
                return Ok(());
            }
            left -= piece;
        }
    }
}

impl Pool<'_> {
    /// Takes warm blocks for the reclaimer. They count as cold from now on, and never as in use.
    pub(crate) fn borrow_warm(&self, out: &mut [u32]) -> Result<usize, Fault> {
        let taken = self.stack(WARM).pop(out)?;
        self.word(COLD_COUNT).add(taken as u64);
        self.word(WARM_COUNT).sub(taken as u64);
        Ok(taken)
    }

    /// Takes cold blocks for the reclaimer. They still count as cold.
    pub(crate) fn borrow_cold(&self, out: &mut [u32]) -> Result<usize, Fault> {
        self.stack(COLD).pop(out)
    }

    /// Takes back blocks that the reclaimer borrowed.
    pub(crate) fn give_cold(&self, indices: &[u32]) {
        self.stack(COLD).push(indices);
    }

    /// The surplus that nobody has needed since the last call of `restart_watch`.
    pub(crate) fn unneeded(&self) -> usize {
        self.past_keep(self.count(LOW_WATER)).min(self.surplus())
    }

    pub(crate) fn restart_watch(&self) {
        self.word(LOW_WATER).store(self.word(WARM_COUNT).load());
    }
}

/// Appends up to `count` blocks, a few at a time, since a long pop would never win its race.
fn pop_into(
    blocks: &mut Vec<u32>,
    mut count: usize,
    pop: impl Fn(&mut [u32]) -> Result<usize, Fault>,
) -> Result<(), Fault> {
    let mut few = [0; 16];
    loop {
        let popped = pop(&mut few[..count.min(16)])?;
        if popped == 0 {
            return Ok(());
        }
        blocks.extend_from_slice(&few[..popped]);
        count -= popped;
    }
}

/// Releases the whole pages within each run of neighbouring blocks.
fn release_runs(
    class: &Class,
    mut sorted: &[u32],
    page: usize,
    release: &mut impl FnMut(Range<usize>),
) {
    while let Some(&first) = sorted.first() {
        let run = sorted.iter().zip(first..).take_while(|(&index, next)| index == *next).count();
        let start = class.start(first).0 * 8;
        let pages = start.next_multiple_of(page)..(start + run * class.bytes()) / page * page;
        if !pages.is_empty() {
            release(pages);
        }
        sorted = &sorted[run..];
    }
}
