//! Marking the host's own critical sections, where embedded trusted code must not be abandoned.

use std::cell::Cell;
use std::sync::atomic::{compiler_fence, Ordering::SeqCst};

thread_local! {
    /// Read by this thread's signal handler, which the compiler fences are for.
    static RUNNING: Cell<bool> = const { Cell::new(false) };
}

/// Runs code that takes a lock of the host, for embedded trusted code. A trap waits until it is done.
pub(crate) fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let before = RUNNING.replace(true);
    compiler_fence(SeqCst);
    let result = work();
    compiler_fence(SeqCst);
    RUNNING.set(before);
    result
}

/// Whether this thread is in [`uninterrupted`].
pub(crate) fn is_running() -> bool {
    RUNNING.get()
}

/// For a thread that has had to abandon such code after all.
pub(crate) fn reset() {
    RUNNING.set(false);
}
