//! Faults that a heap serves, and those that must still end the process.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::Barrier;
use std::{env, thread};

use fastsgx_heap::__private::PAGE;
use fastsgx_heap::{Error, Heap, Mmap, Policy};

use crate::rig::{started, Block, Host, MIB, ON_ALLOCATION, ON_TOUCH};

/// Runs `body` in a process of its own, and returns the signal that ended it and what it printed.
pub fn alone(body: impl FnOnce()) -> (Option<i32>, String) {
    const MARK: &str = "HEAP_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        // SAFETY: these take plain values. The first keeps core files away, and the second is the
        // deadline.
        unsafe { (libc::prctl(libc::PR_SET_DUMPABLE, 0), libc::alarm(120)) };
        body();
        eprint!("survived");
        std::process::exit(0);
    }
    let mut child = Command::new(env::current_exe().unwrap());
    child.env(MARK, "1").args(["--nocapture", "--exact", thread::current().name().unwrap()]);
    let output = child.output().unwrap();
    (output.status.signal(), String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn assert_faults_at_the_end(body: impl FnOnce()) {
    assert_eq!(alone(body), (Some(libc::SIGSEGV), "ready".into()));
}

fn touch_a_released_page(policy: Policy) {
    let heap = started(MIB, policy);
    let block = Block::new(&heap, 16 * PAGE).unwrap();
    block.touch(0);
    let page = block.start;
    drop(block);
    eprint!("ready");
    // SAFETY: none; the process is meant to end here.
    unsafe { page.read_volatile() };
}

#[test]
fn a_released_page_faults() {
    assert_faults_at_the_end(|| touch_a_released_page(ON_ALLOCATION));
}

#[test]
fn a_touch_does_not_commit_a_free_page() {
    assert_faults_at_the_end(|| touch_a_released_page(ON_TOUCH));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_jump_into_a_committed_page_is_not_retried_for_ever() {
    assert_faults_at_the_end(|| {
        let heap = started(MIB, ON_TOUCH);
        let block = Block::new(&heap, 16 * PAGE).unwrap();
        block.touch(0);
        eprint!("ready");
        // SAFETY: none; the process is meant to end here.
        unsafe { std::mem::transmute::<*mut u8, extern "C" fn()>(block.start)() };
    });
}

#[test]
fn a_touch_that_cannot_be_paid_for_ends_the_process() {
    assert_faults_at_the_end(|| {
        let host = Host::default();
        let heap = host.heap(16 * MIB, ON_TOUCH.neighbours(8), MIB);
        let block = Block::new(&heap, 2 * MIB).unwrap();
        eprint!("ready");
        block.fill(1);
    });
}

#[test]
fn a_stack_overflow_still_reaches_the_handler_before_ours() {
    fn descend(depth: u64) -> u64 {
        let frame = std::hint::black_box([depth; 64]);
        if depth == u64::MAX {
            0
        } else {
            descend(depth + 1) ^ std::hint::black_box(frame)[1]
        }
    }
    let (signal, output) = alone(|| {
        let _heap = started(MIB, ON_TOUCH);
        descend(0);
    });
    assert!(signal == Some(libc::SIGABRT) && output.contains("overflowed its stack"), "{output}");
}

#[test]
fn the_65th_watched_heap_is_refused_until_one_is_dropped() {
    let outcome = alone(|| {
        let mut heaps = Vec::from_iter((0..64).map(|_| started(MIB, ON_TOUCH)));
        assert_eq!(Heap::new(Mmap::new(), MIB, ON_TOUCH).start(), Err(Error::Faults));
        heaps.swap_remove(7);
        heaps.push(started(MIB, ON_TOUCH));
        heaps.iter().for_each(|heap| Block::new(heap, 100).unwrap().fill(1));
    });
    assert_eq!(outcome, (None, "survived".into()));
}

#[test]
fn threads_that_touch_the_same_pages_commit_each_once_and_lose_no_write() {
    const PAGES: usize = 2000;
    let (heap, barrier) = (started(16 * MIB, ON_TOUCH.neighbours(2)), &Barrier::new(3));
    let (block, before) = (Block::new(&heap, PAGES * PAGE).unwrap(), heap.stats());
    let start = block.start as usize;
    let byte = move |page: usize, thread: usize| (start + page * PAGE + thread) as *mut u8;
    thread::scope(|scope| {
        for thread in 1..=3 {
            scope.spawn(move || {
                barrier.wait();
                // SAFETY: each thread has a byte of its own in each page of the block.
                (0..PAGES).for_each(|page| unsafe { byte(page, thread).write_volatile(7) });
            });
        }
    });
    // SAFETY: those bytes were written, and the threads have ended.
    assert!((0..PAGES).all(|page| (1..=3).all(|thread| unsafe { *byte(page, thread) } == 7)));
    assert_eq!(heap.stats().pages_committed - before.pages_committed, PAGES as u64);
}
