//! Many calls to an actor in one crossing, or in none.
//!
//! A [`Graph`] is several calls and the logic between them, which the actor runs as one call:
//!
//! ```
//! use fastsgx_bundle::{Builder, Graph, Graphs};
//!
//! #[fastsgx::interface(with(Graphs))]
//! pub trait Account {
//!     async fn balance(&self) -> u64;
//!     async fn withdraw(&mut self, amount: u64);
//! }
//!
//! fn pay_bills() -> fastsgx_bundle::Result<Graph<AccountRef, fn(Vec<u64>) -> u64>> {
//!     let g = Builder::<AccountRef>::new();
//!     let (account, bills) = (g.actor(), g.list::<u64>());
//!     g.for_each(bills, |bill| g.if_(account.balance().ge(bill), || account.withdraw(bill)));
//!     g.build(bills, account.balance())
//! }
//!
//! fn pay(account: &AccountRef) -> fastsgx_bundle::Result<u64> {
//!     pay_bills()?.run(account, &[30, 500, 20]).wait()
//! }
//! ```
//!
//! A method that is marked with an [`Lru`] or a [`Fifo`] cache answers the host's repeated calls with
//! no crossing at all. **The host can read and alter that cache**, and the enclave detects a change
//! only afterwards.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod code;
mod encoding;
mod equality;
mod error;
mod expand;
mod graph;
mod limits;
mod machine;
mod memo;
#[cfg(doctest)]
mod misuse;
mod shape;
mod table;
mod types;
mod word;

pub use error::{Error, Flaw, Reason, Result, Site};
pub use graph::{
    Branch, Builder, Bundled, Data, Graph, Inputs, Lists, Operand, Outputs, Run, Signature, Value,
    Var,
};
pub use limits::Limits;
pub use machine::Graphs;
pub use memo::{invalidate_all, verify, Fifo, Lru, Memoized, Verification};
pub use word::Integer;

/// What the generated code uses. None of it is stable.
#[doc(hidden)]
pub mod __private {
    pub use alloc::vec::Vec;

    pub use fastsgx::__private::codegen::Passing;
    pub use fastsgx::__private::codegen::Size;
    pub use fastsgx::Handle;

    pub use crate::equality::{IsPartialEq, NotPartialEq, Probe};
    #[cfg(feature = "testing")]
    pub use crate::graph::request_of;
    pub use crate::graph::Recorder;
    pub use crate::machine::{Argument, Invoke, Machine};
    pub use crate::shape::{ByteArray, Leaf, Shape};
    pub use crate::table::Table;
    pub use crate::types::MethodTypes;
}
