//! Yielding the CPU, and asking the kernel whether another thread took it.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use fastsgx::__private::backend::queue::Yield;

/// A count this recent serves as the count before the next yield, which saves a system call. An older
/// one may have missed a preemption that has nothing to do with that yield.
const RECENT: Duration = Duration::from_micros(100);

/// Asking costs a fifth of a switch. So once this many yields in a row have switched, the kernel is
/// asked about several at a time.
const STREAK: u32 = 4;
const YIELDS_PER_QUESTION: u32 = 16;

/// What this thread knew after its last yield.
#[derive(Clone, Copy)]
struct Last {
    time: Instant,
    /// Its switches when it last asked, and its yields since.
    switches: libc::c_long,
    unasked: u32,
    /// How many answers in a row have shown a switch.
    streak: u32,
}

thread_local! {
    static LAST: Cell<Option<Last>> = const { Cell::new(None) };
}

pub(crate) fn yield_cpu() -> Yield {
    let start = Instant::now();
    let recent = LAST.get().filter(|last| start - last.time < RECENT);
    let mut last =
        recent.unwrap_or_else(|| Last { time: start, switches: switches(), unasked: 0, streak: 0 });
    std::thread::yield_now();
    last.unasked += 1;
    if last.streak < STREAK || last.unasked == YIELDS_PER_QUESTION {
        let now = switches();
        let mostly_switched = 2 * (now - last.switches) > last.unasked.into();
        last.streak = if mostly_switched { last.streak.saturating_add(1) } else { 0 };
        (last.switches, last.unasked) = (now, 0);
    }
    last.time = Instant::now();
    LAST.set(Some(last));
    match last.streak {
        0 => Yield::Alone,
        _ => Yield::Switched(last.time - start),
    }
}

/// How often the kernel has run another thread while this one could have gone on.
fn switches() -> libc::c_long {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call writes only to `usage`, which is all integers and so is valid either way.
    unsafe {
        libc::getrusage(libc::RUSAGE_THREAD, usage.as_mut_ptr());
        usage.assume_init().ru_nivcsw
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
    use std::thread;

    use rustix::thread::{sched_getcpu, sched_setaffinity, CpuSet};

    use super::*;

    #[test]
    fn a_yield_says_whether_another_thread_ran() {
        let start = Instant::now();
        let until = |wanted: fn(Yield) -> bool| {
            while !(0..4).all(|_| wanted(yield_cpu())) {
                assert!(start.elapsed() < Duration::from_secs(30), "no such run of yields");
            }
        };
        until(|outcome| outcome == Yield::Alone);

        let mut cpu = CpuSet::new();
        cpu.set(sched_getcpu());
        sched_setaffinity(None, &cpu).unwrap();
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) && start.elapsed() < Duration::from_secs(31) {
                    thread::yield_now();
                }
            });
            until(|outcome| outcome != Yield::Alone);
            done.store(true, Relaxed);
        });
        until(|outcome| outcome == Yield::Alone);
    }
}
