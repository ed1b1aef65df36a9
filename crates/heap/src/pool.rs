//! The pages of the range: which are allocated, which are committed, and when that changes.
//!
//! Nothing here reads or writes an allocated page, so no fault can arrive under the pool's lock.

use core::ops::Range;
use core::ptr::NonNull;

use crate::bits::Bits;
use crate::runs::Runs;
use crate::stats::Trigger;
use crate::{Commit, Pages, Policy, Stats, Touch, PAGE};

/// The sets of a pool, all empty at first.
pub struct Sets {
    /// Not allocated.
    pub free: Runs<'static>,
    /// Free and committed: pre-allocated, or held by lazy free.
    pub ready: Runs<'static>,
    pub committed: Bits<'static>,
}

pub struct Pool<P> {
    pub source: P,
    pub stats: Stats,
    base: NonNull<u8>,
    len: usize,
    policy: Policy,
    /// The pages below this one were committed at the start, and are never released.
    floor: usize,
    sets: Sets,
    /// After a refusal, a page that counts as uncommitted may hold old bytes.
    stale: bool,
}

/// Pages that were just allocated.
pub struct Block {
    pub start: NonNull<u8>,
    /// Offsets from `start`, outside which every byte is 0.
    pub dirty: Range<usize>,
}

impl<P: Pages> Pool<P> {
    /// A pool of the `len` pages at `base`. Those below `floor` are committed, and those below
    /// `first` are not for allocating.
    pub fn new(
        source: P,
        base: NonNull<u8>,
        [first, floor, len]: [usize; 3],
        policy: Policy,
        mut sets: Sets,
    ) -> Self {
        sets.free.set(first..len, true);
        sets.ready.set(first..floor, true);
        sets.committed.set(0..floor, true);
        let mut stats = Stats::new(policy.commit);
        stats.count_commit(floor, Trigger::Allocation);
        Self { source, stats, base, len, policy, floor, sets, stale: false }
    }

    /// Takes pages that are committed already if it can, and otherwise the lowest that fit.
    pub fn allocate(&mut self, bytes: usize, align: usize) -> Option<Block> {
        let len = bytes.div_ceil(PAGE);
        let padded = len + (align - 1) / PAGE;
        let Some(found) = self.sets.ready.find(padded).or_else(|| self.sets.free.find(padded))
        else {
            self.hold_at_most(0);
            return None;
        };
        let first = found + ((self.address(found).as_ptr() as usize).wrapping_neg() % align) / PAGE;
        self.take(first..first + len)
    }

    /// # Safety
    ///
    /// The bytes must be those of one allocation, which nothing uses any more.
    pub unsafe fn free(&mut self, start: *mut u8, bytes: usize) {
        let first = self.page(start as usize);
        self.put_back(first..first + bytes.div_ceil(PAGE));
    }

    /// Changes an allocation's size where it is, and returns whether it could.
    ///
    /// # Safety
    ///
    /// The `old` bytes must be those of one allocation, of which nothing uses more than `new`.
    pub unsafe fn resize(&mut self, start: *mut u8, old: usize, new: usize) -> bool {
        let first = self.page(start as usize);
        let (old, new) = (first + old.div_ceil(PAGE), first + new.div_ceil(PAGE));
        if new <= old {
            self.put_back(new..old);
            return true;
        }
        new <= self.len
            && self.sets.free.bits.first(old..new, false) == new
            && self.take(old..new).is_some()
    }

    /// Answers a fault.
    pub fn touch(&mut self, address: usize) -> Touch {
        let page = self.page(address);
        if page >= self.len || self.sets.free.bits.contains(page) {
            return Touch::Stray;
        }
        // Another thread touched it first.
        if self.sets.committed.contains(page) {
            return Touch::Served;
        }
        let end = self.len.min(page.saturating_add(self.policy.neighbours));
        let end = self.sets.free.bits.first(page..end, true);
        let end = self.sets.committed.first(page..end, true);
        let is_served = self.commit(page..end, Trigger::Fault)
            || (end > page + 1 && self.commit(page..page + 1, Trigger::Fault));
        if is_served {
            Touch::Served
        } else {
            Touch::Refused
        }
    }

