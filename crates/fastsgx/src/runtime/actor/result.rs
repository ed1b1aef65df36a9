//! Encoding a handler's result, and choosing the way that it goes.

use alloc::boxed::Box;

use fastsgx_queue::InlineBytes;

use crate::runtime::sent_handles::SentHandles;
use crate::runtime::thread::{stack_limit, ThreadContext};
use crate::wire::{Encoded, Store, Writer};
use crate::{heap, Error, Result};

/// Where a result goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ResultRoute {
    /// Nowhere, since its call was a `tell`.
    Discarded,
    /// If it is short, to the thread that polls the handler, which passes it on. Otherwise it is sent.
    Returned,
    /// To its caller, before its handler ends.
    Sent,
    /// To the code that made the request.
    Kept,
}

/// Encodes a result.
#[derive(Clone, Copy)]
pub struct ReplyEncoder(pub(crate) ResultRoute);

/// What is left of a result when its handler ends.
#[derive(Default)]
pub struct LocalReply(pub(crate) Unsent);

#[derive(Default)]
pub(crate) enum Unsent {
    #[default]
    Nothing,
    /// It is short, and holds no handle that this side must keep track of.
    Short(InlineBytes),
    /// It is a constructor's, or the region has no room for it yet.
    Boxed(Box<Encoded>),
}

impl LocalReply {
    /// The result.
    pub(crate) fn into_encoded(self) -> Encoded {
        match self.0 {
            Unsent::Nothing => Encoded::empty(),
            Unsent::Short(bytes) => Encoded::short(bytes),
            Unsent::Boxed(result) => *result,
        }
    }
}

impl ReplyEncoder {
    /// Encodes what `write` writes, and passes it on.
    #[inline(always)]
    pub fn encode(self, write: impl Fn(&mut Writer<'_>) -> Result<()>) -> Result<LocalReply> {
        match self.0 {
            ResultRoute::Discarded => return Ok(LocalReply::default()),
            ResultRoute::Kept => return keep(&write),
            ResultRoute::Returned | ResultRoute::Sent => {}
        }
        let (mut writer, mut handles) = (Writer::measuring(stack_limit), SentHandles::default());
        let thread = ThreadContext::current()?;
        let measured = thread.handles.collect(
            &mut handles,
            #[inline(always)]
            || write(&mut writer),
        );
        measured.map_err(Error::of_result)?;
        match writer.as_short().filter(|_| handles.is_empty()) {
            Some(bytes) if self.0 == ResultRoute::Returned => Ok(LocalReply(Unsent::Short(bytes))),
            Some(bytes) => reply_short(&thread, bytes),
            None => reply(&thread, (&writer, &write), &handles),
        }
    }
}

type Write<'a> = dyn Fn(&mut Writer<'_>) -> Result<()> + 'a;

#[inline(never)]
fn keep(write: &Write<'_>) -> Result<LocalReply> {
    let mut result = Encoded::empty();
    let mut encode = || result.write(stack_limit, write, Store::private);
    match ThreadContext::current() {
        Ok(thread) => {
            let mut handles = SentHandles::default();
            thread.handles.collect(&mut handles, encode)?;
            handles.export(&thread.runtime);
        }
        Err(_) => encode()?,
    }
    Ok(LocalReply(Unsent::Boxed(heap::boxed(result)?)))
}

#[inline(never)]
fn reply_short(thread: &ThreadContext, bytes: InlineBytes) -> Result<LocalReply> {
    send(thread, &mut Encoded::short(bytes))
}

/// Finishes encoding a result that has been measured and holds `handles`, and sends it.
#[inline(never)]
fn reply(
    thread: &ThreadContext,
    (measured, write): (&Writer<'_>, &Write<'_>),
    handles: &SentHandles,
) -> Result<LocalReply> {
    // A handler can pass its caller on and return even so.
    if !thread.has_caller() {
        return Ok(LocalReply::default());
    }
    let (result, mut later_handles) = (&mut Encoded::empty(), SentHandles::default());
    let finish = || result.finish(measured, write, |capacity| thread.store_for_result(capacity));
    thread.handles.collect(&mut later_handles, finish).map_err(Error::of_result)?;
    result.is_local = thread.has_local_caller();
    if !result.is_local {
        handles.export(&thread.runtime);
        later_handles.export(&thread.runtime);
    }
    send(thread, result)
}

#[inline(always)]
fn send(thread: &ThreadContext, result: &mut Encoded) -> Result<LocalReply> {
    let sent = match thread.send_own_result(result) {
        Err(Error::Full(_)) => {
            match heap::boxed_with(|| core::mem::replace(result, Encoded::empty())) {
                Ok(unsent) => return Ok(LocalReply(Unsent::Boxed(unsent))),
                Err(_) => thread.block_for_own_result(result),
            }
        }
        sent => sent,
    };
    sent.map(|()| LocalReply::default()).map_err(Error::of_result)
}
