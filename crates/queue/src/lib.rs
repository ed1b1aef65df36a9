//! Lock-free queues in memory that a hostile host can rewrite at any time.
//!
//! This crate is the inside of `fastsgx` and has no stable interface of its own: depend on
//! `fastsgx` instead.
//!
//! A [`Region`] is the only way to the shared memory, and a [`Layout`] says what lies where. Each
//! [`Side`] (the host, or one enclave) has its own view of them, a [`Shared`]. A thread takes part
//! through a [`Port`]. The queue's protocol is written out in `channel.rs`, reclamation in
//! `hazard.rs`, selective receive in `aside.rs` and sleeping in `event.rs`.
//!
//! No value read from the region decides the lifetime or the exclusivity of a Rust object. Whatever
//! the host writes, the worst result is a wrong message or a [`Fault`].

#![cfg_attr(not(test), no_std)]
// In the layout for the models, some counts are one and some are zero.
#![cfg_attr(
    loom,
    allow(clippy::absurd_extreme_comparisons, clippy::modulo_one, clippy::unnecessary_min_or_max)
)]

extern crate alloc;

mod aside;
mod cell;
mod channel;
#[allow(unsafe_code)]
mod cpu;
mod entry;
mod event;
mod hazard;
mod layout;
mod lead;
mod ledger;
mod mailbox;
mod pace;
mod payload;
mod pool;
mod port;
mod receiver;
#[allow(unsafe_code)]
mod region;
mod run_queue;
mod seat;
mod segment;
mod select;
mod sender;
mod shared;
mod stack;
mod stock;
mod sync;
#[cfg(test)]
mod tests;
mod trim;
pub mod window;

pub use aside::SET_ASIDE_LIMIT;
pub use cell::{Listener, Ticket};
pub use channel::ChannelId;
pub use cpu::stack_pointer;
pub use entry::{Header, INLINE_BYTES};
pub use layout::{Layout, Limits, CELLS, MAILBOXES, SEATS, SIDES};
pub use mailbox::{ActorField, Mailbox, ScheduleMark};
pub use pace::{Deadline, Wait};
pub use payload::{Payload, Source};
pub use port::{MailboxWatch, Outgoing, Port};
pub use region::Region;
pub use seat::{Seat, Tally};
pub use select::Select;
pub use shared::{Os, Shared, Side, Yield};

/// Why an operation did not happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No message matches, and the caller would not wait.
    Empty,
    /// The channel has no room, and the caller would not wait.
    Full,
    /// The wait reached its deadline.
    TimedOut,
    /// This thread, or its whole side, was told to stop.
    Stopped,
    /// The destination takes no messages, or the awaited sender has ended.
    Closed,
    /// The payload has this many bytes, which is past the limit.
    TooLarge(usize),
    /// The region has no memory left.
    Exhausted,
    /// A rejected message is in the way, and there is no room to set it aside.
    AsideFull,
    /// A read or a write lies outside its payload.
    OutOfRange,
    /// The payload lives in another region.
    Foreign,
    /// The region holds something that the protocol never writes.
    Corrupt,
}

/// How often a lock-free loop may go round before it takes the region for corrupt. An honest
/// thread goes round only when another has made progress in the same few nanoseconds.
const RETRIES: usize = 1 << 16;
