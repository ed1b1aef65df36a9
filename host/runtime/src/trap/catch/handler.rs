//! The signal handler. It takes what trusted code has caused, and passes every other signal on to
//! the handler that was there before.
//!
//! It must not touch thread-local storage unless the call is an embedded one.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ops::Range;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Once, OnceLock};

use fastsgx::Cause;
use libc::{siginfo_t, ucontext_t, REG_EFL, REG_RAX, REG_RBP, REG_RIP, REG_RSP};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};

use super::super::{Runner, Stack, Trap};
use super::signals::EVICT;
use super::{fastsgx_trap_return, table, Call, HOST_CODE, SAVED_BYTES};
use crate::heap_limit;

/// The bits of `RFLAGS` that make the CPU trap after each instruction, and copy backwards.
const SINGLE_STEP: libc::greg_t = 1 << 8;
const DIRECTION: libc::greg_t = 1 << 10;
/// A fault this near the stack pointer is the stack's. Stack probes touch every page.
const NEAR: usize = 8 << 10;
/// Intel's loader never goes this far below the frame that called it.
const LOADER_STACK: usize = 32 << 10;

/// One installation of the handler. The simulator puts its own over whatever it finds, and passes
/// signals down to that, so ours has to go on top a second time and remember a second predecessor.
struct Layer {
    installed: Once,
    previous: [OnceLock<libc::sigaction>; 32],
}

#[allow(clippy::declare_interior_mutable_const)] // It is only there to be repeated.
const UNINSTALLED: Layer = {
    const UNKNOWN: OnceLock<libc::sigaction> = OnceLock::new();
    Layer { installed: Once::new(), previous: [UNKNOWN; 32] }
};
static LAYERS: [Layer; 3] = [UNINSTALLED; 3];

pub(super) fn install_for(runner: Runner<'_>) {
    match runner {
        Runner::Embedded(_) => {
            OWN_CODE.get_or_init(own_code);
            install::<0>(&[SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT]);
        }
        Runner::Simulator | Runner::SimulatorWithHandlers => {
            install::<1>(&[SIGSEGV, SIGBUS, SIGILL, SIGFPE])
        }
        Runner::Loader => {}
    }
}

pub(super) fn install_for_eviction() {
    install::<2>(&[EVICT]);
}

fn install<const LAYER: usize>(signals: &[c_int]) {
    LAYERS[LAYER].installed.call_once(|| {
        for &signal in signals {
            // SAFETY: a `sigaction` is plain data, and the handler has the type that its flag says.
            unsafe {
                let (mut ours, mut previous): (libc::sigaction, _) = (zeroed(), zeroed());
                libc::sigaction(signal, null(), &mut previous);
                LAYERS[LAYER].previous[signal as usize].get_or_init(|| previous);
                ours.sa_sigaction = handle::<LAYER> as *const () as usize;
                ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
                // No eviction may come between deciding on a fault and acting on it.
                ours.sa_mask = previous.sa_mask;
                libc::sigaddset(&mut ours.sa_mask, EVICT);
                libc::sigaction(signal, &ours, null_mut());
            }
        }
    });
}

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

unsafe extern "C" fn handle<const LAYER: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    // SAFETY: the kernel passes both, and they are this handler's alone until it returns.
    let mut event = unsafe {
        let (code, address) = ((*info).si_code, (*info).si_addr() as usize);
        let from_here = code == libc::SI_TKILL && (*info).si_pid() == libc::getpid();
        Event { signal, is_fault: code > 0, from_here, address, context: &mut *context.cast() }
    };
    let taken = table::with_own(|call| call.frame.get() != 0 && event.take(call));
    // An eviction may arrive just after its thread has come out.
    if taken == Some(true) || (signal == EVICT && event.from_here) {
        return;
    }
    let Some(previous) = LAYERS[LAYER].previous[signal as usize].get() else { return };
    // SAFETY: the previous handler is called with the type that its flags say.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if !event.is_fault => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                // It is delivered once this handler has returned, with the registers of the fault.
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                transmute::<usize, Handler>(handler)(signal, info, context)
            }
            handler => {
                if previous.sa_flags & libc::SA_RESETHAND != 0 {
                    libc::signal(signal, libc::SIG_DFL);
                }
                transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal)
            }
        }
    }
}

/// A signal, and the state of the thread that it interrupted.
struct Event<'a> {
    signal: c_int,
    /// Whether the CPU raised it, as opposed to a process sending it.
    is_fault: bool,
    /// Whether a thread of this process sent it to this thread.
    from_here: bool,
    address: usize,
    context: &'a mut ucontext_t,
}

