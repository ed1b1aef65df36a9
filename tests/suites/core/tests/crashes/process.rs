//! A host that exits, forks, takes signals or loses its standard error while enclaves are loaded.

use std::fs::File;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{env, fs, process, thread};

use fastsgx::{Cause, Error};
use fastsgx_host::{Error as HostError, Runtime};
use test_helpers::{assert_says, in_child, os, patient, run_child, until};

use crate::load;

#[test]
fn the_process_exits_with_its_own_status_whatever_its_workers_are_doing() {
    let test = "process::the_process_exits_with_its_own_status_whatever_its_workers_are_doing";
    for state in ["spinning", "asleep", "busy", "stuck", "called"].repeat(2) {
        let child = run_child(test, &[("STATE", state)], || {
            let runtime =
                Runtime::builder().shutdown_timeout(Duration::from_millis(20)).build().unwrap();
            let (enclave, actor) = load(&runtime);
            let keep_busy = || {
                let received = enclave.stats().received;
                actor.churn().tell().unwrap();
                until("the handler has begun", || enclave.stats().received > received);
            };
            match &*env::var("STATE").unwrap() {
                "asleep" => until("the worker sleeps", || enclave.stats().sleeps > 0),
                "busy" => keep_busy(),
                "stuck" => {
                    keep_busy();
                    assert!(matches!(runtime.shutdown(), Err(HostError::Stuck(_))));
                }
                "called" => drop(thread::spawn(move || while actor.echo(1).wait().is_ok() {})),
                _ => {}
            }
            process::exit(42);
        });
        let child = child.expect("the child has exited");
        assert_eq!(child.status.code(), Some(42), "{state}: {}", child.status);
        assert!(!String::from_utf8_lossy(&child.stderr).contains("error"), "{state}");
    }
}

#[test]
fn the_child_of_a_fork_is_refused_and_exits_cleanly_and_the_parent_goes_on() {
    in_child(
        "process::the_child_of_a_fork_is_refused_and_exits_cleanly_and_the_parent_goes_on",
        || {
            let runtime = patient().build().unwrap();
            let (enclave, actor) = load(&runtime);
            let mut worker = runtime.worker().unwrap();
            // SAFETY: the C library keeps `malloc` usable in the child, which never returns from here.
            let child = unsafe { libc::fork() };
            if child == 0 {
                // SAFETY: this only sets a timer, which ends a child that hangs.
                unsafe { libc::alarm(30) };
                let checks = catch_unwind(AssertUnwindSafe(move || {
                    let lost = Err(Error::Closed { to: enclave.id().into(), cause: Cause::Lost });
                    assert_eq!(actor.keep_blocks(1, 1).tell(), lost);
                    assert_eq!(actor.echo(1).wait().map(drop), lost);
                    assert_eq!(worker.send(enclave.id(), 0, 0), lost);
                    assert_says(enclave.status().unwrap_err(), &["fork"]);
                    assert_says(runtime.load(&crashing_enclave::ENCLAVE).unwrap_err(), &["fork"]);
                    assert_says(runtime.worker().unwrap_err(), &["fork"]);
                    enclave.unload().unwrap();
                    drop((actor, worker, enclave, runtime));
                    load(&patient().build().unwrap());
                }));
                process::exit(if checks.is_ok() { 42 } else { 1 });
            }
            let mut status = 0;
            // SAFETY: `status` is ours to write.
            assert_eq!(unsafe { libc::waitpid(child, &mut status, 0) }, child);
            assert_eq!(
                process::ExitStatus::from_raw(status).code(),
                Some(42),
                "status {status:#x}"
            );
            assert_eq!(actor.echo(2).wait(), Ok(2));
            runtime.shutdown().unwrap();
        },
    );
}

static HANDLED: AtomicU64 = AtomicU64::new(0);

/// As a profiler's does, it uses thread-local storage and some stack.
extern "C" fn count(_: libc::c_int) {
    thread_local!(static MINE: AtomicU64 = const { AtomicU64::new(0) });
    black_box([0_u8; 4096]);
    MINE.with(|mine| mine.fetch_add(1, SeqCst));
    HANDLED.fetch_add(1, SeqCst);
}

