//! Chains of calls that a test lays out in advance.

use alloc::vec::Vec;

use fastsgx::Error;
use serde::{Deserialize, Serialize};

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
    /// Pass the caller on to a method with another result type.
    ForwardWrongType(CounterRef),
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
            Hop::Shared(next) => return with_text_error(next.relay(route).await)?,
            Hop::Exclusive(next) => return with_text_error(next.relay_alone(route).await)?,
            Hop::Forward(next) => return next.relay_alone(route).forward().await,
            Hop::ForwardWrongType(next) => return Ok(next.add(1).forward().await as u32),
            Hop::Gate => gate::pass().await,
            Hop::Loiter(arrivals) => gate::block_at_gate(arrivals),
            Hop::Pester(next) => while next.bump(0).try_tell() != Err(Error::Stopped) {},
            Hop::Panic => panic!("the route says so"),
        }
    }
    Ok(fastsgx::caller().unwrap().get())
}
