//! Chains of calls that a test lays out in advance.

use alloc::vec::Vec;

use fastsgx::Error;
use serde::{Deserialize, Serialize};

use crate::{gate, told, PlayerRef, Told};

/// One step of a chain. A handler takes steps until one hands the rest to another handler.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Hop {
    /// Await this player's `&self` handler.
    Shared(PlayerRef),
    /// Await this player's `&mut self` handler.
    Exclusive(PlayerRef),
    /// Pass the caller on to this player's `&mut self` handler.
    Forward(PlayerRef),
    /// Pass the caller on to a method with another result type.
    ForwardAmiss(PlayerRef),
    /// Wait at this side's gate.
    Gate,
    /// Keep the worker until this many handlers have come to the gate.
    Loiter(u32),
    /// Keep the worker, and call this player, until this side has stopped.
    Pester(PlayerRef),
    /// Panic.
    Panic,
}

/// Returns the number of the side that called the last handler.
pub(crate) async fn follow(mut route: Vec<Hop>) -> Told<u32> {
    while !route.is_empty() {
        match route.remove(0) {
            Hop::Shared(next) => return told(next.relay(route).await)?,
            Hop::Exclusive(next) => return told(next.relay_alone(route).await)?,
            Hop::Forward(next) => return next.relay_alone(route).forward().await,
            Hop::ForwardAmiss(next) => return Ok(next.add(1).forward().await as u32),
            Hop::Gate => gate::pass().await,
            Hop::Loiter(company) => gate::loiter(company),
            Hop::Pester(next) => while next.bump(0).try_tell() != Err(Error::Stopped) {},
            Hop::Panic => panic!("the route says so"),
        }
    }
    Ok(fastsgx::caller().unwrap().get())
}