fn handle(signal: libc::c_int, handler: usize, flags: libc::c_int) {
    // SAFETY: a `sigaction` is plain data, and each test's handler has the type that its flags say.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler, flags);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

#[test]
fn signals_to_every_thread_change_nothing() {
    in_child("process::signals_to_every_thread_change_nothing", || {
        // With no `SA_RESTART`, system calls are interrupted.
        handle(libc::SIGPROF, count as *const () as usize, 0);
        let runtime = patient().build().unwrap();
        let [(_, served), (entered, by_fallback)] = [(); 2].map(|()| load(&runtime));
        entered.set_workers(0..=0).unwrap();
        entered.set_fallback(true);
        let callers = [served, by_fallback].map(|actor| {
            thread::spawn(move || {
                while HANDLED.load(SeqCst) < 2000 {
                    assert_eq!(actor.recurse(180).wait(), Ok(180));
                }
            })
        });
        while !callers.iter().all(|caller| caller.is_finished()) {
            for task in fs::read_dir("/proc/self/task").unwrap() {
                let thread: i32 = task.unwrap().file_name().to_str().unwrap().parse().unwrap();
                // SAFETY: this sends one of our own threads a signal that has a handler.
                unsafe { libc::syscall(libc::SYS_tgkill, process::id(), thread, libc::SIGPROF) };
            }
            thread::sleep(Duration::from_micros(100));
        }
        callers.into_iter().for_each(|caller| caller.join().unwrap());
        runtime.shutdown().unwrap();
    });
}

#[test]
fn a_fault_of_the_host_itself_still_reaches_the_handler_that_was_there() {
    fn descend(depth: u64) -> u64 {
        if black_box(depth) == u64::MAX {
            0
        } else {
            black_box(descend(depth + 1)) + 1
        }
    }
    let test = "process::a_fault_of_the_host_itself_still_reaches_the_handler_that_was_there";
    let child = run_child(test, &[], || {
        os::forbid_core_dumps();
        let runtime = patient().build().unwrap();
        let _loaded = load(&runtime);
        thread::spawn(|| descend(0)).join().unwrap();
    });
    let child = child.expect("the child has been killed");
    assert_eq!(child.status.signal(), Some(libc::SIGABRT));
    assert_says(String::from_utf8_lossy(&child.stderr), &["has overflowed its stack"]);
}

#[test]
fn a_crash_reporter_that_runs_once_still_does() {
    extern "C" fn report(_: libc::c_int, _: *mut libc::siginfo_t, _: *mut libc::c_void) {
        if HANDLED.fetch_add(1, SeqCst) != 0 {
            os::exit(1);
        }
    }
    let child = run_child("process::a_crash_reporter_that_runs_once_still_does", &[], || {
        os::forbid_core_dumps();
        handle(libc::SIGSEGV, report as *const () as usize, libc::SA_SIGINFO | libc::SA_RESETHAND);
        let runtime = patient().build().unwrap();
        let _loaded = load(&runtime);
        // SAFETY: none. The fault is what is tested.
        unsafe { black_box(4096 as *mut u64).write_volatile(1) };
    });
    assert_eq!(child.expect("the child has been killed").status.signal(), Some(libc::SIGSEGV));
}

/// Makes the runtime print both a warning and an error.
fn load_and_crash() {
    let runtime = patient().build().unwrap();
    let (enclave, actor) = load(&runtime);
    assert_says(actor.recurse(u32::MAX).wait().unwrap_err(), &["`stack`"]);
    enclave.unload().unwrap();
}

#[test]
fn a_full_standard_error_changes_nothing() {
    in_child("process::a_full_standard_error_changes_nothing", || {
        let full = File::options().write(true).open("/dev/full").unwrap();
        // SAFETY: nothing owns descriptor 2.
        assert_eq!(unsafe { libc::dup2(full.as_raw_fd(), 2) }, 2);
        load_and_crash();
    });
}

#[test]
fn a_closed_standard_error_changes_nothing() {
    in_child("process::a_closed_standard_error_changes_nothing", || {
        // SAFETY: nothing owns descriptor 2, and `std` allows for its being closed.
        assert_eq!(unsafe { libc::close(2) }, 0);
        load_and_crash();
    });
}
