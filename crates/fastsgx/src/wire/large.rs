//! Keeping large arguments and results off the stack.
//!
//! All the methods of an actor share one stack frame and one future, and unoptimized code makes a
//! copy of a value at nearly every step. So a large value stays in a box. Each step that must move it
//! is a function of its own, which is never inlined, and has at most three copies at once.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::Future;
use core::marker::PhantomData;
use core::mem::size_of;
use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll};

use super::codec::Decode;
use super::reader::Reader;
use crate::runtime::thread::ThreadContext;
use crate::{heap, Error, Failure, Result};

/// A value of up to this many bytes is moved on the stack, and so costs no allocation.
const SMALL: usize = 512;
/// The most copies of a large value that a step has on the stack.
const COPIES: usize = 3;
/// The stack that the runtime's own frames take around a handler.
const FRAMES: usize = 16 << 10;

/// What the size of `T` decides. Even unoptimized code drops a branch that a constant rules out.
pub struct Size<T>(PhantomData<T>);

impl<T> Size<T> {
    /// Whether a `T` is kept in a box.
    pub const IS_LARGE: bool = size_of::<T>() > SMALL;
}

/// Fails if moving a `T` would overflow this thread's stack.
fn check_stack<T>() -> Result<()> {
    let Ok(thread) = ThreadContext::current() else { return Ok(()) };
    let (program, needed) = (&thread.runtime.program, COPIES * size_of::<T>() + FRAMES);
    match Size::<T>::IS_LARGE && program.knows_stack && needed > program.stack {
        true => Err(Error::failed(Failure::StackTooSmall)),
        false => Ok(()),
    }
}

/// Boxes a value that `make` puts together from parts that are in boxes.
pub fn assemble<T>(make: impl FnOnce() -> T) -> Result<Box<T>> {
    check_stack::<T>()?;
    heap::boxed_with(make)
}

/// Moves the box to the outside of an `Option`.
pub fn option<T>(value: Option<Box<T>>) -> Result<Box<Option<T>>> {
    match value {
        Some(value) => assemble(|| Some(*value)),
        None => assemble(|| None),
    }
}

