//! The processor time that actors cost.

use std::thread;
use std::time::{Duration, Instant};

use core_suite::Stage;
use test_helpers::{block_on, in_child, os, until};

#[test]
fn every_thread_sleeps_while_actors_are_idle_or_await_a_distant_timer() {
    in_child("actors::every_thread_sleeps_while_actors_are_idle_or_await_a_distant_timer", || {
        let (_runtime, stage) = Stage::with(fastsgx_host::Runtime::builder());
        stage.enclave.set_workers(4..=4).unwrap();
        let player = stage.player();
        block_on(player.remind(1, stage.usher.clone())).unwrap();
        player.remind(1 << 30, stage.usher.clone()).tell().unwrap();
        until("nothing stirs", || {
            let before = os::usage();
            thread::sleep(Duration::from_millis(300));
            os::usage().yielded <= before.yielded + 1
        });
        let (before, start) = (os::usage(), Instant::now());
        thread::sleep(Duration::from_secs(1));
        let after = os::usage();
        assert!(after.cpu - before.cpu < start.elapsed() / 100, "{:?}", after.cpu - before.cpu);
        assert!(after.yielded - before.yielded <= 2, "some thread wakes on a timer");
        assert_eq!(player.echo(7).wait(), Ok(7));
    });
}

#[test]
fn eight_workers_on_one_cpu_serve_a_call_in_microseconds() {
    in_child("actors::eight_workers_on_one_cpu_serve_a_call_in_microseconds", || {
        os::confine_to_one_cpu();
        let (_runtime, stage) = Stage::new();
        stage.enclave.set_workers(8..=8).unwrap();
        let mut times = Vec::from_iter((1..=2000).map(|total| {
            let start = Instant::now();
            assert_eq!(stage.usher.add(1).wait(), Ok(total));
            start.elapsed()
        }));
        times.sort_unstable();
        // A time slice is 750 µs at the least.
        assert!(times[1000] < Duration::from_micros(400), "{:?}", times[1000]);
    });
}
