//! The group `heap`: policies of `fastsgx-heap`, over `mmap` whatever the back end.

use std::time::Instant;

use bench_heap::{Policy, Store, Trees, Workload, NAIVE, STATIC, TOUCH, TOUCH_TUNED, TUNED};

use crate::cpus::Cpus;
use crate::Bound::{AsFast, AtMost};
use crate::{Contestant, Group, Runner, Target, Turn};

pub(crate) fn group() -> Group {
    let target = |ours: &str, bound, theirs: &str| Target {
        ours: ours.into(),
        bound,
        theirs: theirs.into(),
    };
    Group {
        name: "heap",
        operation: "65,000 tree nodes, 2,000 requests or a start; over mmap, outside any enclave",
        // A whole number of the trees' cycles of depths.
        turn: Turn::Operations(16),
        contestants: vec![
            steps::<Trees>("static", STATIC),
            steps::<Trees>("naive", NAIVE).note("on allocation"),
            steps::<Trees>("tuned", TUNED).note("with pre-allocation, batches and lazy free"),
            steps::<Trees>("touch", TOUCH).note("on first touch"),
            steps::<Trees>("touch_tuned", TOUCH_TUNED)
                .note("with pre-allocation, 8 neighbours and lazy free"),
            steps::<Store>("kv_static", STATIC).baseline("kv_static"),
            steps::<Store>("kv_naive", NAIVE).baseline("kv_static"),
            steps::<Store>("kv_tuned", TUNED).baseline("kv_static"),
            start("start_static", STATIC),
            start("start_tuned", TUNED),
        ],
        targets: vec![
            target("tuned", AtMost(1.05), "static"),
            target("start_tuned", AsFast(10.0), "start_static"),
        ],
    }
}

fn steps<W: Workload>(name: &str, policy: Policy) -> Contestant {
    Contestant::new(name, &Cpus::together(), move |cpus| {
        let mut work = W::new(policy);
        Ok(Runner::new(move |watch| {
            let _placed = cpus.place(|| ())?;
            // The contestant before may have emptied the caches.
            (0..4).for_each(|_| work.step());
            let start = Instant::now();
            (0..watch.iterations).for_each(|_| work.step());
            watch.elapsed = start.elapsed();
            Ok(())
        }))
    })
}

/// A static start takes as long as a hundred steps, so one start stands for each of a run's.
fn start(name: &str, policy: Policy) -> Contestant {
    let contestant = Contestant::new(name, &Cpus::together(), move |cpus| {
        Ok(Runner::new(move |watch| {
            let _placed = cpus.place(|| ())?;
            watch.elapsed = bench_heap::start(policy) * u32::try_from(watch.iterations)?;
            Ok(())
        }))
    });
    contestant.baseline("start_static").note("to the first allocation, in 1 GiB; one a round")
}
