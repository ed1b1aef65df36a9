//! Keeping large arguments and results off the stack.
//!
//! All the methods of an actor share one stack frame and one future, and unoptimized code makes a
//! copy of a value at nearly every step. So a large value stays in a box. Each step that must move it
//! is a function of its own, which is never inlined, and has at most three copies at once.

use alloc::boxed::Box;
use alloc::vec::Vec;

use super::reader::Reader;
use crate::{heap, Error, Result};

/// Boxes a value that `make` puts together from boxed parts, which `reader` has read.
pub fn assemble<T>(reader: &Reader<'_>, make: impl FnOnce() -> T) -> Result<Box<T>> {
    reader.budget.stack_limit().check::<T>()?;
    heap::boxed_with(make)
}

/// Moves the box to the outside of an `Option`.
pub fn option<T>(reader: &Reader<'_>, value: Option<Box<T>>) -> Result<Box<Option<T>>> {
    match value {
        Some(value) => assemble(reader, || Some(*value)),
        None => assemble(reader, || None),
    }
}

/// Moves the box to the outside of a `Result`.
pub fn result<T, E>(
    reader: &Reader<'_>,
    outcome: Result<Box<T>, Box<E>>,
) -> Result<Box<Result<T, E>>> {
    match outcome {
        Ok(value) => assemble(reader, || Ok(*value)),
        Err(error) => assemble(reader, || Err(*error)),
    }
}

/// Boxes the value that `read` gives, which may allocate.
pub fn read_boxed<T>(
    reader: &mut Reader<'_>,
    read: fn(&mut Reader<'_>) -> Result<T>,
) -> Result<Box<T>> {
    #[inline(never)]
    fn run<T>(read: impl FnOnce() -> Result<T>) -> Result<Box<T>> {
        heap::boxed(read()?)
    }
    reader.budget.stack_limit().check::<T>()?;
    reader.note_boxes();
    run(|| read(reader))
}

/// Moves `item` to the end of `items`.
pub fn push<T>(reader: &Reader<'_>, items: &mut Vec<T>, item: Box<T>) -> Result<()> {
    #[inline(never)]
    #[allow(clippy::boxed_local)]
    fn unbox_onto<T>(items: &mut Vec<T>, item: Box<T>) {
        items.push(*item);
    }
    reader.budget.stack_limit().check::<T>()?;
    items.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
    unbox_onto(items, item);
    Ok(())
}
