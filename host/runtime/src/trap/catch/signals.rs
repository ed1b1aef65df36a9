//! The signals that a thread takes while it is in trusted code, and the stack that it takes them on.

use std::cell::Cell;
use std::ffi::c_int;
use std::mem::zeroed;
use std::ptr::{null, null_mut};

use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

use super::super::{Runner, Stack};

/// Sent to one thread, to evict it. Like a fault's, it is a signal that no program sends to a whole
/// process, so leaving it unblocked lets none of the host's handlers in.
pub(super) const EVICT: c_int = libc::SIGSYS;

/// Those that a thread raises itself. If one is blocked, it kills the process.
const OWN: [c_int; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, EVICT];

thread_local! {
    /// Whether this thread is known to have a signal stack, as those that Rust starts do.
    static HAS_OWN_STACK: Cell<bool> = const { Cell::new(false) };
}

/// Puts the thread's signal mask and signal stack back when it is dropped.
pub(super) struct Prepared {
    mask: libc::sigset_t,
    /// Only for a thread that had none.
    stack: Option<Stack>,
}

/// Keeps the host's handlers out of an enclave, where the simulator would run them on its stack with
/// no thread-local storage. An embedded worker is an ordinary thread, which a profiler may sample.
pub(super) fn prepare_thread(runner: Runner<'_>) -> Prepared {
    // SAFETY: these types are plain data, and the calls change only this thread's signal state. The
    // stack stays mapped until it has been disabled.
    unsafe {
        let (mut set, mut mask) = (zeroed(), zeroed());
        if let Runner::Embedded(_) = runner {
            OWN.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, &mut mask);
        } else {
            libc::sigfillset(&mut set);
            OWN.into_iter().for_each(|signal| _ = libc::sigdelset(&mut set, signal));
            libc::pthread_sigmask(libc::SIG_SETMASK, &set, &mut mask);
        }

        if !HAS_OWN_STACK.get() {
            let mut present: libc::stack_t = zeroed();
            libc::sigaltstack(null(), &mut present);
            HAS_OWN_STACK.set(present.ss_flags & libc::SS_DISABLE == 0);
        }
        let stack = (!HAS_OWN_STACK.get()).then(|| Stack::new(64 << 10).ok()).flatten();
        if let Some(bytes) = stack.as_ref().map(Stack::usable) {
            let ours = libc::stack_t { ss_sp: bytes.start as _, ss_flags: 0, ss_size: bytes.len() };
            libc::sigaltstack(&ours, null_mut());
        }
        Prepared { mask, stack }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        // SAFETY: as above.
        unsafe {
            if self.stack.is_some() {
                let none =
                    libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
                libc::sigaltstack(&none, null_mut());
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.mask, null_mut());
        }
    }
}