    /// Releases the highest of the held pages, since allocations start from the lowest.
    pub fn hold_at_most(&mut self, bytes: usize) {
        while self.stats.held_bytes > bytes {
            let excess = (self.stats.held_bytes - bytes).div_ceil(PAGE);
            let end = self.sets.ready.end();
            let run = self.sets.ready.bits.last_run(end - excess..end);
            self.sets.ready.set(run.clone(), false);
            self.sets.committed.set(run.clone(), false);
            self.stats.held_bytes -= run.len() * PAGE;
            self.stats.count_release(run.len());
            self.release(run);
        }
    }

    fn take(&mut self, pages: Range<usize>) -> Option<Block> {
        self.sets.free.set(pages.clone(), false);
        let (mut rest, mut dirty) = (pages.clone(), None::<Range<usize>>);
        while let Some(run) = self.sets.committed.next_run(&mut rest, true) {
            self.stats.held_bytes -= self.releasable_bytes(&run);
            dirty = Some(dirty.map_or(run.start, |dirty| dirty.start)..run.end);
            self.sets.ready.set(run, false);
        }
        if self.policy.commit == Commit::OnAllocation && !self.commit_all(pages.clone()) {
            self.put_back(pages);
            self.hold_at_most(0);
            return None;
        }
        if self.policy.commit == Commit::OnTouch {
            self.source.expect_faults();
        }
        let dirty = if self.stale { Some(pages.clone()) } else { dirty };
        let offset = |page| (page - pages.start) * PAGE;
        let dirty = dirty.map_or(0..0, |dirty| offset(dirty.start)..offset(dirty.end));
        Some(Block { start: self.address(pages.start), dirty })
    }

    fn put_back(&mut self, mut pages: Range<usize>) {
        self.sets.free.set(pages.clone(), true);
        while let Some(run) = self.sets.committed.next_run(&mut pages, true) {
            self.stats.held_bytes += self.releasable_bytes(&run);
            self.sets.ready.set(run, true);
        }
        self.hold_at_most(self.policy.lazy_free);
    }

    fn commit_all(&mut self, mut pages: Range<usize>) -> bool {
        while let Some(gap) = self.sets.committed.next_run(&mut pages, false) {
            let step = if self.policy.batch { gap.len() } else { 1 };
            if !gap.step_by(step).all(|page| self.commit(page..page + step, Trigger::Allocation)) {
                return false;
            }
        }
        true
    }

    /// Commits `pages` in one operation. If the source refuses, this releases the pages that lazy
    /// free holds, and tries again.
    fn commit(&mut self, pages: Range<usize>, trigger: Trigger) -> bool {
        // SAFETY: they are pages of the range.
        while !unsafe { self.source.commit(self.address(pages.start), pages.len() * PAGE) } {
            self.stats.refusals += 1;
            // The source may have committed some of the pages. After a fault those cannot be
            // released, since they are allocated and another thread may have written to them.
            match trigger {
                Trigger::Fault => self.stale = true,
                Trigger::Allocation => self.release(pages.clone()),
            }
            if self.stats.held_bytes == 0 {
                return false;
            }
            self.hold_at_most(0);
        }
        self.stats.count_commit(pages.len(), trigger);
        self.sets.committed.set(pages, true);
        true
    }

    fn release(&mut self, pages: Range<usize>) {
        // SAFETY: they are pages of the range that are free, or not yet handed out.
        if !unsafe { self.source.release(self.address(pages.start), pages.len() * PAGE) } {
            self.stats.refusals += 1;
            self.stale = true;
        }
    }

    fn releasable_bytes(&self, run: &Range<usize>) -> usize {
        (run.start.max(self.floor)..run.end).len() * PAGE
    }

    /// Past the last page, for an address outside the range.
    fn page(&self, address: usize) -> usize {
        address.wrapping_sub(self.base.as_ptr() as usize) / PAGE
    }

    fn address(&self, page: usize) -> NonNull<u8> {
        // SAFETY: every page that the sets hold is in the range, which does not wrap.
        unsafe { NonNull::new_unchecked(self.base.as_ptr().add(page * PAGE)) }
    }
}
