//! Actors that an enclave keeps for itself, and the secrets that it passes between them.

use alloc::vec;
use alloc::vec::Vec;
use core::future::{poll_fn, Future};
use core::mem::ManuallyDrop;
use core::pin::pin;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};
use core::task::Poll;
use core::time::Duration;

use fastsgx::{Handle, Here, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::CounterRef;

/// Every secret is made of this word, which must never reach the region.
pub const SECRET_WORD: [u8; 8] = *b"s3cr3t!!";

fn secret(words: usize) -> Vec<u8> {
    SECRET_WORD.repeat(words)
}

/// A handle in a type that has no destructor.
pub struct Lent(ManuallyDrop<KeeperRef>);

impl Serialize for Lent {
    fn serialize<S: Serializer>(&self, to: S) -> core::result::Result<S::Ok, S::Error> {
        KeeperRef::serialize(&self.0, to)
    }
}

impl<'de> Deserialize<'de> for Lent {
    fn deserialize<D: Deserializer<'de>>(from: D) -> core::result::Result<Self, D::Error> {
        KeeperRef::deserialize(from).map(|keeper| Self(ManuallyDrop::new(keeper)))
    }
}

/// Keeps a secret.
#[fastsgx::interface]
pub trait Keeper {
    /// Fails with its argument, unless that is one word.
    fn new(secret: Vec<u8>) -> core::result::Result<Self, Vec<u8>>;
    /// Keeps `secret`, and returns the one before.
    async fn swap(&mut self, secret: Vec<u8>) -> Vec<u8>;
    /// Keeps `secret`.
    async fn set(&mut self, secret: Vec<u8>);
    /// Passes its caller on to `other`'s `swap`.
    async fn swap_in(&self, other: KeeperRef, secret: Vec<u8>) -> Vec<u8>;
    /// Does as `swap_in`, but drops the forward once it has gone, and returns a longer secret to nobody.
    async fn swap_in_and_return(&self, other: KeeperRef, secret: Vec<u8>) -> Vec<u8>;
    /// Awaits the last of `others` with the rest, and returns how many calls followed.
    async fn depth(&self, others: Vec<KeeperRef>) -> usize;
    /// Returns `other`.
    async fn lend(&self, other: Lent) -> Lent;
    /// The length of its secret.
    async fn secret_len(&self) -> usize;
}

/// The one implementation of [`Keeper`].
pub struct Kept(Vec<u8>);

impl Keeper for Kept {
    fn new(secret: Vec<u8>) -> core::result::Result<Self, Vec<u8>> {
        match secret.len() {
            8 => Ok(Self(secret)),
            _ => Err(secret),
        }
    }

    async fn swap(&mut self, secret: Vec<u8>) -> Vec<u8> {
        core::mem::replace(&mut self.0, secret)
    }

    async fn set(&mut self, secret: Vec<u8>) {
        self.0 = secret;
    }

    async fn swap_in(&self, other: KeeperRef, secret: Vec<u8>) -> Vec<u8> {
        other.swap(secret).forward().await
    }

    async fn swap_in_and_return(&self, other: KeeperRef, secret: Vec<u8>) -> Vec<u8> {
        let mut forward = pin!(other.swap(secret.clone()).forward());
        assert!(poll_fn(|context| Poll::Ready(forward.as_mut().poll(context))).await.is_pending());
        [&secret[..], &SECRET_WORD].concat()
    }

    async fn depth(&self, mut others: Vec<KeeperRef>) -> usize {
        match others.pop() {
            Some(next) => 1 + next.depth(others).await.unwrap(),
            None => 0,
        }
    }

    async fn lend(&self, other: Lent) -> Lent {
        other
    }

    async fn secret_len(&self) -> usize {
        self.0.len()
    }
}

#[fastsgx::interface(path = "actors_enclave::Hidden")]
trait Hidden {
    async fn ping(&self) {}
}

impl Hidden for () {}

