//! A memcached server with no I/O of its own.
//!
//! A [`Store`] holds the items, and a [`Session`] is one connection to it: give it the bytes that
//! were read, and write the bytes that it gives back. Both take all their memory when they are
//! made, so no request allocates, apart from a retrieval whose line is over 16 KiB.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod arena;
mod binary;
mod chains;
mod counter;
mod items;
mod long_line;
mod number;
mod session;
mod stats;
mod store;
mod text;

pub use arena::{Lost, Values};
pub use long_line::LONG_LINES_BYTES;
pub use session::{Next, Session};
pub use store::{Settings, Store};

/// What `version` answers. Clients read from its number which behaviour to expect.
pub const VERSION: &str = "1.6.18-fastsgx";

/// The longest key.
pub const MAX_KEY_BYTES: usize = 250;

/// The largest item: its key, its value, 59 bytes more, and another 4 if it has flags.
pub const MAX_ITEM_BYTES: usize = 1 << 20;

/// The heap has no room for a store or a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OutOfMemory;

/// An empty vector that can hold `capacity` elements.
fn reserved<T>(capacity: usize) -> Result<alloc::vec::Vec<T>, OutOfMemory> {
    let mut vector = alloc::vec::Vec::new();
    vector.try_reserve_exact(capacity).map_err(|_| OutOfMemory)?;
    Ok(vector)
}
