//! Turning `SIGSEGV` into a heap's faults.
//!
//! A process has one handler, which gets no argument of ours, so this state has to be static. None
//! of it is in an enclave.

use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};

use libc::{sigaction, siginfo_t, SIGSEGV};
use spin::mutex::SpinMutex;

use crate::{Faults, Touch};

#[derive(Clone, Copy)]
struct Watched {
    start: usize,
    len: usize,
    faults: Faults,
}

/// Held only to copy an entry, which touches no heap, so the handler can take it too.
static WATCHED: SpinMutex<[Option<Watched>; 64]> = SpinMutex::new([None; 64]);
/// The action that ours replaced, once it is installed. No heap is touched under this lock either.
static PREVIOUS: SpinMutex<Option<sigaction>> = SpinMutex::new(None);

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
/// A static, so that it has one address to compare.
static HANDLER: Handler = handle;

pub fn watch(start: usize, len: usize, faults: Faults) -> bool {
    if !install() {
        return false;
    }
    let mut watched = WATCHED.lock();
    let slot = watched.iter_mut().find(|slot| slot.is_none());
    slot.map(|slot| *slot = Some(Watched { start, len, faults })).is_some()
}

pub fn forget(start: usize) {
    let mut watched = WATCHED.lock();
    if let Some(slot) = watched.iter_mut().find(|slot| slot.is_some_and(|it| it.start == start)) {
        *slot = None;
    }
}

/// Puts our handler first, unless it has already replaced a real one. Returns whether it is there.
///
/// Once is not enough: before `main`, Rust's runtime finds no handler, makes its first allocation,
/// and then installs its own over ours. That allocation fits in a page that is always committed.
pub fn install() -> bool {
    let mut previous = PREVIOUS.lock();
    if previous.as_ref().is_some_and(is_handler) {
        return true;
    }
    // SAFETY: zeros are a valid action, and `handle` has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let (mut ours, mut old): (sigaction, sigaction) = (zeroed(), zeroed());
        ours.sa_sigaction = HANDLER as usize;
        // The previous handler may be for a stack that has overflowed.
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        if sigaction(SIGSEGV, &ours, &mut old) == 0 && old.sa_sigaction != ours.sa_sigaction {
            *previous = Some(old);
        }
    }
    previous.is_some()
}

fn is_handler(action: &sigaction) -> bool {
    ![libc::SIG_DFL, libc::SIG_IGN].contains(&action.sa_sigaction)
}

/// Whether the fault was a jump. `context` must be a signal handler's third argument.
#[cfg(target_arch = "x86_64")]
unsafe fn is_fetch(context: *mut c_void) -> bool {
    // SAFETY: that is what the kernel passes there.
    let registers = unsafe { &(*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    registers[libc::REG_ERR as usize] as u32 & crate::pages::INSTRUCTION_FETCH != 0
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn is_fetch(_: *mut c_void) -> bool {
    false
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `info`, and every thread has an `errno`.
    let (address, errno) = unsafe { ((*info).si_addr() as usize, *libc::__errno_location()) };
    let holds_it = |it: &&Watched| address.wrapping_sub(it.start) < it.len;
    let heap = WATCHED.lock().iter().flatten().find(holds_it).copied();
    // SAFETY: a source is forgotten when it is dropped, and nothing may touch its range meanwhile.
    // The previous handler gets the arguments that its flags ask for.
    unsafe {
        if heap
            .is_some_and(|heap| !is_fetch(context) && heap.faults.report(address) == Touch::Served)
        {
            *libc::__errno_location() = errno;
            return;
        }
        let previous = *PREVIOUS.lock();
        match previous.filter(is_handler) {
            Some(it) if it.sa_flags & libc::SA_SIGINFO != 0 => {
                transmute::<usize, Handler>(it.sa_sigaction)(signal, info, context)
            }
            Some(it) => transmute::<usize, unsafe extern "C" fn(c_int)>(it.sa_sigaction)(signal),
            None => {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
}
