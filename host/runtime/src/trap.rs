//! Getting a thread back from trusted code that can neither return nor unwind.
//!
//! [`Threads::catch`] notes where its thread is, and runs the trusted code. If that overflows its
//! stack or faults, a signal handler makes `catch` return a [`Trap`] instead. Every frame in between
//! is abandoned, with whatever locks it held. Another thread of that enclave may then spin for ever,
//! so [`Threads::evict`] gets those out in the same way.
//!
//! Their enclave is leaked, so that nothing of it is used or freed again. The exception is a `static`
//! of an embedded trusted crate, which every load shares.

#[cfg_attr(not(target_arch = "x86_64"), path = "trap/unsupported.rs")]
mod catch;
mod stack;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::Mutex;

use fastsgx::{Cause, EnclaveId};

pub(crate) use self::catch::{forget_threads, leave_now};
pub(crate) use self::stack::Stack;
use crate::os::origin::Origin;
use crate::{lock, Error};

/// What the trusted code runs in.
#[derive(Clone, Copy)]
pub(crate) enum Runner<'a> {
    /// The host's own process, on this stack, which no other thread is using.
    Embedded(&'a Stack),
    /// Intel's simulator, where a fault would kill the process.
    Simulator,
    /// The same, with an enclave that may handle faults itself. It cannot handle a stack overflow, so
    /// that is the only one to be caught.
    SimulatorWithHandlers,
    /// Intel's loader for hardware, to which faults are left. Only an eviction ends such a call early.
    Loader,
    /// The same, on a caller's own thread. It goes on taking its signals, which on hardware is safe.
    LoaderOnCallersThread,
}

/// Why trusted code was abandoned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trap {
    /// It crashed, in this way.
    Crashed(Cause),
    /// [`Threads::evict`] took it out.
    Evicted,
}

impl Trap {
    /// The error for a trap in `enclave`, whose package is `name`.
    pub(crate) fn into_error(self, enclave: EnclaveId, name: &str) -> Error {
        match self {
            Self::Crashed(cause) => Error::crashed(enclave, name, cause),
            Self::Evicted => Error::Ended { enclave, cause: Cause::Unloaded },
        }
    }
}

/// The threads that are inside one enclave.
#[derive(Default)]
pub(crate) struct Threads {
    /// The kernel's ids for them. A thread takes its id out before it can end.
    inside: Mutex<Vec<libc::pid_t>>,
    evicting: AtomicBool,
    abandoned: AtomicBool,
}

/// The kernel's id for this thread, without a system call each time.
fn thread_id() -> libc::pid_t {
    thread_local!(static ID: Cell<Option<(libc::pid_t, Origin)>> = const { Cell::new(None) });
    let known = ID.get().filter(|(_, origin)| !origin.is_inherited());
    let (id, origin) =
        known.unwrap_or_else(|| (rustix::thread::gettid().as_raw_nonzero().get(), Origin::here()));
    ID.set(Some((id, origin)));
    id
}

thread_local! {
    /// Whether this thread is in [`Threads::catch`].
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread would come back from trusted code that crashed or had to be evicted. A signal handler knows
/// one call for each thread, and leaves a thread alone while that is panicking.
pub(crate) fn can_recover_this_thread() -> bool {
    cfg!(target_arch = "x86_64") && !IS_INSIDE.get() && !std::thread::panicking()
}

impl Threads {
    /// Runs `work`, which must not unwind, on this thread.
    ///
    /// # Safety
    ///
    /// After an error, the caller must neither use nor drop anything that `work` may have been
    /// changing, nor free the stack of [`Runner::Embedded`].
    pub(crate) unsafe fn catch<T>(
        &self,
        runner: Runner<'_>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Trap> {
        let thread = thread_id();
        let (mut work, mut result) = (Some(work), None);
        lock(&self.inside).push(thread);
        let was_inside = IS_INSIDE.replace(true);
        // SAFETY: the caller accepts that frames may be abandoned.
        let trap = unsafe {
            catch::call(thread, runner, &self.evicting, &mut || {
                result = work.take().map(|work| work())
            })
        };
        IS_INSIDE.set(was_inside);
        self.abandoned.fetch_or(trap.is_some(), SeqCst);
        lock(&self.inside).retain(|&other| other != thread);
        match trap {
            None => Ok(result.expect("the work has returned")),
            Some(trap) => {
                // Either may be half written.
                std::mem::forget((work, result));
                Err(trap)
            }
        }
    }

    /// Takes out each thread that is in trusted code at this moment. One that is in the host's own
    /// code may hold a lock of the host, and is left, so call this until none remains.
    pub(crate) fn evict(&self) {
        self.evicting.store(true, SeqCst);
        lock(&self.inside).iter().for_each(|&thread| catch::interrupt(thread));
    }

    /// Lets threads stay inside again.
    pub(crate) fn stop_evicting(&self) {
        self.evicting.store(false, SeqCst);
    }

    /// Whether a thread that is inside should come out.
    pub(crate) fn is_evicting(&self) -> bool {
        self.evicting.load(SeqCst)
    }

    /// Whether any thread has left frames behind, so that the enclave must be leaked.
    pub(crate) fn has_abandoned(&self) -> bool {
        self.abandoned.load(SeqCst)
    }
}
