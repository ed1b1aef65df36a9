//! How generated code moves arguments and results: on the stack, or in boxes if they are large.

use alloc::boxed::Box;
use core::future::Future;
use core::mem::size_of;
use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll};

use crate::runtime::thread::stack_limit;
use crate::stack::Size;
use crate::wire::{Decode, Reader};
use crate::{heap, Error, Failure, Result};

/// How generated code passes arguments and results. Both forms have the same functions, and the
/// macros choose between them by `Size::IS_LARGE`.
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
        reader.note_boxes();
        Ok(argument)
    }

    /// Reads a result, for its caller.
    pub fn decode_result<C: Decode<T>, T>(reader: &mut Reader<'_>) -> Result<T> {
        #[inline(never)]
        #[allow(clippy::boxed_local)]
        fn unbox<T>(value: Box<T>) -> Result<T> {
            Ok(*value)
        }
        #[inline(never)]
        fn on_stack<C: Decode<T>, T>(reader: &mut Reader<'_>) -> Result<T> {
            C::decode(reader)
        }
        if Size::<T>::is_modest(stack_limit) {
            return on_stack::<C, T>(reader);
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
            stack_limit().check::<A>()?;
            stack_limit().check::<Poll<F::Output>>()?;
            let result = heap::boxed_with(|| Poll::Pending)?;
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
        stack_limit().check::<A>()?;
        run(make)
    }
}

/// Moves a constructor's value or its error into a box of its own.
#[inline(never)]
#[allow(clippy::boxed_local, clippy::type_complexity)]
pub fn split<T, E>(made: Box<Result<T, E>>) -> Result<Result<Box<T>, Box<E>>> {
    let _room = heap::reserve(size_of::<Result<T, E>>())?;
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
        let _room = heap::reserve(size_of::<R>())?;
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
