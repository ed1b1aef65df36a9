//! Reclaiming segments: hazard pointers, and the purgatory.
//!
//! 1. To use the segment that a channel's head or tail names, a thread writes it into one of its
//!    hazard pointers and then reads the head or tail again. If that has not changed, the segment
//!    was still linked when the hazard became visible.
//! 2. The thread that unlinks a segment, from both tail and head, pushes it on the purgatory.
//! 3. After a batch of those, a thread pops the purgatory and then reads every hazard pointer. A
//!    segment that none names is free: step 1 can no longer succeed for it. The rest go back.
//!
//! A hazard pointer stays put until its owner moves to another segment, so a message pays nothing
//! for it. The purgatory is in the region, so a thread that ends has nothing to hand over.

use super::segment::Segment;
use crate::fault::Fault;
use crate::memory::stack::Chain;
use crate::region::access::Offset;
use crate::region::layout::{scaled, Block, Class};
use crate::region::shared::Shared;
use crate::region::thread::HAZARDS;

/// Retirements between two reclaims, while no retired segment is pinned.
const BATCH: i64 = scaled(4, 1) as i64;
/// Segments checked in one pass over the hazard pointers.
const GROUP: usize = 32;
/// Each this many threads delay the next reclaim by one retirement, up to a whole group.
const THREADS_PER_RETIREMENT: usize = 32;
/// Passes in one reclaim. This bounds the work when the purgatory has been linked into a cycle.
const PASSES: usize = 128;

impl Shared {
    /// Step 1. Returns `None` if `source` changed meanwhile, and `Closed` if it names nothing.
    pub(crate) fn protect(&self, hazard: Offset, source: Offset) -> Result<Option<Segment>, Fault> {
        let link = self.at(source).load();
        if link == 0 {
            return Err(Fault::Closed);
        }
        let segment = self.segment(link)?;
        self.at(hazard).swap(segment.block.raw());
        Ok((self.at(source).load() == link).then_some(segment))
    }

    /// Step 2. Returns whether it is time for [`reclaim`](Self::reclaim).
    pub(crate) fn retire(&self, block: Block) -> bool {
        let (purgatory, retired) = self.pool(self.layout.class_of(block)).purgatory();
        purgatory.push(&[block.index()]);
        retired.add(1) as i64 >= BATCH - 1
    }

    /// Step 3.
    #[cold]
    pub(crate) fn reclaim(&self, class: &Class) {
        let pool = self.pool(class);
        let (purgatory, retired) = pool.purgatory();
        retired.swap(0);
        let mut pinned = Chain::default();
        let mut group = [0; GROUP];
        let mut threads = 0;
        for _ in 0..PASSES {
            let popped = purgatory.pop(&mut group).unwrap_or(0);
            let mut free = &mut group[..popped];
            for (count, record) in self.records().take_while(|_| popped != 0).enumerate() {
                threads = threads.max(count);
                let hazards = (0..HAZARDS).map(|hazard| self.at(record.word(hazard)).load());
                for hazard in hazards.filter_map(|hazard| class.index_of(hazard)) {
                    let named = |&index: &u32| index == hazard;
                    if let Some(index) = free.iter().position(named) {
                        purgatory.prepend(&mut pinned, free[index]);
                        free.swap(0, index);
                        free = &mut free[1..];
                    }
                }
            }
            pool.give(free);
            if popped < GROUP {
                break;
            }
        }
        // Each pinned segment delays the next reclaim by one retirement, which spreads the cost of
        // checking it again.
        let for_threads = (threads / THREADS_PER_RETIREMENT).min(GROUP - BATCH as usize);
        retired.sub(pinned.len + for_threads as u64);
        purgatory.push_chain(pinned);
    }
}
