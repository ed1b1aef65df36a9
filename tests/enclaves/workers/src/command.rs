//! The ids that the enclave obeys. An answer has the id of its request, and goes to its sender.

/// Answers with the same word and the same buffer. So does every id from [`FREE`] up.
pub const ECHO: u64 = 0;
/// Copies the bytes into the enclave, and answers with the word and a copy of them.
pub const COPY: u64 = 1;
/// Answers with a buffer that holds `word` bytes of [`pattern`](crate::pattern).
pub const MAKE: u64 = 2;
/// Does nothing.
pub const DISCARD: u64 = 3;
/// Adds the word to the enclave's total, and answers with the sum.
pub const ADD: u64 = 4;
/// Has the address in the bytes echo the word, and answers with that and with who echoed it.
pub const ASK: u64 = 5;
/// Passes the word to the first address in the bytes, along with the remaining addresses.
pub const RELAY: u64 = 6;
/// Sends the words below `word` to the address in the bytes, each as a [`DISCARD`].
pub const FLOOD: u64 = 7;
/// Answers, then echoes the first message whose id is the word. If too many are in the way of it,
/// answers again with the word [`BLOCKED`].
pub const SELECT: u64 = 8;
/// Waits `word` milliseconds for a message that never comes. Answers 1 if that timed out.
pub const SLEEP: u64 = 9;
/// Receives the next `word` messages in batches, and echoes them as one batch.
pub const BATCH: u64 = 10;
/// Answers. From then on this worker polls for messages, and never sleeps for one.
pub const POLL: u64 = 11;
/// Notes the word in the enclave's [`coverage`](crate::coverage).
pub const COUNT: u64 = 12;
/// Answers with the [`coverage`](crate::coverage) so far.
pub const REPORT: u64 = 13;
/// Answers, then obeys nothing more and uses every operation on whatever arrives. Once stopped,
/// returns `Corrupt` if it ever met that.
pub const ENDURE: u64 = 14;
/// Answers, then ignores every stop until the worker whose address is in the bytes has ended.
pub const HANG: u64 = 15;
/// Panics.
pub const PANIC: u64 = 16;
/// Returns from the worker's function with `Ok`.
pub const QUIT: u64 = 17;
/// Returns from the worker's function with `OutOfRange`.
pub const FAIL: u64 = 18;
/// Keeps the bytes for as long as this worker lives, and answers.
pub const KEEP: u64 = 19;
/// Answers, then sets every message aside until a [`PANIC`] comes, and obeys that.
pub const AWAIT_PANIC: u64 = 20;
/// The first id that is no command.
pub const FREE: u64 = 100;

/// The word with which [`SELECT`] reports `SetAsideFull`.
pub const BLOCKED: u64 = u64::MAX;
