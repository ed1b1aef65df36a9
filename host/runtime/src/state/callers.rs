//! The contexts with which the host program's own threads make calls.

use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use fastsgx::__private::backend::queue::{Ticket, SIDES};
use fastsgx::__private::backend::{QueuedCall, SideRuntime};
use fastsgx::__private::host::{FallbackReason, Platform, ThreadContext};
use fastsgx::{Cause, EnclaveId};

use crate::state::inner::RuntimeInner;
use crate::state::threads::ThreadLease;
use crate::{lock, Error};

/// How often a caller tries a lock that it can do without.
const LOCK_TRIES: usize = 16;

thread_local! {
    /// This thread's context in each runtime that it has called through. It has no destructor, so that it
    /// still works in the destructors of other thread-locals and in exit handlers.
    static CONTEXTS: ManuallyDrop<RefCell<Vec<Rc<ThreadContext>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// When an enclave may let a caller in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EntryHint {
    /// Only while one of its workers sleeps, or shares the caller's CPU. Any other call then takes no lock.
    Seldom,
    /// At any time, by the runtime's own choice.
    Often,
    /// At any time, by the program's choice. It may have no worker.
    Always,
}

/// The hint of each side.
pub(crate) struct EntryHints([AtomicU8; SIDES]);

impl Default for EntryHints {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicU8::new(EntryHint::Seldom as u8)))
    }
}

impl EntryHints {
    fn of(&self, enclave: EnclaveId) -> &AtomicU8 {
        &self.0[enclave.get() as usize % SIDES]
    }

    pub(crate) fn set(&self, enclave: EnclaveId, hint: EntryHint) {
        self.of(enclave).store(hint as u8, Relaxed);
    }

    fn is(&self, enclave: EnclaveId, hint: EntryHint) -> bool {
        self.of(enclave).load(Relaxed) == hint as u8
    }

    /// Locks `mutex` for a caller of `enclave`. Unless the program has asked for callers to enter, this soon gives
    /// up and leaves the call to a worker. The holder may have stalled, or be this very thread in a subscriber.
    pub(crate) fn lock<'a, T>(
        &self,
        enclave: EnclaveId,
        mutex: &'a Mutex<T>,
    ) -> Option<MutexGuard<'a, T>> {
        if self.is(enclave, EntryHint::Always) {
            return Some(lock(mutex));
        }
        (0..LOCK_TRIES).find_map(|_| mutex.try_lock().map_err(|_| thread::yield_now()).ok())
    }
}

/// The runtime, as the host's own side reaches it.
pub(super) struct HostPlatform(pub(super) Weak<RuntimeInner>);

impl HostPlatform {
    /// The runtime, unless it has gone or this is the child of a fork, where its locks may be held for good.
    fn runtime(&self) -> Option<Arc<RuntimeInner>> {
        self.0.upgrade().filter(|runtime| runtime.check_origin().is_ok())
    }
}

impl Platform for HostPlatform {
    fn caller(&self, side: &Arc<SideRuntime>) -> fastsgx::Result<Rc<ThreadContext>> {
        forget_ended();
        let is_ours = |context: &&Rc<ThreadContext>| Arc::ptr_eq(context.runtime(), side);
        if let Some(context) = CONTEXTS.with(|all| all.borrow().iter().find(is_ours).cloned()) {
            return Ok(context);
        }
        let runtime = self.0.upgrade().ok_or(fastsgx::Error::Stopped)?;
        give_back_at_thread_exit()?;
        let context = runtime.new_caller()?;
        CONTEXTS.with(|all| all.borrow_mut().push(Rc::clone(&context)));
        Ok(context)
    }

    fn fallback_call(&self, enclave: EnclaveId, call: QueuedCall, reason: FallbackReason) {
        let runtime = self.runtime().filter(|runtime| {
            !runtime.entry_hints.is(enclave, EntryHint::Seldom)
                || match reason {
                    FallbackReason::NoWorkerAwake => {
                        runtime.shared().idle_workers(enclave.get()) != 0
                    }
                    FallbackReason::CpuShared => true,
                    FallbackReason::Overdue => false,
                }
        });
        let loaded = runtime.and_then(|runtime| {
            runtime.entry_hints.lock(enclave, &runtime.table)?.enclaves.get(&enclave).cloned()
        });
        if let Some(loaded) = loaded {
            loaded.run_fallback(call, reason);
        }
    }

    fn sleep_for_reply(
        &self,
        side: EnclaveId,
        ticket: Ticket,
        limit: Option<Duration>,
        sleep: &mut dyn FnMut(),
    ) {
        match self.runtime() {
            Some(runtime) => runtime.sleepers.sleep(runtime.shared(), (side, ticket), limit, sleep),
            None => sleep(),
        }
    }

    fn note_disconnected(&self, enclave: EnclaveId) {
        if let Some(runtime) = self.runtime() {
            lock(&runtime.unreported).note_caller_told(enclave);
        }
    }
}

impl RuntimeInner {
    /// A context for a thread to make calls with. It holds a thread record until it is dropped.
    pub(super) fn new_caller(self: &Arc<Self>) -> fastsgx::Result<Rc<ThreadContext>> {
        let lease = ThreadLease::new(self, &self.metrics).map_err(|error| match error {
            Error::Core(error) => error,
            Error::Forked => {
                fastsgx::Error::Closed { to: EnclaveId::HOST.into(), cause: Cause::Lost }
            }
            _ => fastsgx::Error::RegionExhausted,
        })?;
        ThreadContext::for_caller(&self.side_runtime, lease.inbox(), Box::new(lease))
    }
}

/// Drops this thread's contexts in runtimes that have shut down, which would keep their regions mapped.
pub(crate) fn forget_ended() {
    forget(|context| context.runtime().has_ended());
}

fn forget(is_unwanted: impl Fn(&ThreadContext) -> bool) {
    ThreadContext::forget_caller(&is_unwanted);
    let mut contexts = CONTEXTS.with(|all| all.take());
    contexts.retain(|context| !is_unwanted(context));
    if !contexts.is_empty() {
        CONTEXTS.with(|all| all.replace(contexts));
    }
}

/// Arranges for this thread to give back the records that it holds as a caller, when it ends.
///
/// A Rust thread-local's destructor would not do, since a later destructor may still make a call.
/// Those of POSIX keys run after Rust's, and run again if another one sets the key again.
#[allow(unsafe_code)]
fn give_back_at_thread_exit() -> fastsgx::Result<()> {
    extern "C" fn give_back(_: *mut c_void) {
        forget(|_| true);
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is writable, and the destructor ignores its argument.
        (unsafe { libc::pthread_key_create(&mut key, Some(give_back)) } == 0).then_some(key)
    });
    // Any value but null has the destructor run.
    let value = std::ptr::addr_of!(KEY).cast();
    // SAFETY: the key was made above, and is never deleted.
    let is_set = key.is_some_and(|key| unsafe { libc::pthread_setspecific(key, value) } == 0);
    is_set.then_some(()).ok_or(fastsgx::Error::OutOfMemory)
}
