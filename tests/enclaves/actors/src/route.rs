//! Chains of calls that a test lays out in advance.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::future::{poll_fn, Future};
use core::pin::Pin;

use fastsgx::{Error, Handle};
use serde::{Deserialize, Serialize};

use crate::public::{call_anywhere, public};
use crate::{gate, with_text_error, CounterRef, TextResult};

/// One step of a chain. A handler takes steps until one hands the rest to another handler.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Hop {
    /// Await this counter's `&self` handler.
    Shared(CounterRef),
    /// Await this counter's `&mut self` handler.
    Exclusive(CounterRef),
    /// Pass the caller on to this counter's `&mut self` handler.
    Forward(CounterRef),
    /// The same, in the clear.
    ForwardPublic(CounterRef),
    /// Pass the caller on to a method with another result type.
    ForwardWrongType(CounterRef),
    /// Take the remaining steps in a task, and await that.
    InTask,
    /// Take the remaining steps, and beside them await a call that waits at this counter's gate.
    Beside(CounterRef),
    /// Await this counter's stop.
    Stop(CounterRef),

    /// Wait at this side's gate.
    Gate,
    /// Keep the worker until this many handlers have come to the gate.
    Loiter(u32),
    /// Keep the worker, and call this counter, until this side has stopped.
    Pester(CounterRef),
    /// Panic.
    Panic,
}

/// Returns the number of the side that called the last handler.
pub(crate) async fn follow(mut route: Vec<Hop>) -> TextResult<u32> {
    while !route.is_empty() {
        match route.remove(0) {
            Hop::Shared(next) => return with_text_error(call_anywhere!(next.relay(route)).await)?,
            Hop::Exclusive(next) => {
                return with_text_error(call_anywhere!(next.relay_alone(route)).await)?
            }
            Hop::Forward(next) => return call_anywhere!(next.relay_alone(route)).forward().await,
            Hop::ForwardPublic(next) => return public(&next).relay_alone(route).forward().await,
            Hop::ForwardWrongType(next) => return Ok(next.add(1).forward().await as u32),
            Hop::InTask => {
                return with_text_error(fastsgx::spawn(follow_boxed(route)).unwrap().await)?
            }
            Hop::Beside(other) => return beside(follow_boxed(route), other).await,
            Hop::Stop(other) => with_text_error(other.stop().await)?,
            Hop::Gate => gate::pass().await,
            Hop::Loiter(arrivals) => gate::block_at_gate(arrivals),
            Hop::Pester(next) => while next.bump(0).try_tell() != Err(Error::Stopped) {},
            Hop::Panic => panic!("the route says so"),
        }
    }
    Ok(fastsgx::caller().unwrap().get())
}

type BoxedRoute = Pin<Box<dyn Future<Output = TextResult<u32>> + Send>>;

fn follow_boxed(route: Vec<Hop>) -> BoxedRoute {
    Box::pin(follow(route))
}

/// Polls `rest` first, so that the call to `other` is always the latest that the handler has awaited.
async fn beside(mut rest: BoxedRoute, other: CounterRef) -> TextResult<u32> {
    let mut second = Some(other.relay(alloc::vec![Hop::Gate]));
    poll_fn(|context| {
        let first = rest.as_mut().poll(context);
        if second.as_mut().is_some_and(|call| Pin::new(call).poll(context).is_ready()) {
            second = None;
        }
        first
    })
    .await
}
