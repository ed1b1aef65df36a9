//! Lock-free queues in memory that a hostile host can rewrite at any time.
//!
//! This crate is the inside of `fastsgx` and has no stable interface of its own: depend on
//! `fastsgx` instead.
//!
//! A [`Region`] is the only way to the shared memory, and a [`Layout`] says what lies where. Each
//! [`Side`] (the host, or one enclave) has its own view of them, a [`Shared`]. A thread sends and
//! receives through a [`Port`].
//!
//! Each folder uses only those above it:
//!
//! | Folder | Job | Its protocols are written out in |
//! |---|---|---|
//! | `region` | Checked access to the shared memory, and its layout | |
//! | `wait` | Spinning, yielding, sleeping and waking | `event.rs` |
//! | `memory` | Allocating and freeing blocks | `stack.rs`, `held.rs`, `budget.rs` |
//! | `channel` | The queue itself, and its messages | `channel.rs`, `hazard.rs`, `set_aside.rs`, `wait_list.rs` |
//! | `port` | One thread's sends and receives | `wait.rs` |
//! | `calls` | Mailboxes, replies and scheduling, for actors | `cell.rs`, `lane.rs`, `mark.rs`, `tasks.rs` |
//! | `host` | What only the host does, behind the `host` feature | |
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

// Each group imports only from those above it.
mod bits;
#[allow(unsafe_code)]
mod cpu;
mod fault;
mod os;
mod sync;

mod region;

mod wait;

mod memory;

mod channel;

mod port;

mod calls;

#[cfg(any(test, feature = "host"))]
mod host;

#[cfg(test)]
mod tests;

pub use calls::cell::{Listener, Ticket};
pub use calls::handshake::{Handshake, HandshakeState};
pub use calls::lane::Offer;
pub use calls::mailbox::{ActorField, Mailbox, MailboxWatch, Taken};
pub use calls::mark::{ActorStatus, AfterLeaving};
pub use calls::offers::Offered;
pub use calls::post::RequestWords;
pub use calls::reply::{Answered, ReplyWords, SpinLimit};
pub use calls::tasks::{ReadyTasks, TaskState, TaskTable, Woken};
pub use calls::tells::{FailedTells, TellId};
pub use calls::worker::News;
pub use channel::admission::Priority;
pub use channel::counts::SideCount;
pub use channel::entry::{Header, ReplyTo, CELL_BYTES, INLINE_BYTES};
pub use channel::id::ChannelId;
pub use channel::inline::InlineBytes;
pub use channel::payload::{CallPayload, Payload, Source};
pub use channel::receiver::Look;
pub use channel::select::Select;
pub use channel::set_aside::SET_ASIDE_LIMIT;
pub use channel::side::Side;
pub use channel::wait_list::WaitList;
pub use cpu::stack_pointer;
pub use fault::Fault;
#[cfg(any(test, feature = "host"))]
pub use host::{monitor::MonitorMode, threads::MessageCounts, wait_lists::WaitListMonitor};
pub use memory::window;
pub use os::{Os, Yield};
pub use port::send::Outgoing;
pub use port::waiter::{Waiter, WaiterId};
pub use port::Port;
pub use region::access::Region;
pub use region::layout::{Layout, Limits, CELLS, MAILBOXES, MAX_THREADS, SIDES};
pub use region::shared::Shared;
pub use region::thread::ThreadRecord;
pub use wait::deadline::{Deadline, Wait};
