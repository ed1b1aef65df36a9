//! The ids of the messages, and what each carries.

/// The size of every value.
pub const VALUE_BYTES: usize = 1024;

/// What a key maps to.
pub type Value = [u8; VALUE_BYTES];

/// Which data structure holds the keys. A message carries it as `structure as u64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// A chained hash map.
    Hash,
    /// A red-black tree map.
    Tree,
}

/// A first message: hold keys and values. The word is a [`Structure`].
pub const HOLD_BOTH: u64 = 1;
/// A first message: hold keys. The word is a [`Structure`], and the bytes are the address of the
/// enclave that holds the values.
pub const HOLD_KEYS: u64 = 2;
/// A first message: hold values, in numbered slots.
pub const HOLD_VALUES: u64 = 3;

/// Store the bytes under the word, which is a key or a slot. There is no answer.
pub const PUT: u64 = 4;
/// Answer with [`FOUND`] or [`MISSING`] for the word, which is a key or a slot. When it is passed
/// on to the holder of values, the bytes are the address to answer.
pub const GET: u64 = 5;
/// Answer with [`FLUSHED`] once every earlier put has been applied. It is passed on as [`GET`] is.
pub const FLUSH: u64 = 6;

/// An answer whose bytes are the value.
pub const FOUND: u64 = 7;
/// The answer for a key that has no value.
pub const MISSING: u64 = 8;
/// The answer to [`FLUSH`].
pub const FLUSHED: u64 = 9;
