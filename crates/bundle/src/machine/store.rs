//! A run's values, and the two budgets that they draw on.

use alloc::vec::Vec;
use core::mem::take;

use fastsgx::backend::{extension::is_crowded, heap};
use fastsgx::wire::Reader;
use fastsgx::Error;

use super::BROKEN;
use crate::encoding::{Sink, COUNT, UNDECODABLE};
use crate::error::Reason;
use crate::types::Ty;
use crate::word::Kind;
use crate::Limits;

/// Handling this many bytes counts as a step.
const STEP_BYTES: usize = 1024;
/// The heap is asked whether it has room to spare whenever the values have grown by this much.
const GROWTH: usize = 32 << 10;

/// What may be done with a value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Plain,
    /// An input or a constant, which is in scope everywhere after its instruction.
    Given,
    Variable,
    /// A place in this list.
    Cursor(u16),
    OutOfScope,
}

pub(super) struct Slot {
    /// The value, if it is a word. Otherwise the most bytes that it has had, which stay allocated.
    pub(super) word: u64,
    pub(super) bytes: Vec<u8>,
    pub(super) ty: Ty,
    pub(super) role: Role,
    /// How often the call that defines it has returned.
    pub(super) runs: u32,
}

impl Slot {
    pub(super) fn write(&self, sink: &mut Sink<'_>) -> fastsgx::Result<()> {
        match self.ty.word() {
            Some(kind) => sink.word(kind, self.word),
            None => sink.extend(&self.bytes),
        }
    }
}

pub(super) struct Store {
    pub(super) slots: Vec<Slot>,
    /// How many are left.
    pub(super) steps: u32,
    pub(super) limit: usize,
    held: usize,
}

/// What a sink's error means for the run.
pub(super) fn reason(error: Error) -> Reason {
    match error {
        Error::TooLarge { .. } => Reason::OutOfBytes,
        error => Reason::Failed(error),
    }
}

impl Store {
    pub(super) fn new(limits: Limits) -> Self {
        Self { slots: Vec::new(), steps: limits.steps, limit: limits.bytes as usize, held: 0 }
    }

    #[inline(always)]
    pub(super) fn slot(&self, number: u16) -> Result<&Slot, Reason> {
        self.slots.get(usize::from(number)).ok_or(BROKEN)
    }

    #[inline(always)]
    pub(super) fn slot_mut(&mut self, number: u16) -> Result<&mut Slot, Reason> {
        self.slots.get_mut(usize::from(number)).ok_or(BROKEN)
    }

    /// Counts the steps of handling `bytes`.
    #[inline]
    pub(super) fn spend(&mut self, bytes: usize) {
        self.steps = self.steps.saturating_sub((bytes / STEP_BYTES) as u32);
    }

    pub(super) fn decode<T>(
        &mut self,
        number: u16,
        take: impl FnOnce(&mut Reader<'_>) -> fastsgx::Result<T>,
    ) -> Result<T, Reason> {
        self.spend(self.slot(number)?.bytes.len());
        Reader::over(&self.slot(number)?.bytes, take).map_err(Reason::Failed)
    }

    /// Keeps the first `kept` bytes of a value, and lets `write` add to them within the budget.
    #[inline]
    pub(super) fn rewrite(
        &mut self,
        number: u16,
        kept: usize,
        write: impl FnOnce(&Self, &mut Sink<'_>) -> fastsgx::Result<()>,
    ) -> Result<(), Reason> {
        let slot = self.slot_mut(number)?;
        let (mut bytes, most) = (take(&mut slot.bytes), slot.word as usize);
        let capacity = bytes.capacity();
        bytes.truncate(kept);
        let limit = self.limit.saturating_sub(self.held) + most;
        write(self, &mut Sink { bytes: &mut bytes, limit }).map_err(reason)?;
        let (before, growth) = (self.held, bytes.len().saturating_sub(most));
        self.held += growth;
        self.spend(bytes.len() - kept);
        // Runs that wait can each grow a little, and so fill the heap together.
        let asks =
            before / GROWTH != self.held / GROWTH || (bytes.capacity() > capacity && is_crowded());
        let slot = self.slot_mut(number)?;
        (slot.bytes, slot.word) = (bytes, (most + growth) as u64);
        match !asks || heap::has_room(0) {
            true => Ok(()),
            false => Err(Reason::Failed(Error::OutOfMemory)),
        }
    }

    /// Makes a value of exactly `bytes`.
    pub(super) fn load(&mut self, to: u16, bytes: &[u8]) -> Result<(), Reason> {
        match self.slot(to)?.ty.word() {
            Some(kind) => self.slot_mut(to)?.word = kind.read(bytes).ok_or(BROKEN)?,
            None => self.rewrite(to, 0, |_, sink| sink.extend(bytes))?,
        }
        Ok(())
    }

    /// Makes a value of what starts at `start` in another's bytes. Returns where that ends.
    pub(super) fn extract(&mut self, from: u16, start: usize, to: u16) -> Result<usize, Reason> {
        let source = take(&mut self.slot_mut(from)?.bytes);
        let rest = source.get(start..).ok_or(BROKEN)?;
        let len = self.slot(to)?.ty.measure(rest).ok_or(BROKEN)?;
        self.load(to, &rest[..len])?;
        self.slot_mut(from)?.bytes = source;
        Ok(start + len)
    }

    pub(super) fn push(&mut self, item: u16, to: u16) -> Result<(), Reason> {
        self.rewrite(to, self.slot(to)?.bytes.len(), |store, sink| {
            store.slot(item).map_err(|_| UNDECODABLE)?.write(sink)?;
            let count = Kind::U32.read(sink.bytes).ok_or(UNDECODABLE)? as u32;
            sink.bytes[..COUNT].copy_from_slice(&count.wrapping_add(1).to_le_bytes());
            Ok(())
        })
    }
}
