//! Collecting a large result, which stays in a box until it is returned, unless it is modest for its stack.

use alloc::boxed::Box;
use core::task::{Poll, Waker};

use super::{Call, RawCall};
use crate::runtime::thread::{stack_limit, ThreadContext};
use crate::stack::Size;
use crate::wire::{Encoded, Reader};
use crate::{heap, Result};

impl RawCall {
    /// As `decode`. The box holds no error, but is cheaper to return from with its `Ok` in place.
    #[inline(never)]
    pub(super) fn decode_boxed<R>(
        &mut self,
        thread: &ThreadContext,
        decode: fn(&mut Reader<'_>) -> Result<R>,
    ) -> Result<Box<Result<R>>> {
        self.decode(thread, |reader| {
            let result = heap::boxed(decode(reader))?;
            (*result).as_ref().map_err(|error| *error)?;
            Ok(result)
        })
    }
}

impl<R> Call<R> {
    pub(super) fn wait_large(&mut self) -> Result<R> {
        if self.is_remote() {
            return self.wait_remote();
        }
        let (decode, short) = (self.decode, self.raw.try_blocking_shortcut(self.runtime.as_ref()));
        if short.is_none() && Size::<R>::is_modest(stack_limit) {
            return self.wait_and_decode();
        }
        *self.with(|raw, thread| {
            match short {
                Some(result) => raw.bytes = Encoded::short(result),
                None if raw.take_answer() => {}
                None => raw.wait(thread)?,
            }
            raw.decode_boxed(thread, decode)
        })?
    }

    pub(super) fn try_wait_large(&mut self) -> Result<Option<R>> {
        #[inline(never)]
        #[allow(clippy::boxed_local)]
        fn unbox<R>(result: Box<Result<R>>) -> Result<Option<R>> {
            match *result {
                Ok(value) => Ok(Some(value)),
                Err(error) => Err(error),
            }
        }
        let decode = self.decode;
        let result = self.with(|raw, thread| {
            raw.try_wait(thread)?.then(|| raw.decode_boxed(thread, decode)).transpose()
        });
        match result? {
            Some(result) => unbox(result),
            None => Ok(None),
        }
    }

    pub(super) fn poll_large(&mut self, waker: &Waker) -> Poll<Result<R>> {
        if self.is_remote() {
            return self.poll_remote(waker);
        }
        #[inline(never)]
        fn unbox<R>(result: Result<Box<Result<R>>>) -> Poll<Result<R>> {
            Poll::Ready(match result {
                Ok(result) => *result,
                Err(error) => Err(error),
            })
        }
        let decode = self.decode;
        // A handler with a large result needs all of a thread's stack, so it never runs inline.
        let runtime = self.runtime.as_ref().filter(|_| !self.raw.privacy.is_local());
        let short = self.raw.try_async_shortcut(runtime);
        if short.is_none() && Size::<R>::is_modest(stack_limit) {
            return self.poll_and_decode(waker);
        }
        let result = self.with(|raw, thread| {
            let has_reply = match short {
                Some(result) => {
                    raw.bytes = Encoded::short(result);
                    true
                }
                None => raw.take_answer() || raw.poll(thread, waker)?,
            };
            has_reply.then(|| raw.decode_boxed(thread, decode)).transpose()
        });
        match result.transpose() {
            Some(result) => unbox(result),
            None => Poll::Pending,
        }
    }
}
