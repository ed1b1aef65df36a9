//! A server that has no `attested` method, for calls over the links that are made by default.

use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::server::Holding;
use crate::{secret, with_text_error, TextResult};

/// Any word can be sent, and zero is not decoded.
#[derive(Deserialize, Serialize)]
pub struct NonZero(#[serde(deserialize_with = "non_zero")] pub u64);

fn non_zero<'de, D: serde::Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    Some(u64::deserialize(from)?).filter(|&word| word != 0).ok_or(serde::de::Error::custom("zero"))
}

/// Keeps notes. It has the name of the other server, so that their errors read the same.
#[fastsgx::interface]
pub trait Server {
    /// One whose first note is the length of `secret`. It refuses an odd length, and returns the secret.
    fn new(secret: Vec<u8>) -> Result<Self, Vec<u8>>;

    /// Makes a note.
    async fn note(&mut self, word: u64);
    /// Makes a note, and returns the next word.
    async fn bump(&mut self, word: u64) -> u64;
    /// Makes a note, unless the word is zero.
    async fn note_non_zero(&mut self, word: NonZero);
    /// Makes a note of the length of `bytes`.
    async fn note_len(&mut self, bytes: &[u8]);
    /// Keeps the actor borrowed for a moment, and leaves its worker free.
    async fn nap(&mut self) {
        fastsgx::sleep(core::time::Duration::from_millis(1)).await.ok();
    }
    /// Returns `bytes`, and the product id of an attested caller or else 7.
    async fn echo(&self, bytes: Vec<u8>) -> (Vec<u8>, u16);
    /// Passes its caller on through each of `route`, the last first, and then returns `bytes`.
    async fn pass(&self, route: Vec<ServerRef>, bytes: Vec<u8>) -> Vec<u8>;
    /// Passes its caller on to `next`, with a secret of its own, and returns the length that came back.
    async fn pass_secret(&self, next: ServerRef) -> usize;
    /// The length of `bytes`.
    async fn len(&self, bytes: Vec<u8>) -> usize;
    /// Allocates `len` bytes, in the way that ends an enclave if it fails.
    async fn allocate(&self, len: usize) {
        core::hint::black_box(Vec::<u8>::with_capacity(len));
    }
    /// Tells `back` a note, and then awaits its `echo` while that awaits this.
    async fn call_back(&self, back: ServerRef) -> TextResult<()>;
    /// Awaits the `call_back` of `other`.
    async fn be_called_back(&self, other: ServerRef) -> TextResult<()>;
    /// Its notes.
    async fn notes(&self) -> Vec<u64>;
    /// Keeps later calls in the mailbox while this enclave is holding.
    async fn hold(&mut self);
}

/// The one [`Server`].
#[derive(Default)]
pub struct ServerActor(Vec<u64>);

impl Server for ServerActor {
    fn new(secret: Vec<u8>) -> Result<Self, Vec<u8>> {
        match secret.len() % 2 {
            0 => Ok(Self([secret.len() as u64].into())),
            _ => Err(secret),
        }
    }

    async fn note(&mut self, word: u64) {
        self.0.push(word);
    }

    async fn bump(&mut self, word: u64) -> u64 {
        self.0.push(word);
        word.wrapping_add(1)
    }

    async fn note_non_zero(&mut self, word: NonZero) {
        self.0.push(word.0);
    }

    async fn note_len(&mut self, bytes: &[u8]) {
        self.0.push(bytes.len() as u64);
    }

    async fn echo(&self, bytes: Vec<u8>) -> (Vec<u8>, u16) {
        (bytes, fastsgx_attest::caller().map_or(7, |caller| caller.product_id + 100))
    }

    async fn pass(&self, mut route: Vec<ServerRef>, bytes: Vec<u8>) -> Vec<u8> {
        match route.pop() {
            Some(next) => next.pass(route, bytes).forward().await,
            None => bytes,
        }
    }

    async fn pass_secret(&self, next: ServerRef) -> usize {
        next.len(secret(1000)).forward().await
    }

    async fn len(&self, bytes: Vec<u8>) -> usize {
        bytes.len()
    }

    async fn call_back(&self, back: ServerRef) -> TextResult<()> {
        with_text_error(back.note(9).tell())?;
        with_text_error(back.echo(secret(100)).await).map(drop)
    }

    async fn be_called_back(&self, other: ServerRef) -> TextResult<()> {
        let this = with_text_error(<ServerRef as fastsgx::Handle>::this())?;
        with_text_error(other.call_back(this).await)?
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
