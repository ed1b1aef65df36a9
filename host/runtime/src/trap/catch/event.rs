//! Deciding whether trusted code has caused a signal, and abandoning that code if it has.
//!
//! This runs in a signal handler. It must not touch thread-local storage unless the call is an
//! embedded one.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::OnceLock;

use fastsgx::Cause;
use libc::{siginfo_t, ucontext_t, REG_EFL, REG_RAX, REG_RBP, REG_RIP, REG_RSP};
use libc::{SIGABRT, SIGSEGV, SIGTRAP};

use super::super::{Runner, Stack, Trap};
use super::signals::EVICT;
use super::stepping::Stepping;
use super::{fastsgx_trap_return, Call, SAVED_BYTES};
use crate::heap_limit;
use crate::os::host_code;

/// The bits of `RFLAGS` that make the CPU trap after each instruction, and copy backwards.
const SINGLE_STEP: usize = 1 << 8;
const DIRECTION: usize = 1 << 10;
/// The code of a `SIGSEGV` for a page that is mapped, but protected.
const SEGV_ACCERR: c_int = 2;

/// A fault this near the stack pointer is the stack's. Stack probes touch every page.
const NEAR: usize = 8 << 10;
/// Intel's loader never goes this far below the frame that called it.
const LOADER_STACK: usize = 32 << 10;

const ENCLU: &[u8] = &[0x0f, 0x01, 0xd7];
const ERESUME: usize = 3;
const SYSCALL: &[u8] = &[0x0f, 0x05];
/// `mov qword ptr [rsp], 0`, with which a function touches each page of a large frame.
const STACK_PROBE: &[u8] = &[0x48, 0xc7, 0x04, 0x24, 0, 0, 0, 0];

/// Whose a signal is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It has been dealt with.
    Taken,
    /// It is for the handler that was there before ours.
    Foreign,
    /// It is a crash, unless that handler mends it, as the host's allocator does if it commits pages
    /// when they are first touched.
    CrashUnlessMended,
}

/// A signal, and the state of the thread that it interrupted.
pub(super) struct Event {
    signal: c_int,
    code: c_int,
    /// Whether a thread of this process sent it to this thread.
    from_here: bool,
    address: usize,
    context: *mut ucontext_t,
}

impl Event {
    /// # Safety
    ///
    /// These must be the arguments of a signal handler, which the result must not outlive.
    pub(super) unsafe fn new(signal: c_int, info: *mut siginfo_t, context: *mut c_void) -> Self {
        // SAFETY: the kernel has filled it in, and `si_pid` is read only where it is set.
        unsafe {
            let (code, address) = ((*info).si_code, (*info).si_addr() as usize);
            let from_here = code == libc::SI_TKILL && (*info).si_pid() == libc::getpid();
            Self { signal, code, from_here, address, context: context.cast() }
        }
    }

    /// Whether the CPU raised it, as opposed to a process sending it.
    pub(super) fn is_fault(&self) -> bool {
        self.code > 0
    }

    pub(super) fn is_eviction(&self) -> bool {
        self.signal == EVICT && self.from_here
    }

    fn get(&self, register: c_int) -> usize {
        // SAFETY: the context is the handler's own until it returns.
        unsafe { (*self.context).uc_mcontext.gregs[register as usize] as usize }
    }

    fn set(&self, register: c_int, value: usize) {
        // SAFETY: as in `get`.
        unsafe { (*self.context).uc_mcontext.gregs[register as usize] = value as _ }
    }

    /// Whether the next instruction is `bytes`. The thread must not have faulted in fetching it.
    fn is_at(&self, bytes: &[u8]) -> bool {
        let next = self.get(REG_RIP) as *const u8;
        // SAFETY: a byte is read only if those before it show that the instruction goes on.
        bytes.iter().enumerate().all(|(index, &byte)| unsafe { *next.add(index) == byte })
    }

    /// Deals with the signal if `call` has caused it.
    pub(super) fn judge(&self, call: &Call<'_>) -> Verdict {
        let evict = self.is_eviction() && call.evicting.load(SeqCst);
        let trap = match call.runner {
            _ if evict && (call.may_leave.get() || self.is_in_trusted_code(call)) => Trap::Evicted,
            _ if self.signal == EVICT => return Verdict::Foreign,
            Runner::Embedded(stack) => return self.judge_embedded(call, stack),
            Runner::Loader | Runner::LoaderOnCallersThread => return Verdict::Foreign,
            _ if !self.is_fault() || !self.is_in_trusted_code(call) => return Verdict::Foreign,
            _ if self.signal == SIGSEGV && self.address.abs_diff(self.get(REG_RSP)) < NEAR => {
                Trap::Crashed(Cause::StackOverflow)
            }
            Runner::Simulator => Trap::Crashed(Cause::Crashed),
            Runner::SimulatorWithHandlers => return Verdict::Foreign,
        };
        self.abandon(call, trap)
    }