/// Moves the box to the outside of a `Result`.
pub fn result<T, E>(outcome: Result<Box<T>, Box<E>>) -> Result<Box<Result<T, E>>> {
    match outcome {
        Ok(value) => assemble(|| Ok(*value)),
        Err(error) => assemble(|| Err(*error)),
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
    check_stack::<T>()?;
    reader.budget.note_boxes();
    run(|| read(reader))
}

/// Moves `item` to the end of `items`.
pub fn push<T>(items: &mut Vec<T>, item: Box<T>) -> Result<()> {
    #[inline(never)]
    #[allow(clippy::boxed_local)]
    fn unbox_onto<T>(items: &mut Vec<T>, item: Box<T>) {
        items.push(*item);
    }
    check_stack::<T>()?;
    items.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
    unbox_onto(items, item);
    Ok(())
}

/// How generated code passes arguments and results. Both forms have the same functions, and the
/// macros choose between them by [`Size::IS_LARGE`].
pub struct Passing<const BOXED: bool>;

impl Passing<false> {
    /// Reads an argument.
    #[inline(always)]
    pub fn decode<C: Decode<T>, T>(reader: &mut Reader<'_>) -> Result<T> {
        C::decode(reader)
    }

    /// Reads a result, for its caller.
    #[inline(always)]
    pub fn decode_result<C: Decode<T>, T>(reader: &mut Reader<'_>) -> Result<T> {
        C::decode(reader)
    }

    /// The argument itself, to give to a handler.
    #[inline(always)]
    pub fn take<T>(argument: T) -> T {
        argument
    }

    /// The future of the handler that `make` calls, whose arguments by value are the tuple `A`.
    #[inline(always)]
    pub fn start<A, F: Future>(make: impl FnOnce() -> F) -> F {
        make()
    }

    /// The result, from the output of that future.
    #[inline(always)]
    pub fn result<R>(output: R) -> Result<R> {
        Ok(output)
    }
}

impl Passing<true> {
    /// Reads an argument.
    pub fn decode<C: Decode<T>, T>(reader: &mut Reader<'_>) -> Result<Box<T>> {
        let argument = C::decode_boxed(reader)?;
        reader.budget.note_boxes();
        Ok(argument)
    }

    /// Reads a result, for its caller.
    pub fn decode_result<C: Decode<T>, T>(reader: &mut Reader<'_>) -> Result<T> {
        #[inline(never)]
        #[allow(clippy::boxed_local)]
        fn unbox<T>(value: Box<T>) -> Result<T> {
            Ok(*value)
        }
        unbox(C::decode_boxed(reader)?)
    }

    /// The argument itself, to give to a handler.
    #[allow(clippy::boxed_local)]
    pub fn take<T>(argument: Box<T>) -> T {
        *argument
    }

    /// The future of the handler that `make` calls, whose arguments by value are the tuple `A`. The
    /// room for its result is taken first, so that no handler runs only to have that lost.
    pub fn start<A, F: Future>(make: impl FnOnce() -> F) -> Running<F, F::Output> {
        let start = || {
            check_stack::<A>()?;
            let result = assemble(|| Poll::Pending)?;
            Ok((Box::into_pin(heap::boxed_with(make)?), result))
        };
        Running(start())
    }

    /// The result, from the output of that future.
    pub fn result<R>(output: Result<Finished<R>>) -> Result<Finished<R>> {
        output
    }

    /// Boxes what a constructor that is not async returns. Its arguments are as for `start`.
    pub fn construct<A, R>(make: impl FnOnce() -> R) -> Result<Box<R>> {
        #[inline(never)]
        fn run<R>(make: impl FnOnce() -> R) -> Result<Box<R>> {
            heap::boxed(make())
        }
        check_stack::<A>()?;
        run(make)
    }
}

/// Moves a constructor's value or its error into a box of its own.
#[inline(never)]
#[allow(clippy::boxed_local, clippy::type_complexity)]
pub fn split<T, E>(made: Box<Result<T, E>>) -> Result<Result<Box<T>, Box<E>>> {
    heap::check_room(size_of::<Result<T, E>>())?;
    Ok(match *made {
        Ok(value) => Ok(Box::new(value)),
        Err(error) => Err(Box::new(error)),
    })
}

/// A handler's future and the place for its result, each in a box; or why it could not start.
#[allow(clippy::type_complexity)]
pub struct Running<F, R>(Result<(Pin<Box<F>>, Box<Poll<R>>)>);

impl<F: Future<Output = R>, R> Future for Running<F, R> {
    type Output = Result<Finished<R>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        #[inline(never)]
        fn poll_into<F: Future>(to: &mut Poll<F::Output>, of: Pin<&mut F>, with: &mut Context<'_>) {
            *to = of.poll(with);
        }
        if let Ok((handler, result)) = &mut self.0 {
            poll_into(result, handler.as_mut(), context);
            if result.is_pending() {
                return Poll::Pending;
            }
        }
        let ended = core::mem::replace(&mut self.0, Err(Error::failed(Failure::Misused)));
        Poll::Ready(ended.map(|(_, result)| Finished(result)))
    }
}

/// The result of a handler that has finished.
pub struct Finished<R>(Box<Poll<R>>);

const READY: &str = "only a result that is ready is `Finished`";

impl<R> Finished<R> {
    /// The result, in a box of its own.
    #[inline(never)]
    pub fn into_box(self) -> Result<Box<R>> {
        heap::check_room(size_of::<R>())?;
        let Poll::Ready(result) = *self.0 else { unreachable!("{READY}") };
        Ok(Box::new(result))
    }
}

impl<R> Deref for Finished<R> {
    type Target = R;

    fn deref(&self) -> &R {
        let Poll::Ready(result) = &*self.0 else { unreachable!("{READY}") };
        result
    }
}
