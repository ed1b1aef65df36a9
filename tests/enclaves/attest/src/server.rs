//! The actor at the far end of a link.

use alloc::vec::Vec;
use core::future::{poll_fn, Future};
use core::pin::pin;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};
use core::task::Poll;
use core::time::Duration;

use crate::{with_text_error, TextResult, POLICY};

/// What secrets are made of.
pub const MARKER: &[u8; 8] = b"m4rk3r!!";

/// A secret of `len` bytes.
pub fn secret(len: usize) -> Vec<u8> {
    MARKER.iter().copied().cycle().take(len).collect()
}

/// Whether this enclave's servers that are in `hold` stay there.
#[derive(Default)]
pub(crate) struct Holding(pub(crate) AtomicBool);

/// Keeps notes.
#[fastsgx::interface]
pub trait Server {
    /// One whose first note is the length of `secret`, and whose second is its spawner's version.
    fn new(secret: &[u8]) -> Self;

    /// Makes a note.
    #[fastsgx(attested)]
    async fn note(&mut self, word: u64);
    /// Makes a note, and returns the next word.
    #[fastsgx(attested)]
    async fn bump(&mut self, word: u64) -> u64;
    /// Returns `bytes`, and its caller's product id.
    #[fastsgx(attested)]
    async fn echo(&self, bytes: Vec<u8>) -> (Vec<u8>, u16);
    /// Passes its caller on to the `echo` of `next`, attesting that first if told to.
    #[fastsgx(attested)]
    async fn pass(&self, next: ServerRef, attest: bool, bytes: Vec<u8>) -> (Vec<u8>, u16);
    /// Awaits the next `bounce` of `ring`, and returns how many followed.
    #[fastsgx(attested)]
    async fn bounce(&self, ring: Vec<ServerRef>) -> TextResult<u32>;

    /// Returns `bytes`, and its caller's product id or zero. Anyone may call it.
    async fn public_echo(&self, bytes: Vec<u8>) -> (Vec<u8>, u16);
    /// Passes its caller on to the `public_echo` of `next`.
    async fn forward_public(&self, next: ServerRef, bytes: Vec<u8>) -> (Vec<u8>, u16);
    /// Passes its caller on to the `yield_once` of `next`, but returns without waiting to be ended.
    async fn race(&mut self, next: ServerRef);
    /// Suspends once.
    async fn yield_once(&mut self);
    /// Its notes.
    async fn notes(&self) -> Vec<u64>;
    /// Keeps later calls in the mailbox while this enclave is holding.
    async fn hold(&mut self);
}

/// The one [`Server`].
#[derive(Default)]
pub struct ServerActor(Vec<u64>);

impl Server for ServerActor {
    fn new(secret: &[u8]) -> Self {
        let spawner = fastsgx_attest::caller().unwrap();
        Self([secret.len() as u64, spawner.security_version.into()].into())
    }

    async fn note(&mut self, word: u64) {
        self.0.push(word);
    }

    async fn bump(&mut self, word: u64) -> u64 {
        self.0.push(word);
        word.wrapping_add(1)
    }

    async fn echo(&self, bytes: Vec<u8>) -> (Vec<u8>, u16) {
        (bytes, fastsgx_attest::caller().unwrap().product_id)
    }

    async fn pass(&self, mut next: ServerRef, attest: bool, bytes: Vec<u8>) -> (Vec<u8>, u16) {
        if attest {
            next = fastsgx_attest::attest(&next, POLICY).await.unwrap();
        }
        next.echo(bytes).forward().await
    }

    async fn bounce(&self, mut ring: Vec<ServerRef>) -> TextResult<u32> {
        let Some(next) = ring.pop() else { return Ok(0) };
        let next = with_text_error(fastsgx_attest::attest(&next, POLICY).await)?;
        Ok(with_text_error(next.bounce(ring).await)?? + 1)
    }

    async fn public_echo(&self, bytes: Vec<u8>) -> (Vec<u8>, u16) {
        (bytes, fastsgx_attest::caller().map_or(0, |caller| caller.product_id))
    }

    async fn forward_public(&self, next: ServerRef, bytes: Vec<u8>) -> (Vec<u8>, u16) {
        next.public_echo(bytes).forward().await
    }

    async fn race(&mut self, next: ServerRef) {
        let mut forward = pin!(next.yield_once().forward());
        poll_fn(|context| Poll::Ready(_ = forward.as_mut().poll(context))).await;
    }

    async fn yield_once(&mut self) {
        fastsgx::yield_now().await;
    }

    async fn notes(&self) -> Vec<u64> {
        self.0.clone()
    }

    async fn hold(&mut self) {
        while fastsgx::local::<Holding>().unwrap().0.load(SeqCst) {
            fastsgx::sleep(Duration::from_micros(200)).await.unwrap();
        }
    }
}
