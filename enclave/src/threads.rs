//! Which threads are inside on `fastsgx`'s business.
//!
//! Stable Rust has no thread-local storage without `std`. The address of `errno` is different for
//! each thread slot under both Intel's runtime and Teaclave's, so it serves as a thread's name.

use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};

use fastsgx::__private::backend::ContextSlot;

use crate::ocall::Host;

extern "C" {
    fn __errno_location() -> *mut c_int;
}

/// The most thread slots that an enclave's settings allow, and the spare one.
const MOST: usize = 1025;

pub(crate) struct Thread {
    /// Zero while this record is free. Only the named thread uses the other fields.
    name: AtomicUsize,
    cookie: AtomicU64,
    panicking: AtomicBool,
    slot: ContextSlot,
}

// SAFETY: only the named thread reaches `slot`, and the reference that it gets cannot leave that
// thread. The slot is empty again before the name is cleared.
unsafe impl Sync for Thread {}

#[allow(clippy::declare_interior_mutable_const)] // It is only there to be repeated.
const FREE: Thread = Thread {
    name: AtomicUsize::new(0),
    cookie: AtomicU64::new(0),
    panicking: AtomicBool::new(false),
    slot: ContextSlot::new(),
};
static THREADS: [Thread; MOST] = [FREE; MOST];

fn my_name() -> usize {
    // SAFETY: this only computes an address.
    unsafe { __errno_location() as usize }
}

impl Thread {
    pub(crate) fn current() -> Option<&'static Self> {
        let name = my_name();
        THREADS.iter().find(|thread| thread.name.load(SeqCst) == name)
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
pub(crate) struct Visit(&'static Thread);

impl Visit {
    pub(crate) fn begin(host: Host) -> Option<Self> {
        let name = my_name();
        let claim =
            |thread: &&Thread| thread.name.compare_exchange(0, name, SeqCst, SeqCst).is_ok();
        let thread = THREADS.iter().find(claim)?;
        thread.cookie.store(host.cookie, SeqCst);
        Some(Self(thread))
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        self.0.name.store(0, SeqCst);
    }
}
