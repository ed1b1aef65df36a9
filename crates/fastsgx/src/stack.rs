//! How much stack a thread has, and which values are too large to move on it.

use core::marker::PhantomData;
use core::mem::size_of;

use crate::{Error, Failure, Result};

/// A value of up to this many bytes is moved on the stack, and so costs no allocation.
const SMALL: usize = 512;
/// A result of up to this many bytes is decoded on the stack too, if that would hold it this many times.
const MODEST: usize = 2 << 10;
const MODEST_SHARE: usize = 128;
/// The most copies of a large value that a step has on the stack.
pub(crate) const COPIES: usize = 3;
/// The stack that the runtime's own frames take around a handler.
const FRAMES: usize = 16 << 10;

/// What the size of `T` decides. Even unoptimized code drops a branch that a constant rules out.
pub struct Size<T>(PhantomData<T>);

impl<T> Size<T> {
    /// Whether a `T` is kept in a box.
    pub const IS_LARGE: bool = size_of::<T>() > SMALL;

    /// Whether a function of its own may move a large `T` on this stack as it would a small one. Boxing it would
    /// take longer than the rest of a call.
    #[inline(always)]
    pub(crate) fn is_modest(stack_limit: fn() -> StackLimit) -> bool {
        size_of::<T>() <= MODEST && MODEST_SHARE * size_of::<T>() <= stack_limit().bytes
    }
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
    pub(crate) fn check_beyond(self, used: usize, size: usize) -> Result<()> {
        match self.is_exact && used + COPIES * size + FRAMES > self.bytes {
            true => Err(Error::failed(Failure::StackTooSmall)),
            false => Ok(()),
        }
    }
}