    fn judge_embedded(&self, call: &Call<'_>, stack: &Stack) -> Verdict {
        // With no room for another handler's frame, the kernel sends a `SIGSEGV` of its own.
        let by_kernel = self.code == libc::SI_KERNEL;
        let address = if by_kernel { self.get(REG_RSP).wrapping_sub(NEAR) } else { self.address };
        let cause = match self.signal {
            SIGABRT if self.from_here && heap_limit::has_run_out() => Cause::OutOfMemory,
            SIGTRAP => return self.step(call),
            _ if !self.is_fault() => return Verdict::Foreign,
            SIGSEGV if stack.overflow().contains(&address) => return self.overflow(call, stack),
            SIGSEGV if self.code == SEGV_ACCERR => {
                let fault = Some((self.get(REG_RIP), address));
                if call.last_fault.replace(fault) != fault {
                    return Verdict::CrashUnlessMended;
                }
                Cause::Crashed
            }
            _ => Cause::Crashed,
        };
        self.abandon(call, Trap::Crashed(cause))
    }

    fn overflow(&self, call: &Call<'_>, stack: &Stack) -> Verdict {
        // One large frame is no recursion, and there is nothing to wait for.
        let large_frame = self.is_in_trusted_code(call) && self.is_at(STACK_PROBE);
        if large_frame || call.in_reserve.replace(true) || stack.open(stack.reserve()).is_err() {
            return self.abandon(call, Trap::Crashed(Cause::StackOverflow));
        }
        // A thread that is printing a backtrace will end its enclave for another reason.
        if !is_printing_failure() {
            call.stepping.set(Some(Stepping::new(stack.usable().start)));
            self.set(REG_EFL, self.get(REG_EFL) | SINGLE_STEP);
        }
        Verdict::Taken
    }

    fn step(&self, call: &Call<'_>) -> Verdict {
        let Some(mut stepping) = call.stepping.get() else { return Verdict::Foreign };
        if is_printing_failure() {
            call.stepping.set(None);
            self.set(REG_EFL, self.get(REG_EFL) & !SINGLE_STEP);
            return Verdict::Taken;
        }
        // `std` makes its system calls through the C library. One in the program itself is ours, and
        // may be a sleep that never ends.
        let stop = match self.is_in_trusted_code(call) {
            true => {
                stepping.should_stop(self.get(REG_RSP), self.get(REG_RIP)) || self.is_at(SYSCALL)
            }
            false => stepping.should_stop_in_library(),
        };
        if stop {
            return self.abandon(call, Trap::Crashed(Cause::StackOverflow));
        }
        call.stepping.set(Some(stepping));
        Verdict::Taken
    }

    /// Whether the thread is clear of the loader, the C library and this crate's own locks. Embedded,
    /// it may still be in a part of the host that trusted code has called, such as a logger.
    fn is_in_trusted_code(&self, call: &Call<'_>) -> bool {
        // SAFETY: as in `get`.
        let (stack_pointer, signal_stack) =
            (self.get(REG_RSP), unsafe { (*self.context).uc_stack });
        if stack_pointer.wrapping_sub(signal_stack.ss_sp as usize) < signal_stack.ss_size {
            return false;
        }
        if let Runner::Embedded(_) = call.runner {
            let ours = OWN_CODE.get().is_some_and(|code| code.contains(&self.get(REG_RIP)));
            return ours && !host_code::is_running() && !is_printing_failure();
        }
        // A simulated enclave shows its own stack pointer. A real one shows the host's, and has the
        // thread about to resume it.
        call.frame.get().wrapping_sub(stack_pointer) > LOADER_STACK
            || (!self.is_fault() && self.get(REG_RAX) == ERESUME && self.is_at(ENCLU))
    }

    /// Has the thread return from `call` as soon as the handler returns.
    pub(super) fn abandon(&self, call: &Call<'_>, trap: Trap) -> Verdict {
        if !matches!(call.runner, Runner::Embedded(_)) {
            // SAFETY: a call is found only on its own thread.
            unsafe { call.thread_block.restore() };
        }
        // The first reason stands, and with no frame no later signal is taken for this call.
        let overflow = call.stepping.get().map(|_| Trap::Crashed(Cause::StackOverflow));
        call.trap.set(overflow.or(Some(trap)));
        let frame = call.frame.replace(0);
        self.set(REG_RBP, frame);
        self.set(REG_RSP, frame - SAVED_BYTES);
        self.set(REG_RIP, fastsgx_trap_return as *const () as usize);
        self.set(REG_EFL, self.get(REG_EFL) & !(SINGLE_STEP | DIRECTION));
        Verdict::Taken
    }
}

/// `std` does that under a lock, which every later panic needs.
fn is_printing_failure() -> bool {
    std::thread::panicking() || heap_limit::is_aborting()
}

static OWN_CODE: OnceLock<Range<usize>> = OnceLock::new();

/// Must come before the first embedded call, since a signal handler cannot do it.
pub(super) fn find_own_code() {
    OWN_CODE.get_or_init(own_code);
}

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
