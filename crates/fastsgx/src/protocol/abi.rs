//! What crosses the boundary in the one ecall and the one ocall: a frame of words.
//!
//! Word 0 is the operation on the way in, and its status on the way back. In every version of the
//! protocol a frame is 16 words, `ATTACH` is 1 and has the version in word 1, and
//! `WRONG_PROTOCOL` is 1.

pub use crate::error::words::{decode_result, encode_result};

/// Changes whenever the frames, the commands or the region's layout do.
pub const PROTOCOL: u64 = 6;

/// The arguments of a crossing, and then its results.
pub type Frame = [u64; 16];

/// A frame that starts with `words`.
pub fn frame(words: &[u64]) -> Frame {
    core::array::from_fn(|i| words.get(i).copied().unwrap_or(0))
}

/// Ecall: `[version, cookie, id, base, memory, payload, capacity, keep a ledger]`. Gives the enclave
/// its region, once in its life. Returns `[version, has a start function, has actors]`.
pub const ATTACH: u64 = 1;
/// Ecall: `[inbox, kind, initiator]`, as `WorkerKind::to_words` gives them. Runs a worker. Returns what [`encode_result`] makes of its result.
pub const RUN: u64 = 2;
/// Ecall. Makes the enclave let go of the region.
pub const DETACH: u64 = 3;
/// Ecall: `[inbox, mailbox, position]`. Serves one call on the caller's own thread.
pub const FALLBACK_CALL: u64 = 4;

/// Status: done.
pub const DONE: u64 = 0;
/// Status: the two sides speak different versions.
pub const WRONG_PROTOCOL: u64 = 1;
/// Status: an argument is unacceptable, or the operation is out of turn.
pub const REFUSED: u64 = 2;
/// Status of `DETACH`: something in the enclave can still reach the region.
pub const STILL_ATTACHED: u64 = 3;
/// Status of `RUN`: the whole enclave has stopped, as it does when another worker panics.
pub const HALTED: u64 = 4;

// Every ocall has the cookie in word 1.
/// Ocall: `[cookie, word, expected, nanoseconds or u64::MAX]`.
pub const SLEEP: u64 = 1;
/// Ocall: `[cookie, word]`.
pub const WAKE: u64 = 2;
/// Ocall: `[cookie]`. Returns `[nanoseconds]`.
pub const NOW: u64 = 3;
/// Ocall: `[cookie]`. This thread has got its thread slot.
pub const ENTERED: u64 = 4;
/// Ocall: `[cookie, whether an allocation failed, the image's address, rip, rsp, rbp]`, with the text. The last four are
/// zero, except from a debug enclave. Returns only once the enclave has been destroyed.
pub const PANIC: u64 = 5;
/// Ocall: `[cookie]`. Yields the CPU. Returns `[nanoseconds without it]`, or zero if no other thread ran.
pub const YIELD: u64 = 6;
