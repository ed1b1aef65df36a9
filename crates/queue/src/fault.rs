//! Why an operation failed.

/// Why an operation did not happen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// No message matches, and the caller would not wait.
    Empty,
    /// The channel or the region has no room for a message, and the caller would not wait.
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
    SetAsideFull,
    /// A read or a write lies outside its payload.
    OutOfRange,
    /// The payload lives in another region.
    Foreign,
    /// The region holds something that the protocol never writes.
    Corrupt,
}

/// How often a lock-free loop may go round before it takes the region for corrupt. An honest
/// thread goes round only when another has made progress in the same few nanoseconds.
pub(crate) const RETRIES: usize = 1 << 16;
