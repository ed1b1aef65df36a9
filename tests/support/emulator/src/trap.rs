//! Going in and out of an enclave, by the signal that `ENCLU` or a fault raises.
//!
//! Inside, FS points at the enclave's thread data, as it does on hardware, so nothing of the host's
//! may run there. Every signal that we do not catch is therefore blocked until the thread comes out.
//! The handler finds its [`Thread`] at the bottom of its own stack, and first restores FS.

use std::arch::{asm, naked_asm};
use std::cell::{Cell, UnsafeCell};
use std::ffi::c_int;
use std::mem::{zeroed, MaybeUninit};
use std::ptr::null_mut;

use libc::{siginfo_t, ucontext_t, REG_ERR, REG_RIP, REG_TRAPNO};

use crate::memory::Fault;
use crate::signals::{self, pass_on, CAUGHT};
use crate::thread::{may_be_enclu, Registers, Side, Thread, EENTER, EEXIT, ENCLU, ERESUME};

const STACK_BYTES: usize = 128 << 10;
/// Tells our signal stacks from the host's own.
const MARK: u64 = u64::from_le_bytes(*b"emulator");

/// Installs the handler, or says why this machine cannot run the emulation.
pub fn install() -> Result<(), &'static str> {
    const FSGSBASE: u64 = 2;
    // SAFETY: this takes no pointer.
    let sets_fs = unsafe { libc::getauxval(libc::AT_HWCAP2) } & FSGSBASE != 0;
    if !sets_fs || !is_x86_feature_detected!("avx") {
        return Err("it needs a CPU with AVX and FSGSBASE, and Linux 5.9 or later");
    }
    signals::install(on_signal);
    Ok(())
}

/// The stack on which a TCS's signals are handled.
pub struct SignalStack(Box<UnsafeCell<MaybeUninit<[u64; STACK_BYTES / 8]>>>);

// SAFETY: only the host thread that has taken the TCS uses it.
unsafe impl Sync for SignalStack {}

impl SignalStack {
    pub fn new() -> Self {
        // SAFETY: the contents may be uninitialized.
        Self(unsafe { Box::new_uninit().assume_init() })
    }
}

/// The bottom of a [`SignalStack`]. It points to nothing on the host's stack, since a handler of the
/// host may abandon an ecall. The enclave is then never freed.
#[repr(C)]
struct Ecall<'a> {
    mark: u64,
    thread: &'a Thread,
    /// While the thread is inside, what it gets back when it leaves.
    host: Cell<Option<Host>>,
}

#[derive(Clone, Copy)]
struct Host {
    segments: [u64; 2],
    blocked_signals: u64,
}

/// Why a thread is back in the host.
pub enum Exit {
    /// It could not enter, because the enclave or its TCS is gone, or no frame is free.
    Refused,
    Faulted,
    Left {
        reason: i32,
        word: u64,
    },
}

pub enum Next {
    /// Enter again, with this command and its argument.
    Enter(i64, u64),
    /// Continue from the fault.
    Resume,
    Return,
}

type OnExit<'a> = &'a mut dyn FnMut(Exit) -> Next;

/// Enters the enclave, and calls `on_exit` at each exit until that says to return.
pub fn enter(thread: &Thread, command: i64, argument: u64, mut on_exit: OnExit<'_>) {
    let bottom = thread.signal_stack.0.get().cast::<Ecall<'_>>();
    let stack = libc::stack_t { ss_sp: bottom.cast(), ss_flags: 0, ss_size: STACK_BYTES };
    // SAFETY: this host thread has the TCS, and so its stack, and is outside. `cross` keeps every
    // register that a function must keep.
    unsafe {
        bottom.write(Ecall { mark: MARK, thread, host: Cell::new(None) });
        let (mut host_stack, mut caught, mut blocked) = zeroed();
        assert_eq!(libc::sigaltstack(&stack, &mut host_stack), 0);
        for signal in CAUGHT {
            libc::sigaddset(&mut caught, signal);
        }
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &caught, &mut blocked);
        cross(command, argument, thread.address, &mut on_exit);
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, null_mut());
        libc::sigaltstack(&host_stack, null_mut());
    }
}

