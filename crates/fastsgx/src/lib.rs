//! Fast, safe messaging with Intel SGX enclaves.
//!
//! Threads stay inside their enclave and exchange messages through lock-free queues in shared
//! memory, so a message costs a cache miss and not a transition. This is the crate that trusted
//! code and the host both import; the host loads enclaves with `fastsgx-host`.
//!
//! Most programs write a trait, and implement it as an actor:
//!
//! ```
//! #[fastsgx::interface]
//! pub trait Counter {
//!     async fn add(&mut self, amount: u64) -> u64;
//! }
//!
//! #[derive(Default)]
//! pub struct Total(u64);
//!
//! impl Counter for Total {
//!     async fn add(&mut self, amount: u64) -> u64 {
//!         self.0 = self.0.saturating_add(amount);
//!         self.0
//!     }
//! }
//!
//! fastsgx::enclave! { actors: [Total as Counter] }
//! ```
//!
//! Beneath that are workers, which send and receive messages themselves:
//!
//! ```
//! use fastsgx::{Filter, Worker};
//!
//! fn echo(worker: &mut Worker) -> fastsgx::Result<()> {
//!     loop {
//!         let message = worker.recv(Filter::ANY)?;
//!         worker.send(message.from, message.id, message.word).ok();
//!     }
//! }
//!
//! fastsgx::enclave! { start: echo }
//! ```
//!
//! **Messages are not secret.** The host can read, alter, repeat and forge any of them, sender
//! included. What it cannot do is make trusted code misbehave in memory, panic or ignore a stop.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

// The layers, lowest first. Each imports only from those before it, and `cargo xtask layers` fails on a cycle.
// `docs/architecture.md` follows one call through them.

// Errors, addresses, buffers, and small tools.
mod address;
mod body;
mod buffer;
mod digest;
mod error;
mod failure;
mod filter;
mod heap;
mod lock;
mod once;
mod stack;

// What the words of a message mean.
mod protocol;

// Whether a call's bytes may leave in the clear.
mod privacy;

// Values to bytes.
mod wire;

// Encrypted calls.
mod link;

// One side, its threads and its actors.
mod runtime;

// Handles and calls, streams, and `enclave!`.
mod client;
mod image;
mod stream;

#[doc(hidden)]
pub mod __private;

pub use address::{Address, EnclaveId};
pub use body::Body;
pub use buffer::Buffer;
pub use client::call::Call;
pub use client::handle::{ActorStats, Handle, Here, Place};
pub use client::supervised::supervise;
pub use error::{BatchError, Cause, Error, Result};
pub use failure::Failure;
/// Turns a trait of `async fn`s into an interface, and generates its handle: `StoreRef` for `Store`.
///
/// ```
/// #[fastsgx::interface]
/// pub trait Store {
///     fn new(capacity: usize) -> Self;
///     async fn put(&mut self, name: &str, value: Vec<u8>) -> bool;
///     async fn contains(&self, name: &str) -> bool;
/// }
///
/// async fn use_store(enclave: fastsgx::EnclaveId) -> fastsgx::Result<bool> {
///     let store = StoreRef::spawn_async(enclave, 100).await?;
///     store.put("key", vec![1, 2, 3]).await?;
///     store.contains("key").await
/// }
/// ```
///
pub use fastsgx_macros::interface;
pub use fastsgx_macros::test;
pub use filter::Filter;
pub use image::Image;
pub use runtime::executor::handler::caller;
pub use runtime::executor::spawn::{spawn, yield_now, Task};
pub use runtime::executor::timer::{sleep, timeout};
pub use runtime::locals::local;
pub use runtime::worker::{buffer, Message, Worker};
pub use stream::call::StreamingCall;
pub use stream::{Sender, Streaming, StreamingIter};
