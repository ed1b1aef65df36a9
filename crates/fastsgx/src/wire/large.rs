//! Keeping large arguments and results off the stack.
//!
//! All the methods of an actor share one stack frame and one future, and unoptimized code makes a
//! copy of a value at nearly every step. So a large value stays in a box. Each step that must move it
//! is a function of its own, which is never inlined, and has at most three copies at once.

use alloc::boxed::Box;
use alloc::vec::Vec;

use core::marker::PhantomData;
use core::mem::size_of;

use super::reader::Reader;
use crate::{heap, Error, Failure, Result};

/// A value of up to this many bytes is moved on the stack, and so costs no allocation.
const SMALL: usize = 512;
/// The most copies of a large value that a step has on the stack.
pub(super) const COPIES: usize = 3;
/// The stack that the runtime's own frames take around a handler.
const FRAMES: usize = 16 << 10;

/// What the size of `T` decides. Even unoptimized code drops a branch that a constant rules out.
pub struct Size<T>(PhantomData<T>);

impl<T> Size<T> {
    /// Whether a `T` is kept in a box.
    pub const IS_LARGE: bool = size_of::<T>() > SMALL;
}

/// How much stack a thread has.
#[derive(Clone, Copy)]
pub struct StackLimit {
    /// The bytes that it is sure of.
    pub(crate) bytes: usize,
    /// Whether it has no more than that, so that a value which would not fit can be refused.
    pub(crate) is_exact: bool,
}

impl StackLimit {
    /// Fails if moving a `T` would overflow the stack.
    pub(crate) fn check<T>(self) -> Result<()> {
        match Size::<T>::IS_LARGE {
            true => self.check_beyond(0, size_of::<T>()),
            false => Ok(()),
        }
    }

    /// Fails if moving a value of `size` bytes would, with `used` bytes of the stack taken already.
    pub(super) fn check_beyond(self, used: usize, size: usize) -> Result<()> {
        match self.is_exact && used + COPIES * size + FRAMES > self.bytes {
            true => Err(Error::failed(Failure::StackTooSmall)),
            false => Ok(()),
        }
    }
}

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
