//! Methods of every kind of type, whose state depends on each call and on their order.

use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use fastsgx::Handle;
use fastsgx_bundle::{Graphs, Limits};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Point {
    pub name: String,
    pub x: i32,
}

pub type Hidden = Vec<u64>;

/// It encodes, and decodes only if it is not zero.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "u8")]
pub struct Validated(pub u8);

impl TryFrom<u8> for Validated {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        (number != 0).then_some(Self(number)).ok_or("zero")
    }
}

#[fastsgx::interface(with(Graphs))]
pub trait Calculator {
    /// Stirs `word` into the state, and returns the new state.
    async fn mix(&mut self, word: u64) -> u64;
    async fn state(&self) -> u64;
    async fn note(&mut self, word: u64);
    async fn notes(&self) -> Vec<u64>;
    async fn hidden(&self) -> Hidden;
    async fn total(&mut self, words: Vec<u64>) -> u64;
    async fn half(&self, word: u64) -> Option<u64>;
    async fn negate(&self, number: i16) -> i16;
    async fn parse(&self, text: &str) -> Result<(u64, Point), String>;
    async fn shift(&self, point: Point, by: i32) -> Point;
    async fn zeros(&self, len: usize) -> Vec<u8>;
    async fn sign(&self, bytes: &[u8], key: &[u8; 40]) -> Option<[u8; 40]>;
    async fn validated(&mut self, validated: Validated) -> u8;
    /// Suspends, and then mixes.
    async fn mix_after_yield(&mut self, word: u64) -> u64;
    /// Forwards to `other.mix`.
    async fn relay(&self, other: CalculatorRef, word: u64) -> u64;
    async fn me(&self) -> Option<CalculatorRef>;
    async fn caller(&self) -> Option<u32>;
}

#[fastsgx::interface(with(Graphs))]
#[fastsgx(Limits::DEFAULT.max_steps(100).max_bytes(4096))]
pub trait TightLimits {
    async fn count(&mut self) -> u64;
    async fn zeros(&self, len: usize) -> Vec<u8>;
}

#[fastsgx::interface(with(Graphs))]
#[fastsgx(Limits::DEFAULT.max_steps(u32::MAX))]
pub trait NoStepLimit {
    async fn raise(&self);
    async fn raised(&self) -> bool;
    /// Takes some microseconds, and returns how often it has been called.
    async fn work(&self) -> u64;
    async fn work_count(&self) -> u64;
}

#[derive(Debug, Default)]
pub struct CalculatorActor {
    state: u64,
    notes: Vec<u64>,
    raised: AtomicBool,
    work_count: AtomicU64,
}

impl Calculator for CalculatorActor {
    async fn mix(&mut self, word: u64) -> u64 {
        self.state = (self.state.rotate_left(23) ^ word).wrapping_mul(0x2545_f491_4f6c_dd1d) ^ 1;
        self.state
    }

    async fn state(&self) -> u64 {
        self.state
    }

    async fn note(&mut self, word: u64) {
        self.notes.push(word);
    }

    async fn notes(&self) -> Vec<u64> {
        self.notes.clone()
    }

    async fn hidden(&self) -> Hidden {
        self.notes.clone()
    }

    async fn total(&mut self, words: Vec<u64>) -> u64 {
        self.mix(words.into_iter().fold(0, |sum, word| sum.rotate_left(1) ^ word)).await
    }

    async fn half(&self, word: u64) -> Option<u64> {
        (word & 1 == 0).then_some(word / 2)
    }

    async fn negate(&self, number: i16) -> i16 {
        number.wrapping_neg()
    }

    async fn parse(&self, text: &str) -> Result<(u64, Point), String> {
        let number = text.parse().map_err(|_| alloc::format!("not a number: {text}"))?;
        Ok((number, Point { name: text.into(), x: 0 }))
    }

    async fn shift(&self, point: Point, by: i32) -> Point {
        Point { x: point.x.wrapping_add(by), ..point }
    }

    async fn zeros(&self, len: usize) -> Vec<u8> {
        alloc::vec![0; len.min(2 << 20)]
    }

    async fn sign(&self, bytes: &[u8], key: &[u8; 40]) -> Option<[u8; 40]> {
        bytes.last().map(|last| key.map(|byte| byte ^ last))
    }

    async fn validated(&mut self, validated: Validated) -> u8 {
        self.notes.push(validated.0.into());
        validated.0
    }

    async fn mix_after_yield(&mut self, word: u64) -> u64 {
        fastsgx::yield_now().await;
        self.mix(word).await
    }

    async fn relay(&self, other: CalculatorRef, word: u64) -> u64 {
        other.mix(word).forward().await
    }

    async fn me(&self) -> Option<CalculatorRef> {
        CalculatorRef::this().ok()
    }

    async fn caller(&self) -> Option<u32> {
        fastsgx::caller().map(|side| side.get())
    }
}

impl TightLimits for CalculatorActor {
    async fn count(&mut self) -> u64 {
        self.state += 1;
        self.state
    }

    async fn zeros(&self, len: usize) -> Vec<u8> {
        Calculator::zeros(self, len).await
    }
}

impl NoStepLimit for CalculatorActor {
    async fn raise(&self) {
        self.raised.store(true, SeqCst);
    }

    async fn raised(&self) -> bool {
        self.raised.load(SeqCst)
    }

    async fn work(&self) -> u64 {
        (0..10_000).for_each(|round| _ = core::hint::black_box(round));
        self.work_count.fetch_add(1, SeqCst) + 1
    }

    async fn work_count(&self) -> u64 {
        self.work_count.load(SeqCst)
    }
}
