//! The processor time that actors cost.

use std::thread;
use std::time::{Duration, Instant};

use core_suite::ActorFixture;
use test_helpers::{block_on, in_child, os, until};

#[test]
fn every_thread_sleeps_while_actors_are_idle_or_await_a_distant_timer() {
    in_child("actors::every_thread_sleeps_while_actors_are_idle_or_await_a_distant_timer", || {
        let (_runtime, fixture) = ActorFixture::with(fastsgx_host::Runtime::builder());
        fixture.enclave.set_workers(4..=4).unwrap();
        let counter = fixture.counter();
        block_on(counter.push_after(1, fixture.served_counter.clone())).unwrap();
        counter.push_after(1 << 30, fixture.served_counter.clone()).tell().unwrap();
        // The last of these leaves a lane open.
        (0..1000).for_each(|word| assert_eq!(counter.echo(word).wait(), Ok(word)));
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
        assert_eq!(counter.echo(7).wait(), Ok(7));
    });
}

#[test]
fn eight_workers_on_one_cpu_serve_a_call_in_microseconds() {
    in_child("actors::eight_workers_on_one_cpu_serve_a_call_in_microseconds", || {
        os::confine_to_one_cpu();
        let (_runtime, fixture) = ActorFixture::new();
        fixture.enclave.set_workers(8..=8).unwrap();
        let mut times = Vec::from_iter((1..=2000).map(|total| {
            let start = Instant::now();
            assert_eq!(fixture.served_counter.add(1).wait(), Ok(total));
            start.elapsed()
        }));
        times.sort_unstable();
        // A time slice is 750 µs at the least.
        assert!(times[1000] < Duration::from_micros(400), "{:?}", times[1000]);
    });
}
