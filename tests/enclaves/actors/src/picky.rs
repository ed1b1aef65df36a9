//! An actor whose tells can fail after they have been accepted, and that hands out handles.

use alloc::vec::Vec;

use fastsgx::{Handle, Here};
use serde::{Deserialize, Serialize};

use crate::{gate, CounterRef};

/// Any number can be sent, and only an even one is decoded.
#[derive(Deserialize, Serialize)]
#[serde(try_from = "u64")]
pub struct Even(pub u64);

impl TryFrom<u64> for Even {
    type Error = &'static str;

    fn try_from(number: u64) -> Result<Self, Self::Error> {
        number.is_multiple_of(2).then_some(Self(number)).ok_or("odd")
    }
}

/// Keeps a total of even numbers.
#[fastsgx::interface]
pub trait Picky {
    /// Adds to the total.
    async fn add(&mut self, amount: Even);
    /// Adds one, and returns the total.
    async fn commit(&mut self) -> u64;
    /// Waits at the gate.
    async fn pause(&mut self);
    /// Passes its caller on to `other`'s `add`.
    async fn pass_on(&self, other: PickyRef, amount: u64);
    /// Tells `other` an odd number, and then commits it twice.
    async fn misuse(&self, other: PickyRef) -> [fastsgx::Result<u64>; 2];
    /// Spawns a counter, and returns this many copies of its handle.
    async fn make_counter(&self, copies: usize, detach: bool) -> Vec<CounterRef>;
    /// Adds one to each, and returns how many answered.
    async fn use_counters(&self, counters: Vec<CounterRef>) -> usize;
}

/// The one implementation of [`Picky`].
#[derive(Default)]
pub struct EvenTotal(u64);

impl Picky for EvenTotal {
    async fn add(&mut self, amount: Even) {
        self.0 += amount.0;
    }

    async fn commit(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }

    async fn pause(&mut self) {
        gate::pass().await;
    }

    async fn pass_on(&self, other: PickyRef, amount: u64) {
        other.add(Even(amount)).forward().await
    }

    async fn misuse(&self, other: PickyRef) -> [fastsgx::Result<u64>; 2] {
        other.add(Even(1)).tell_async().await.unwrap();
        [other.commit().await, other.commit().await]
    }

    async fn make_counter(&self, copies: usize, detach: bool) -> Vec<CounterRef> {
        let counter = CounterRef::spawn_async(Here, None).await.unwrap();
        if detach {
            counter.detach();
        }
        alloc::vec![counter; copies]
    }

    async fn use_counters(&self, counters: Vec<CounterRef>) -> usize {
        let mut answered = 0;
        for counter in counters {
            answered += usize::from(counter.add(1).await.is_ok());
        }
        answered
    }
}
