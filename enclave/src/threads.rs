//! Which threads are inside on `fastsgx`'s business.
//!
//! Stable Rust has no thread-local storage without `std`. The address of `errno` is different for
//! each thread slot under both Intel's runtime and Teaclave's, so it serves as a thread's id.

use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use fastsgx::__private::backend::ContextSlot;

use crate::ocall::Host;
use crate::sys::__errno_location;

/// The most thread slots that an enclave's settings allow, and the two spare ones.
const MAX_THREADS: usize = 1026;

pub(crate) struct Thread {
    /// Zero while this record is free. Only that thread uses the other fields.
    id: AtomicUsize,
    cookie: AtomicU64,
    panicking: AtomicBool,
    slot: ContextSlot,
}

// SAFETY: only the record's thread reaches `slot`, and the reference that it gets cannot leave that
// thread. The slot is empty again before the id is cleared.
unsafe impl Sync for Thread {}

#[allow(clippy::declare_interior_mutable_const)] // It is only there to be repeated.
const FREE: Thread = Thread {
    id: AtomicUsize::new(0),
    cookie: AtomicU64::new(0),
    panicking: AtomicBool::new(false),
    slot: ContextSlot::new(),
};
static THREADS: [Thread; MAX_THREADS] = [FREE; MAX_THREADS];

pub(crate) fn current_id() -> usize {
    // SAFETY: this only computes an address.
    unsafe { __errno_location() as usize }
}

impl Thread {
    pub(crate) fn current() -> Option<&'static Self> {
        let id = current_id();
        THREADS.iter().find(|thread| thread.id.load(SeqCst) == id)
    }

    pub(crate) fn slot() -> Option<&'static ContextSlot> {
        Self::current().map(|thread| &thread.slot)
    }

    pub(crate) fn host(&self) -> Host {
        Host::new(self.cookie.load(SeqCst))
    }

    /// Notes a panic, and tells whether it is this thread's first.
    pub(crate) fn begin_panic(&self) -> bool {
        !self.panicking.swap(true, SeqCst)
    }
}

/// This thread's record, until it is dropped.
pub(crate) struct ThreadGuard(&'static Thread);

impl ThreadGuard {
    pub(crate) fn register(host: Host) -> Option<Self> {
        let id = current_id();
        let claim = |thread: &&Thread| thread.id.compare_exchange(0, id, SeqCst, SeqCst).is_ok();
        let thread = THREADS.iter().find(claim)?;
        thread.cookie.store(host.cookie, SeqCst);
        Some(Self(thread))
    }
}

impl Drop for ThreadGuard {
    fn drop(&mut self) {
        self.0.id.store(0, SeqCst);
    }
}
