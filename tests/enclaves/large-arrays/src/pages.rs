//! Methods that pass large arrays in every way that an interface can.

#![allow(missing_docs)]

use alloc::vec::Vec;

use fastsgx::{yield_now, Handle};
use fastsgx_bundle::{Graphs, Limits, Lru};

/// A quarter of the stack.
pub const PAGE: usize = 64 << 10;
/// With its `Option`, the largest result that is decoded on this stack.
pub const SHEET: usize = (2 << 10) - 1;
/// Four times the stack.
pub const VOLUME: usize = 1 << 20;

/// Depends on every byte, and on their order.
pub fn digest(bytes: &[u8]) -> u64 {
    let step = |sum: u64, &byte| sum.wrapping_mul(31).wrapping_add(u64::from(byte));
    bytes.iter().fold(0, step)
}

/// If any of its arguments or results were in the frame that the methods share, `ping` would overflow.
#[fastsgx::interface(with(Graphs))]
#[fastsgx(Limits::DEFAULT.max_bytes(8 << 20))]
pub trait Pages {
    fn new(first: [u8; PAGE], lent: &[u8; VOLUME]) -> Result<Self, u64>;
    async fn ping(&self) -> u8 {
        7
    }
    async fn lend(&self, volume: &[u8; VOLUME]) -> u64 {
        yield_now().await;
        digest(volume)
    }
    async fn echo(&self, page: [u8; PAGE]) -> [u8; PAGE] {
        page
    }
    async fn hold(&self, page: [u8; PAGE]) -> u64 {
        yield_now().await;
        digest(&page)
    }
    async fn write(&mut self, page: [u8; PAGE]);
    async fn read(&self) -> [u8; PAGE];
    async fn nested(&self, nested: Result<Option<(u32, [u8; PAGE])>, u8>) -> u64 {
        match &nested {
            Ok(Some((number, page))) => digest(page) ^ u64::from(*number),
            Ok(None) => 0,
            Err(code) => u64::from(*code),
        }
    }
    async fn list(&self, pages: Vec<[u8; PAGE]>) -> Vec<[u8; PAGE]> {
        pages
    }
    #[fastsgx(memoize = Lru<4>)]
    async fn memoized(&self, page: [u8; PAGE], _lent: &[u8; VOLUME]) -> [u8; PAGE] {
        page
    }
    async fn take_volume(&self, _volume: [u8; VOLUME]) {}
    async fn take_volumes(&self, _volumes: Vec<[u8; VOLUME]>) {}
    async fn give_volume(&self) -> [u8; VOLUME] {
        [0; VOLUME]
    }
    /// Awaits its own `read`, and returns the digest of that.
    async fn read_as_a_caller(&self) -> u64 {
        let mut call = PagesRef::this().expect("in a handler").read();
        core::future::poll_fn(|context| {
            match &core::future::Future::poll(core::pin::Pin::new(&mut call), context) {
                core::task::Poll::Ready(page) => digest(page.as_ref().expect("it is read")).into(),
                core::task::Poll::Pending => core::task::Poll::Pending,
            }
        })
        .await
    }
}

pub struct PagesActor([u8; PAGE]);

impl Pages for PagesActor {
    /// Fails with the digest of `lent`, unless that is zero.
    fn new(first: [u8; PAGE], lent: &[u8; VOLUME]) -> Result<Self, u64> {
        match digest(lent) {
            0 => Ok(Self(first)),
            other => Err(other),
        }
    }
    async fn write(&mut self, page: [u8; PAGE]) {
        self.0.copy_from_slice(&page);
    }
    async fn read(&self) -> [u8; PAGE] {
        self.0
    }
}

#[fastsgx::interface]
pub trait Digests {
    async fn new(page: [u8; PAGE], lent: &[u8; VOLUME]) -> Self;
    async fn digests(&self) -> (u64, u64);
}

pub struct DigestsActor(u64, u64);

impl Digests for DigestsActor {
    async fn new(page: [u8; PAGE], lent: &[u8; VOLUME]) -> Self {
        yield_now().await;
        Self(digest(&page), digest(lent))
    }
    async fn digests(&self) -> (u64, u64) {
        (self.0, self.1)
    }
}

/// Its result is large, and yet modest for the stack.
#[fastsgx::interface]
pub trait Sheets {
    async fn sheet(&self, byte: Option<u8>) -> Option<[u8; SHEET]> {
        byte.map(|byte| [byte; SHEET])
    }
    /// Awaits its own `sheet`, and returns the digest of that.
    async fn sheet_as_a_caller(&self, byte: u8) -> Option<u64> {
        let call = SheetsRef::this().expect("in a handler").sheet(Some(byte));
        call.await.expect("it is read").map(|sheet| digest(&sheet))
    }
}

impl Sheets for () {}
