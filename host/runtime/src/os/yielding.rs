//! Yielding the CPU, and asking the kernel whether another thread took it.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};

use fastsgx::backend::queue::Yield;

/// A count this recent serves as the count before the next yield, which saves a system call. An older
/// one may have missed a preemption that has nothing to do with that yield.
const RECENT: Duration = Duration::from_micros(100);

thread_local! {
    /// This thread's switches after its last yield, and when that was.
    static LAST: Cell<Option<(libc::c_long, Instant)>> = const { Cell::new(None) };
}

pub(crate) fn give_way() -> Yield {
    let start = Instant::now();
    let recent = LAST.get().filter(|&(_, read)| start - read < RECENT);
    let before = recent.map_or_else(switches, |(count, _)| count);
    std::thread::yield_now();
    let (after, end) = (switches(), Instant::now());
    LAST.set(Some((after, end)));
    match after == before {
        true => Yield::Alone,
        false => Yield::Switched(end - start),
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
            while !(0..4).all(|_| wanted(give_way())) {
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
    }
}