impl Event<'_> {
    fn register(&mut self, name: c_int) -> &mut libc::greg_t {
        &mut self.context.uc_mcontext.gregs[name as usize]
    }

    fn get(&self, name: c_int) -> usize {
        self.context.uc_mcontext.gregs[name as usize] as usize
    }

    /// Deals with the signal if `call` has caused it, and returns whether it has.
    fn take(&mut self, call: &Call<'_>) -> bool {
        let evict = self.signal == EVICT && self.from_here && call.evicting.load(SeqCst);
        let trap = match call.runner {
            _ if evict && (call.may_leave.get() || self.is_in_trusted_code(call)) => Trap::Evicted,
            _ if self.signal == EVICT => return false,
            Runner::Embedded(stack) => return self.take_embedded(call, stack),
            Runner::Loader => return false,
            _ if !self.is_fault || !self.is_in_trusted_code(call) => return false,
            _ if self.signal == SIGSEGV && self.address.abs_diff(self.get(REG_RSP)) < NEAR => {
                Trap::Crashed(Cause::StackOverflow)
            }
            Runner::Simulator => Trap::Crashed(Cause::Crashed),
            Runner::SimulatorWithHandlers => return false,
        };
        self.abandon(call, trap);
        true
    }

    fn take_embedded(&mut self, call: &Call<'_>, stack: &Stack) -> bool {
        // With no room for another handler's frame, the kernel sends this signal with no address.
        let address = if self.address == 0 { self.get(REG_RSP) - NEAR } else { self.address };
        let trap = match self.signal {
            SIGABRT if self.from_here && heap_limit::was_refused() => {
                Trap::Crashed(Cause::OutOfMemory)
            }
            SIGTRAP => match call.pending.get() {
                Some(trap) if self.is_in_trusted_code(call) => trap,
                pending => return pending.is_some(),
            },
            _ if !self.is_fault => return false,
            SIGSEGV if stack.overflow().contains(&address) => {
                let trap = Trap::Crashed(Cause::StackOverflow);
                let ending = std::thread::panicking() || heap_limit::is_aborting();
                let go_on = ending || !self.is_in_trusted_code(call);
                if go_on
                    && stack.reserve().contains(&address)
                    && stack.open(stack.reserve()).is_ok()
                {
                    // The thread may be in `malloc`, holding a lock that the host needs. So it runs
                    // on, with a `SIGTRAP` after each instruction, until it is out again.
                    if !ending {
                        call.pending.set(Some(trap));
                        *self.register(REG_EFL) |= SINGLE_STEP;
                    }
                    return true;
                }
                trap
            }
            _ => Trap::Crashed(Cause::Crashed),
        };
        self.abandon(call, trap);
        true
    }

    /// Whether the thread was in trusted code, where it holds no lock of the host or of a library.
    fn is_in_trusted_code(&self, call: &Call<'_>) -> bool {
        let (stack_pointer, signal_stack) = (self.get(REG_RSP), self.context.uc_stack);
        if stack_pointer.wrapping_sub(signal_stack.ss_sp as usize) < signal_stack.ss_size {
            return false;
        }
        if let Runner::Embedded(_) = call.runner {
            let ours = OWN_CODE.get().is_some_and(|code| code.contains(&self.get(REG_RIP)));
            return ours && !HOST_CODE.get() && !std::thread::panicking();
        }
        // A simulated enclave shows its own stack pointer. A real one shows the host's, and has the
        // thread about to resume it.
        call.frame.get().wrapping_sub(stack_pointer) > LOADER_STACK || self.is_about_to_resume()
    }

    fn is_about_to_resume(&self) -> bool {
        const ERESUME: usize = 3;
        const ENCLU: [u8; 3] = [0x0f, 0x01, 0xd7];
        let next = self.get(REG_RIP) as *const u8;
        // SAFETY: the thread was stopped between instructions, not by a fault, so the next one can be
        // read. A byte is read only if those before it show that the instruction goes on.
        let matches = |place: usize| unsafe { *next.add(place) == ENCLU[place] };
        !self.is_fault && self.get(REG_RAX) == ERESUME && (0..ENCLU.len()).all(matches)
    }

    /// Has the thread return from `call` as soon as this handler returns.
    fn abandon(&mut self, call: &Call<'_>, trap: Trap) {
        if !matches!(call.runner, Runner::Embedded(_)) {
            // SAFETY: a call is found only on its own thread.
            unsafe { call.thread_block.restore() };
        }
        // The first reason stands, and with no frame no later signal is taken for this call.
        call.trap.set(call.pending.get().or(Some(trap)));
        let frame = call.frame.replace(0);
        *self.register(REG_RBP) = frame as _;
        *self.register(REG_RSP) = (frame - SAVED_BYTES) as _;
        *self.register(REG_RIP) = fastsgx_trap_return as *const () as _;
        *self.register(REG_EFL) &= !(SINGLE_STEP | DIRECTION);
    }
}

static OWN_CODE: OnceLock<Range<usize>> = OnceLock::new();

/// The segment that holds this crate's code, and so the trusted crates' code.
fn own_code() -> Range<usize> {
    unsafe extern "C" fn look(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the dynamic linker passes an object with so many headers, and `found` as it got it.
        unsafe {
            let headers =
                std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into());
            for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
                let start = ((*object).dlpi_addr + header.p_vaddr) as usize;
                let segment = start..start + header.p_memsz as usize;
                if segment.contains(&(own_code as *const () as usize)) {
                    *found.cast::<Range<usize>>() = segment;
                }
            }
        }
        0
    }
    let mut found = 0..0_usize;
    // SAFETY: `look` takes its last argument for what it is.
    unsafe { libc::dl_iterate_phdr(Some(look), (&mut found as *mut Range<usize>).cast()) };
    found
}
