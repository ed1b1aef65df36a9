//! Telling the child of a fork from the process that made something.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::Once;

/// How many forks lie between the first process and this one.
static FORKS: AtomicU32 = AtomicU32::new(0);

/// The process that something was made in.
#[derive(Clone, Copy)]
pub(crate) struct Origin(u32);

impl Origin {
    pub(crate) fn here() -> Self {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, SeqCst);
        }
        static REGISTERED: Once = Once::new();
        // SAFETY: the function takes nothing, and lives as long as the program.
        REGISTERED.call_once(|| unsafe {
            libc::pthread_atfork(None, None, Some(in_child));
        });
        Self(FORKS.load(SeqCst))
    }

    /// Whether this process is a child of that one. It then has none of that one's threads, and any
    /// lock that they held at the fork stays held.
    pub(crate) fn is_inherited(self) -> bool {
        self.0 != FORKS.load(SeqCst)
    }
}
