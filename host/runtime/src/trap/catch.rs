//! A call that a signal handler can return from early, on x86-64.

#[path = "catch/event.rs"]
mod event;
#[path = "catch/handler.rs"]
mod handler;
#[path = "catch/signals.rs"]
mod signals;
#[path = "catch/stepping.rs"]
mod stepping;
#[path = "catch/table.rs"]
mod table;

use std::arch::{asm, global_asm};
use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicBool;

use self::stepping::Stepping;
pub(crate) use self::table::forget_threads;
use super::{Runner, Trap};
use crate::os::host_code;

// `fastsgx_trap_call(argument, function, top, frame)` calls `function(argument)`, on the stack that
// ends at `top` unless that is zero. While it does, `*frame` holds its frame pointer. A jump to
// `fastsgx_trap_return` with that value in `rbp` returns from it, whatever the other registers hold.
global_asm!(
    ".pushsection .text.fastsgx_trap_call,\"ax\",@progbits",
    ".globl fastsgx_trap_call, fastsgx_trap_return",
    ".hidden fastsgx_trap_call, fastsgx_trap_return",
    ".type fastsgx_trap_call,@function",
    "fastsgx_trap_call:",
    ".cfi_startproc",
    "push rbp",
    ".cfi_def_cfa_offset 16",
    ".cfi_offset rbp, -16",
    "mov rbp, rsp",
    ".cfi_def_cfa_register rbp",
    "push rbx",
    "push r12",
    "push r13",
    "push r14",
    "push r15",
    ".cfi_offset rbx, -24",
    ".cfi_offset r12, -32",
    ".cfi_offset r13, -40",
    ".cfi_offset r14, -48",
    ".cfi_offset r15, -56",
    "push rcx",
    "mov [rcx], rbp",
    "test rdx, rdx",
    "cmovnz rsp, rdx",
    "call rsi",
    "fastsgx_trap_return:",
    "lea rsp, [rbp - 48]",
    "pop rcx",
    "mov qword ptr [rcx], 0",
    "pop r15",
    "pop r14",
    "pop r13",
    "pop r12",
    "pop rbx",
    "pop rbp",
    ".cfi_def_cfa rsp, 8",
    "ret",
    ".cfi_endproc",
    ".size fastsgx_trap_call, . - fastsgx_trap_call",
    ".popsection",
);

/// What `fastsgx_trap_call` pushes below its frame pointer.
const SAVED_BYTES: usize = 48;

extern "C" {
    fn fastsgx_trap_call(
        argument: *mut c_void,
        function: unsafe extern "C" fn(*mut c_void),
        top: usize,
        frame: *mut usize,
    );
    fn fastsgx_trap_return();
}

/// A call in progress. Only its own thread reaches it, from that thread's signal handlers too.
struct Call<'a> {
    runner: Runner<'a>,
    evicting: &'a AtomicBool,
    /// The frame pointer to return with, or zero outside `fastsgx_trap_call`.
    frame: Cell<usize>,
    thread_block: ThreadBlock,
    /// Set by [`leave_now`].
    may_leave: Cell<bool>,
    /// Whether an embedded thread has been let into its stack's reserve.
    in_reserve: Cell<bool>,
    /// Set once it has overflowed, and is being taken to where it can be stopped.
    stepping: Cell<Option<Stepping>>,
    /// The instruction and the address of the last fault that another handler was asked to mend.
    last_fault: Cell<Option<(usize, usize)>>,
    trap: Cell<Option<Trap>>,
}

/// What thread-local storage is found by. Intel's simulator overwrites it while a thread is inside.
#[derive(Clone, Copy)]
struct ThreadBlock {
    /// Where FS points. The first word there repeats this address, and the second leads to the
    /// table of dynamic thread-local storage.
    address: *mut usize,
    /// The first word of that table.
    generation: usize,
}

impl ThreadBlock {
    fn current() -> Self {
        let address: *mut usize;
        // SAFETY: glibc and musl both lay the block out as above.
        unsafe {
            asm!("mov {}, fs:0", out(reg) address, options(nostack, readonly, preserves_flags));
            Self { address, generation: *(*address.add(1) as *const usize) }
        }
    }

    /// # Safety
    ///
    /// This must be the thread that it was taken on.
    unsafe fn restore(self) {
        const ARCH_SET_FS: libc::c_long = 0x1002;
        // SAFETY: these are this thread's own values. The call cannot fail, so it sets no `errno`.
        unsafe {
            libc::syscall(libc::SYS_arch_prctl, ARCH_SET_FS, self.address);
            *self.address = self.address as usize;
            *(*self.address.add(1) as *mut usize) = self.generation;
        }
    }
}

/// Runs `work` on this thread, whose id is `thread`. Returns why it was abandoned, if it was.
///
/// # Safety
///
/// As for [`Threads::catch`](super::Threads::catch).
pub(super) unsafe fn call(
    thread: libc::pid_t,
    runner: Runner<'_>,
    evicting: &AtomicBool,
    mut work: &mut dyn FnMut(),
) -> Option<Trap> {
    unsafe extern "C" fn run(work: *mut c_void) {
        // SAFETY: this is the pointer made below, whose target outlives the call.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }

    handler::install_for(runner);
    let _signals = signals::prepare_thread(runner);
    let (frame, may_leave, in_reserve, stepping, last_fault, trap) = Default::default();
    let thread_block = ThreadBlock::current();
    let call = Call {
        runner,
        evicting,
        frame,
        thread_block,
        may_leave,
        in_reserve,
        stepping,
        last_fault,
        trap,
    };
    let _listed = table::insert(thread, &call);
    let top = match runner {
        Runner::Embedded(stack) => stack.usable().end,
        _ => 0,
    };
    let work: *mut &mut dyn FnMut() = &mut work;
    // SAFETY: `top` is aligned, and ends a stack that nothing else uses. The function keeps the
    // registers that C's convention has it keep, however it returns.
    unsafe { fastsgx_trap_call(work.cast(), run, top, call.frame.as_ptr()) };
    host_code::reset();
    call.trap.get()
}

/// Has `thread`, which is in a [`call`], see whether it is to be evicted.
pub(super) fn interrupt(thread: libc::pid_t) {
    handler::install_for_eviction();
    // SAFETY: this only sends a signal, which the handler just installed takes.
    unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), thread, signals::EVICT) };
}

/// In an ocall that holds no lock, on a thread that is being evicted: abandons the ecall at once.
pub(crate) fn leave_now() {
    if table::with_own(|call| call.may_leave.set(true)).is_some() {
        interrupt(super::thread_id());
    }
}
