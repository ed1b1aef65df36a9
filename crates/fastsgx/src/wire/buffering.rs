//! Limits on what serde builds out of our sight.
//!
//! For `tag`, `untagged` and `flatten`, serde reads a tree of plain values into a buffer, and builds
//! the real value from that. Filling the buffer goes through `limit.rs` like any other decoding.
//! Building does not, so the heap and the stack that it will take are estimated as the buffer fills,
//! and must be there before it starts. The estimate takes each buffered value to become one as large as
//! the type that it is buffered for, which is so for a recursive type.

use core::any::type_name;
use core::cell::Cell;
use core::mem::size_of;

use serde::de::{self, Visitor};

use super::budget::Budget;
use crate::stack::COPIES;
use crate::Result;

/// What a map takes at the least: a `BTreeMap` of one entry has room for eleven.
pub(super) const MAP_BYTES: usize = 768;

#[derive(Default)]
pub(super) struct Buffering {
    /// How many levels deep the buffer that is being filled is. Zero outside one.
    depth: Cell<usize>,
    /// The size of the innermost type that is not serde's buffer.
    target_bytes: Cell<usize>,
    /// Whether a buffer has been filled, and not yet built from.
    is_pending: Cell<bool>,
    /// The heap that building would take.
    owed: Cell<usize>,
}

/// Whether `T` is one of the private types of serde's buffer. They have no names that we could write.
#[inline(always)]
fn is_of_buffer<T>() -> bool {
    let name = type_name::<T>();
    ["serde::private::", "serde::__private", "serde_core::private::", "serde_core::__private"]
        .iter()
        .any(|module| name.starts_with(module))
}

impl Buffering {
    pub(super) fn owe(&self, bytes: usize) {
        self.owed.set(self.owed.get().saturating_add(bytes));
    }

    /// Has `read` go one level deeper, for a visitor `V` whose value has a place of `room` bytes.
    #[inline(always)]
    pub(super) fn nested<'de, V: Visitor<'de>, E: de::Error>(
        &self,
        budget: &Budget,
        room: usize,
        read: impl FnOnce() -> Result<V::Value, E>,
    ) -> Result<V::Value, E> {
        let (depth, outer_bytes) = (self.depth.get(), self.target_bytes.get());
        let stack = match is_of_buffer::<V>() {
            true => self.enter_buffer(room),
            false => {
                self.target_bytes.set(size_of::<V::Value>());
                0
            }
        };
        let value = budget.nested(stack, read);
        self.depth.set(depth);
        self.target_bytes.set(outer_bytes);
        if is_of_buffer::<V>() && value.is_ok() {
            self.check_heap(budget).map_err(E::custom)?;
        }
        value
    }

    /// Counts one buffered value. Returns the stack that building will take to reach it.
    fn enter_buffer(&self, room: usize) -> usize {
        /// One value in the buffer. An untagged enum within another copies its part of the buffer, so
        /// there may be a copy for each level.
        const BUFFERED_BYTES: usize = 32;
        let depth = self.depth.get();
        if depth == 0 {
            self.target_bytes.set(self.target_bytes.get().max(room));
        }
        self.depth.set(depth + 1);
        self.is_pending.set(true);
        self.owe(self.target_bytes.get() + depth * BUFFERED_BYTES);
        depth * COPIES * self.target_bytes.get()
    }

    /// Fails if building could start now, and the heap has no room for it.
    pub(super) fn check_heap(&self, budget: &Budget) -> Result<()> {
        match self.is_pending.get() && self.depth.get() == 0 {
            true => budget.expect_copy(self.owed.get()),
            false => Ok(()),
        }
    }

    /// Runs `read`. Unless its value is a buffer, it has built all that it buffered.
    #[inline(always)]
    pub(super) fn settling<T, E>(&self, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let (was_pending, owed) = (self.is_pending.get(), self.owed.get());
        let value = read();
        if !is_of_buffer::<T>() && self.depth.get() == 0 {
            self.is_pending.set(was_pending);
            self.owed.set(owed);
        }
        value
    }
}
