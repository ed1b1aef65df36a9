//! Limits on what a message may decode into. serde has none of its own: a few bytes can ask for
//! endless nesting, or for 2⁶⁰ empty items.

use alloc::vec::Vec;
use core::cell::Cell;

use fastsgx_queue::stack_pointer;
use serde::de;

use crate::heap::{self, Reservation};
use crate::stack::StackLimit;
use crate::{Error, Failure, Result};

/// How deeply values may nest.
pub(super) const MAX_DEPTH: u32 = 64;
/// Nesting may take half of a thread's stack, which is at least twice this.
const MIN_STACK: usize = 16 << 10;
/// A message's items may take this many bytes, and this many more for each byte of its head.
const ALLOWANCE: usize = 1 << 20;
const EXPANSION: usize = 64;
/// What an item is charged at the least, so that empty ones run out too.
const MIN_ITEM: usize = 8;
/// Beyond this many bytes, a message must leave the heap its reserve. A smaller one need not, since
/// it may be the call that frees memory.
const SMALL_BYTES: usize = 32 << 10;

/// The least and the most that is decoded between two questions to the heap.
const FIRST_STEP: usize = 256;
const STEP: usize = 64 << 10;
/// How many times its charge an item may really take: a map of one entry has room for eleven.
const OVERHEAD: usize = 12;

pub(super) struct Budget {
    limit: usize,
    spent: Cell<usize>,
    /// As `spent`, with small items at their true size.
    held: Cell<usize>,
    /// The runs of bytes that have been copied out.
    copied: Cell<usize>,
    /// How much can be spent before the heap is next asked.
    reserved_up_to: Cell<usize>,
    /// The room for that.
    room: Cell<Reservation>,
    /// Whether the heap has been asked for serde. A small message that owns nothing never asks.
    allocates: Cell<bool>,
    depth: Cell<u32>,
    /// Where the stack stood at the start.
    stack: usize,
    /// Asked only when a value is large or deep, since finding the thread is not free.
    stack_limit: fn() -> StackLimit,
    refusal: Cell<Option<Refusal>>,
}

#[derive(Clone, Copy)]
enum Refusal {
    Limit,
    Heap,
}

impl Budget {
    #[inline(always)]
    pub(super) fn new(
        head_len: usize,
        len: usize,
        stack_limit: fn() -> StackLimit,
    ) -> Result<Self> {
        // Were the bulk to fill the heap, it would be the next small allocation that failed.
        if (head_len > SMALL_BYTES || len > 2 * SMALL_BYTES) && !heap::has_room(len) {
            return Err(Error::OutOfMemory);
        }
        let (spent, held, copied, allocates, depth, refusal) = Default::default();
        let limit = head_len.saturating_mul(EXPANSION).saturating_add(ALLOWANCE);
        let (reserved_up_to, stack) = (Cell::new(SMALL_BYTES), stack_pointer());
        Ok(Self {
            limit,
            spent,
            held,
            copied,
            reserved_up_to,
            room: Cell::default(),
            allocates,
            depth,
            stack,
            stack_limit,
            refusal,
        })
    }

    #[cold]
    pub(super) fn stack_limit(&self) -> StackLimit {
        (self.stack_limit)()
    }

    pub(super) fn stack_limit_fn(&self) -> fn() -> StackLimit {
        self.stack_limit
    }

    /// What has been spent so far.
    pub(super) fn checkpoint(&self) -> [usize; 3] {
        [self.spent.get(), self.held.get(), self.copied.get()]
    }

    /// Gives back what was spent since a checkpoint, on a value that has been dropped.
    pub(super) fn restore(&self, [spent, held, copied]: [usize; 3]) {
        self.spent.set(spent);
        self.held.set(held);
        self.copied.set(copied);
        self.allocates.set(false);
    }

    pub(super) fn refusal(&self) -> Option<Error> {
        self.refusal.get().map(|refusal| match refusal {
            Refusal::Limit => Error::failed(Failure::TooComplex),
            Refusal::Heap => Error::OutOfMemory,
        })
    }

    #[cold]
    fn refuse(&self, refusal: Refusal) -> Error {
        self.refusal.set(Some(refusal));
        self.refusal().unwrap_or(Error::OutOfMemory)
    }