/// Uses keepers of its own.
#[fastsgx::interface]
pub trait Front {
    /// Sends secrets of `words` words in every way that a call can go. Returns whether all came back.
    async fn exercise(&self, words: usize) -> bool;
    /// Builds a call of a secret to `outside`, and drops it.
    async fn withhold(&self, outside: CounterRef, words: usize);
    /// Spawns a keeper and owns it, and serves an actor whose trait is not `pub`.
    async fn prepare(&mut self);
    /// Sends that keeper a handle on itself, and gets it back. Neither leaves the enclave.
    async fn lend_inside(&self);
    /// A handle on that keeper.
    async fn share(&self) -> KeeperRef;
    /// Calls `keeper`.
    async fn probe(&self, keeper: KeeperRef) -> Result<usize>;
    /// Looks the other actor up, and calls it.
    async fn ping_hidden(&self) -> Result<()>;
    /// Awaits a line of `count` keepers, each of which awaits the next.
    async fn descend(&self, count: usize) -> usize;
    /// Calls its keeper until `release` has run, and returns how many calls that took.
    async fn spin(&self) -> u64;
    /// Ends `spin`.
    async fn release(&self);
    /// Awaits its keeper `count` times.
    async fn call_keeper(&self, count: u64);
}

/// The one implementation of [`Front`].
#[derive(Default)]
pub struct FrontActor {
    keeper: Option<KeeperRef>,
    releases: AtomicU64,
}

async fn keeper() -> KeeperRef {
    KeeperRef::spawn_async(Here, secret(1)).await.unwrap().unwrap()
}

impl Front for FrontActor {
    async fn exercise(&self, words: usize) -> bool {
        let (first, second) = (keeper().await, keeper().await);
        let refused = KeeperRef::spawn_async(Here, secret(words + 1)).await.unwrap().unwrap_err();
        first.set(secret(words)).tell_async().await.unwrap();
        let swap = || first.swap(secret(words));
        drop(swap().start_async().await.unwrap());
        let results = [
            swap().await,
            swap().await,
            swap().start_async().await.unwrap().await,
            swap().timeout(Duration::from_secs(60)).await,
            fastsgx::spawn(swap()).unwrap().await.unwrap(),
            second.swap_in(first.clone(), secret(words)).await,
            second.swap_in_and_return(first.clone(), secret(words)).await,
        ];
        first.stop().await.unwrap();
        refused == secret(words + 1) && results.iter().all(|result| *result == Ok(secret(words)))
    }

    async fn withhold(&self, outside: CounterRef, words: usize) {
        drop(outside.checksum(&secret(words)));
    }

    async fn prepare(&mut self) {
        self.keeper = Some(keeper().await);
        HiddenRef::serve(Here, ()).unwrap().detach();
    }

    async fn lend_inside(&self) {
        let keeper = self.keeper.as_ref().unwrap();
        keeper.lend(Lent(ManuallyDrop::new(keeper.clone()))).await.unwrap();
    }

    async fn share(&self) -> KeeperRef {
        self.keeper.clone().unwrap()
    }

    async fn probe(&self, keeper: KeeperRef) -> Result<usize> {
        keeper.secret_len().await
    }

    async fn ping_hidden(&self) -> Result<()> {
        HiddenRef::lookup_async(Here).await?.ping().await
    }

    async fn descend(&self, count: usize) -> usize {
        let mut line = vec![];
        for _ in 0..count {
            line.push(keeper().await);
        }
        self.keeper.as_ref().unwrap().depth(line.clone()).await.unwrap()
    }

    async fn spin(&self) -> u64 {
        let mut calls = 0;
        while self.releases.load(SeqCst) == 0 {
            self.keeper.as_ref().unwrap().secret_len().await.unwrap();
            calls += 1;
        }
        calls
    }

    async fn release(&self) {
        self.releases.fetch_add(1, SeqCst);
    }

    async fn call_keeper(&self, count: u64) {
        for _ in 0..count {
            self.keeper.as_ref().unwrap().secret_len().await.unwrap();
        }
    }
}
