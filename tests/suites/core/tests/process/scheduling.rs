//! The processor time and the context switches that waiting costs.

use std::thread;
use std::time::{Duration, Instant};

use core_suite::WorkerFixture;
use test_helpers::{in_child, os, until};
use workers_enclave::command::*;

#[test]
fn four_idle_workers_sleep_and_the_next_message_wakes_one() {
    in_child("scheduling::four_idle_workers_sleep_and_the_next_message_wakes_one", || {
        let mut fixture = WorkerFixture::new(4);
        (0..1000).for_each(|_| fixture.assert_usable());
        until("nothing stirs", || {
            let before = os::usage();
            thread::sleep(Duration::from_millis(250));
            os::usage().yielded <= before.yielded + 1
        });
        let (stats, before, start) = (fixture.runtime.stats(), os::usage(), Instant::now());
        thread::sleep(Duration::from_secs(1));
        let after = os::usage();
        assert!(after.cpu - before.cpu < start.elapsed() / 100, "{:?}", after.cpu - before.cpu);
        assert!(after.yielded - before.yielded <= 2, "some thread wakes on a timer");
        assert_eq!(fixture.runtime.stats(), stats);

        fixture.me.send(fixture.id, ECHO, 7).unwrap();
        assert_eq!(fixture.runtime.stats().wakes, stats.wakes + 1);
        assert_eq!(fixture.next_message().word, 7);
    });
}

#[test]
fn eight_workers_on_one_cpu_answer_in_microseconds() {
    in_child("scheduling::eight_workers_on_one_cpu_answer_in_microseconds", || {
        const CALLS: usize = 5000;
        os::confine_to_one_cpu();
        let mut fixture = WorkerFixture::new(8);
        let before = os::usage();
        let mut times = Vec::from_iter((0..CALLS).map(|_| {
            let start = Instant::now();
            fixture.assert_usable();
            start.elapsed()
        }));
        let after = os::usage();
        times.sort_unstable();
        let switches = after.yielded + after.preempted - before.yielded - before.preempted;
        println!("one CPU: median {:?}, {switches} switches in {CALLS} calls", times[CALLS / 2]);
        assert!(switches <= 6 * CALLS as u64, "each call disturbs several workers");
        // A time slice is 750 µs at the least.
        assert!(times[CALLS / 2] < Duration::from_micros(400));
    });
}