    #[inline(always)]
    pub(super) fn spend(&self, bytes: usize) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(bytes.max(MIN_ITEM)));
        self.held.set(self.held.get().saturating_add(bytes));
        if self.spent.get() > self.reserved_up_to.get() {
            return self.reserve_more(bytes, 0);
        }
        Ok(())
    }

    /// Before serde reads a value that may allocate.
    #[inline]
    pub(super) fn expect_allocations(&self) -> Result<()> {
        match self.allocates.replace(true) && self.spent.get() < self.reserved_up_to.get() {
            true => Ok(()),
            false => self.reserve_more(0, 0),
        }
    }

    /// Notes that boxes may have taken the room that was reserved, so that serde asks the heap again.
    pub(super) fn note_boxes(&self) {
        self.allocates.set(false);
    }

    /// Notes a run of bytes that is copied out. It is not charged, but it uses up the room that was reserved.
    #[inline(always)]
    pub(super) fn note_copy(&self, bytes: usize) {
        self.copied.set(self.copied.get().saturating_add(bytes));
        self.reserved_up_to.set(self.reserved_up_to.get().saturating_sub(bytes));
    }

    /// Room for a run of `len` bytes to be copied into.
    pub(super) fn reserve_copy(&self, len: usize) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len).map_err(|_| self.refuse(Refusal::Heap))?;
        // serde's next allocation may follow with no charge in between.
        self.note_copy(len);
        if self.spent.get() > self.reserved_up_to.get() {
            self.reserve_more(0, 0)?;
        }
        Ok(bytes)
    }

    /// Before serde allocates up to `bytes` where no charge can be made.
    pub(super) fn expect_copy(&self, bytes: usize) -> Result<()> {
        self.reserve_more(0, bytes)
    }

    /// Before a value that has been read is serialized. With `into`, that clones it.
    pub(super) fn expect_clone(&self) -> Result<()> {
        self.reserve_more(0, self.copied.get())
    }

    /// Before serde copies a run of bytes, which it cannot fail to do gracefully.
    #[inline]
    pub(super) fn allow_copy<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        let is_first = !self.allocates.replace(true);
        if is_first || self.spent.get().saturating_add(bytes) > self.reserved_up_to.get() {
            self.copied.set(self.copied.get().saturating_add(bytes));
            return self.reserve_more(0, bytes).map_err(E::custom);
        }
        self.note_copy(bytes);
        Ok(())
    }

    /// Reserves the heap for the next step, which starts with an `item` or a `copy` of that many bytes.
    #[cold]
    fn reserve_more(&self, item: usize, copy: usize) -> Result<()> {
        let spent = self.spent.get();
        if spent > self.limit {
            return Err(self.refuse(Refusal::Limit));
        }
        let so_far = spent.saturating_add(self.copied.get());
        let step = (so_far / 16).clamp(so_far.clamp(FIRST_STEP, SMALL_BYTES / 16), STEP);
        // A growing vector holds its old buffer and one twice as large at once.
        let needed = 2 * self.held.get() + OVERHEAD * step.max(item) + copy;
        // The last step's room goes first, or the heap would need both at once.
        drop(self.room.take());
        // A type may swallow the error below, and read on.
        self.reserved_up_to.set(0);
        let room = match so_far.saturating_add(copy) > SMALL_BYTES {
            true => heap::reserve_to_keep(needed),
            false => heap::reserve(needed),
        };
        self.room.set(room.map_err(|_| self.refuse(Refusal::Heap))?);
        self.reserved_up_to.set(self.limit.min(spent + step));
        Ok(())
    }

    /// Runs `inner` one level deeper. `unseen` is stack that will be needed there later.
    #[inline(always)]
    pub(super) fn nested<T, E: de::Error>(
        &self,
        unseen: usize,
        inner: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let used = self.stack.saturating_sub(stack_pointer()) + unseen;
        if self.depth.get() == MAX_DEPTH
            || (used > MIN_STACK && used > self.stack_limit().bytes / 2)
        {
            return Err(E::custom(self.refuse(Refusal::Limit)));
        }
        self.depth.set(self.depth.get() + 1);
        let result = inner();
        self.depth.set(self.depth.get() - 1);
        result
    }
}
