//! The signals that can reach a thread inside an enclave, and the host's own handlers for them.
//!
//! A real CPU leaves the enclave before any handler runs. So once the emulator has its handler, that
//! stays in place: `sigaction` only records what the host wants, and [`pass_on`] carries it out.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::Once;

use libc::{siginfo_t, ucontext_t, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

/// Those that an instruction raises, which therefore cannot wait.
pub const CAUGHT: [c_int; 6] = [SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP, SIGSYS];

pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut ucontext_t);

static INSTALLED: Once = Once::new();
static HOST: [Action; CAUGHT.len()] = [const { Action::new() }; CAUGHT.len()];

/// Atomic, because handlers both read and change it.
struct Action {
    handler: AtomicUsize,
    flags: AtomicI32,
}

impl Action {
    const fn new() -> Self {
        Self { handler: AtomicUsize::new(libc::SIG_DFL), flags: AtomicI32::new(0) }
    }

    fn of(signal: c_int) -> Option<&'static Self> {
        CAUGHT.iter().position(|&caught| caught == signal).map(|index| &HOST[index])
    }

    /// The handler for a signal that has arrived. The host may have asked for it to run only once.
    fn take_handler(&self) -> usize {
        match self.flags.load(SeqCst) & libc::SA_RESETHAND {
            0 => self.handler.load(SeqCst),
            _ => self.handler.swap(libc::SIG_DFL, SeqCst),
        }
    }

    fn set(&self, action: &libc::sigaction) {
        self.flags.store(action.sa_flags, SeqCst);
        self.handler.store(action.sa_sigaction, SeqCst);
    }
}

extern "C" {
    /// The C library's `sigaction`, by its other name.
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
}

/// Has `handler` take every one of [`CAUGHT`], on the signal stack and with all signals blocked.
pub fn install(handler: Handler) {
    INSTALLED.call_once(|| {
        for (signal, host) in CAUGHT.into_iter().zip(&HOST) {
            // SAFETY: zeros are a valid action, and the handler has the type that the flags state.
            unsafe {
                let (mut ours, mut previous): (libc::sigaction, _) = zeroed();
                ours.sa_sigaction = handler as usize;
                ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
                // Not `sigfillset`, which leaves out the C library's own signals.
                (&raw mut ours.sa_mask).cast::<u64>().write(u64::MAX);
                assert_eq!(__sigaction(signal, &ours, &mut previous), 0);
                host.set(&previous);
            }
        }
    });
}

#[no_mangle]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: each pointer is null or to an action, and zeros are a valid one.
    unsafe {
        let Some(host) = Action::of(signal).filter(|_| INSTALLED.is_completed()) else {
            return __sigaction(signal, new, old);
        };
        let (sa_sigaction, sa_flags) = (host.handler.load(SeqCst), host.flags.load(SeqCst));
        if let Some(new) = new.as_ref() {
            host.set(new);
        }
        if !old.is_null() {
            old.write(libc::sigaction { sa_sigaction, sa_flags, ..zeroed() });
        }
    }
    0
}

/// Does with a signal what the host has asked for.
///
/// # Safety
///
/// The arguments must be those of the signal that is being handled.
pub unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    let handler = Action::of(signal).map_or(libc::SIG_DFL, Action::take_handler);
    // SAFETY: the caller vouches for the records. A handler of one argument ignores the other two.
    unsafe {
        match handler {
            libc::SIG_IGN if (*info).si_code <= 0 => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // It ends the process once this handler has returned.
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            _ => transmute::<*const c_void, Handler>(handler as _)(signal, info, context),
        }
    }
}
