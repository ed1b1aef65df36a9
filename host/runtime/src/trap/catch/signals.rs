//! The signals that a thread takes while it is in trusted code, and the stack that it takes them on.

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

/// Puts the thread's signal mask and signal stack back when it is dropped.
pub(super) struct Prepared {
    /// Only if it has been changed.
    mask: Option<libc::sigset_t>,
    /// Only for a thread that had none.
    stack: Option<Stack>,
}

/// Keeps the host's handlers out of an enclave, where the simulator would run them on its stack with
/// no thread-local storage. An embedded worker is an ordinary thread, which a profiler may sample. So is
/// a caller on hardware.
pub(super) fn prepare_thread(runner: Runner<'_>) -> Prepared {
    // SAFETY: these types are plain data, and the calls change only this thread's signal state. The
    // stack stays mapped until it has been disabled.
    unsafe {
        let (mut set, mut mask) = (zeroed(), zeroed());
        let is_changed = if let Runner::Embedded(_) | Runner::LoaderOnCallersThread = runner {
            OWN.into_iter().for_each(|signal| _ = libc::sigaddset(&mut set, signal));
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, &mut mask);
            OWN.into_iter().any(|signal| libc::sigismember(&mask, signal) != 0)
        } else {
            libc::sigfillset(&mut set);
            OWN.into_iter().for_each(|signal| _ = libc::sigdelset(&mut set, signal));
            libc::pthread_sigmask(libc::SIG_SETMASK, &set, &mut mask);
            true
        };

        // Rust takes a thread's signal stack away before its thread-locals are dropped, so this asks every time.
        let mut present: libc::stack_t = zeroed();
        libc::sigaltstack(null(), &mut present);
        let has_none = present.ss_flags & libc::SS_DISABLE != 0;
        let stack = has_none.then(|| Stack::new(64 << 10).ok()).flatten();
        if let Some(bytes) = stack.as_ref().map(Stack::usable) {
            let ours = libc::stack_t { ss_sp: bytes.start as _, ss_flags: 0, ss_size: bytes.len() };
            libc::sigaltstack(&ours, null_mut());
        }
        Prepared { mask: is_changed.then_some(mask), stack }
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
            if let Some(mask) = &self.mask {
                libc::pthread_sigmask(libc::SIG_SETMASK, mask, null_mut());
            }
        }
    }
}
