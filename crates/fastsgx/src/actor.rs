//! Actors: values that serve the methods of an interface, one side calling another.
//!
//! A call goes into the actor's mailbox, and its reply into a cell that the caller watches. Anything
//! else that a side's workers must attend to comes through its run queue. A `Node` is one side's state,
//! a `Thread` is one thread's, and a `Desk` decides which of an actor's calls may start.

mod asker;
mod call;
mod cells;
mod control;
mod deadlock;
mod desk;
mod entrance;
mod envelope;
pub mod extension;
mod fixtures;
mod handle;
mod interface;
pub mod link;
mod lock;
mod logging;
pub mod memo;
mod node;
pub mod parcel;
mod reach;
mod runner;
mod schedule;
mod task;
mod thread;
mod timer;

pub use call::Call;
pub use fixtures::{buffer, local};
pub use handle::{ActorStats, Handle, Here, Place};
pub use interface::{
    Born, Descriptor, Interface, Kept, Listing, Method, Replier, Request, Serve, State,
};
pub use logging::{Line, LogRecord};
pub use node::{Node, Platform};
pub use reach::Reach;
pub use task::{caller, spawn, yield_now, Task};
pub(crate) use thread::Scratch;
pub use thread::{set_slot_finder, Slot, Thread};
pub use timer::sleep;
