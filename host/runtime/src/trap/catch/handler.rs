//! The signal handler. It takes what trusted code has caused, and passes every other signal on to
//! the handler that was there before.

use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::{null, null_mut};
use std::sync::{Once, OnceLock};

use fastsgx::Cause;
use libc::{siginfo_t, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP, SIG_DFL, SIG_IGN};

use super::super::{Runner, Trap};
use super::event::{self, Event, Verdict};
use super::signals::EVICT;
use super::table;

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
            event::find_own_code();
            install::<0>(&[SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT]);
        }
        Runner::Simulator | Runner::SimulatorWithHandlers => {
            install::<1>(&[SIGSEGV, SIGBUS, SIGILL, SIGFPE])
        }
        Runner::Loader | Runner::LoaderOnCallersThread => {}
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
                let (mut ours, previous): (libc::sigaction, _) = (zeroed(), action(signal));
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

fn action(signal: c_int) -> libc::sigaction {
    // SAFETY: a `sigaction` is plain data, and this changes nothing.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action
    }
}

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

unsafe extern "C" fn handle<const LAYER: usize>(
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
) {
    let Some(previous) = LAYERS[LAYER].previous[signal as usize].get() else { return };
    // SAFETY: these are the kernel's arguments, and the previous handler is called with the type that
    // its flags say.
    unsafe {
        let event = Event::new(signal, info, context);
        let pass_on = || {
            if previous.sa_flags & libc::SA_RESETHAND != 0 {
                libc::signal(signal, SIG_DFL);
            }
            match previous.sa_sigaction {
                SIG_IGN if !event.is_fault() => {}
                SIG_DFL | SIG_IGN => {
                    // It is delivered once this handler has returned, with the registers of the fault.
                    libc::signal(signal, SIG_DFL);
                    libc::raise(signal);
                }
                handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                    transmute::<usize, Handler>(handler)(signal, info, context)
                }
                handler => transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
            }
        };
        let verdict = table::with_own(|call| (call.frame.get() != 0).then(|| event.judge(call)));
        match verdict.flatten().unwrap_or(Verdict::Foreign) {
            Verdict::Taken => {}
            // It was too early, or came just after its thread had come out.
            Verdict::Foreign if event.is_eviction() => {}
            Verdict::Foreign => pass_on(),
            Verdict::CrashUnlessMended => {
                let before = action(signal);
                pass_on();
                // A handler declines by restoring the default, and perhaps raising the signal again.
                if action(signal).sa_sigaction == SIG_DFL {
                    // Ignoring a signal discards one that is pending.
                    libc::signal(signal, SIG_IGN);
                    libc::sigaction(signal, &before, null_mut());
                    table::with_own(|call| event.abandon(call, Trap::Crashed(Cause::Crashed)));
                }
            }
        }
    }
}