/// The loop around `ENCLU`. An ocall's arguments lie below this frame, where the enclave has moved
/// the stack pointer, so each exit is served by a call from here and not by a return.
#[unsafe(naked)]
unsafe extern "C" fn cross(command: i64, argument: u64, tcs: u64, on_exit: &mut OnExit<'_>) {
    naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "push rbx; push r12; push r13; push r14; push r15",
        "push rdx", // The TCS, at rbp - 48.
        "push rcx", // `on_exit`, at rbp - 56.
        "mov eax, {EENTER}",
        "2:",
        "mov rbx, [rbp - 48]",
        "enclu",
        "mov rbx, rsp",
        "and rsp, -16",
        "push rbx; push rsi; push rdi; push rax",
        "mov rdi, rsp",
        "mov rsi, [rbp - 56]",
        "call {serve}",
        "pop rax; pop rdi; pop rsi; pop rsp",
        "test eax, eax",
        "jnz 2b",
        "lea rsp, [rbp - 40]",
        "pop r15; pop r14; pop r13; pop r12; pop rbx",
        "pop rbp",
        "ret",
        EENTER = const EENTER,
        serve = sym serve,
    )
}

/// Replaces RAX, RDI and RSI of an exit with those of the next entry. RAX is 0 if there is none.
extern "C" fn serve(registers: &mut [u64; 3], on_exit: &mut OnExit<'_>) {
    let [leaf, reason, word] = *registers;
    let exit = match leaf as u32 {
        EEXIT => Exit::Left { reason: reason as i32, word },
        ERESUME => Exit::Faulted,
        _ => Exit::Refused,
    };
    *registers = match on_exit(exit) {
        Next::Enter(command, argument) => [EENTER.into(), command as u64, argument],
        Next::Resume => [ERESUME.into(), 0, 0],
        Next::Return => [0; 3],
    };
}

fn segments() -> [u64; 2] {
    let (fs, gs);
    // SAFETY: `install` checked that these instructions are allowed.
    unsafe { asm!("rdfsbase {}", "rdgsbase {}", out(reg) fs, out(reg) gs) };
    [fs, gs]
}

/// # Safety
///
/// No thread-local value may be used until the host's bases are back.
unsafe fn set_segments([fs, gs]: [u64; 2]) {
    // SAFETY: as in `segments`.
    unsafe { asm!("wrfsbase {}", "wrgsbase {}", in(reg) fs, in(reg) gs) };
}

unsafe extern "C" fn on_signal(signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: Linux passes the two records, and the stack that it describes is mapped. A marked one
    // starts with this thread's ecall. Only `handle` uses thread-local values.
    unsafe {
        let stack = (*context).uc_stack;
        if stack.ss_size != STACK_BYTES || stack.ss_sp.cast::<u64>().read_unaligned() != MARK {
            return pass_on(signal, info, context);
        }
        let ecall = &*stack.ss_sp.cast::<Ecall<'_>>();
        if let Some(host) = ecall.host.get() {
            set_segments(host.segments);
        }
        handle(ecall, signal, info, context);
        if ecall.host.get().is_some() {
            set_segments(ecall.thread.segments());
        }
    }
}

/// # Safety
///
/// The arguments must be those of a signal that this thread got during `ecall`.
#[inline(never)]
unsafe fn handle(ecall: &Ecall<'_>, signal: c_int, info: *mut siginfo_t, context: *mut ucontext_t) {
    // SAFETY: the caller vouches for the records. The kernel's mask is the first word of libc's. An
    // instruction that the CPU has decoded is readable.
    unsafe {
        let blocked_signals = (&raw mut (*context).uc_sigmask).cast::<u64>();
        let mut registers = Registers(&mut *context);
        let fault = Fault {
            vector: registers.get(REG_TRAPNO) as u8,
            address: (*info).si_addr() as u64,
            error_code: registers.get(REG_ERR) as u32,
        };
        let was_sent = (*info).si_code <= 0;
        let rip = registers.get(REG_RIP) as *const [u8; 3];
        match ecall.host.get() {
            Some(host) if was_sent || signal == libc::SIGSYS => {
                ecall.thread.interrupt(&mut registers);
                ecall.host.set(None);
                *blocked_signals = host.blocked_signals;
                pass_on(signal, info, context);
            }
            Some(host) => {
                if ecall.thread.trap(&mut registers, fault) == Side::Host {
                    ecall.host.set(None);
                    *blocked_signals = host.blocked_signals;
                }
            }
            None if !was_sent && may_be_enclu(fault) && *rip == ENCLU => {
                if ecall.thread.enter(&mut registers) == Side::Enclave {
                    let host = Host { segments: segments(), blocked_signals: *blocked_signals };
                    ecall.host.set(Some(host));
                    *blocked_signals = CAUGHT.iter().fold(!0, |set, it| set & !(1 << (it - 1)));
                }
            }
            None => pass_on(signal, info, context),
        }
    }
}
