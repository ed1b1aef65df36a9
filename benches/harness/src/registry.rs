//! The one list of groups, contestants and targets.

use std::time::Duration;

use crate::contestants::{crossbeam, floor, hotcalls, ours, paper_queue, payload_floor};
use crate::cpus::Cpus;
use crate::Bound::{AsFast, AtMost};
use crate::{Bound, Contestant, Group, Target};

const FROM_PAPER: &str = "our code, written from the paper";

/// The cost of moving a cache line drifts as a hypervisor moves virtual CPUs, so turns are short.
const SHORT_TURN: Duration = Duration::from_millis(8);
/// Threads that share a CPU need several of the scheduler's time slices to show their worth.
const LONG_TURN: Duration = Duration::from_millis(50);

/// Every group. Nothing is set up until it is asked for.
pub fn groups() -> Vec<Group> {
    vec![round_trip(), stream(), crowded(), one_core(), payload()]
}

fn target(ours: &'static str, bound: Bound, theirs: &'static str) -> Target {
    Target { ours, bound, theirs }
}

fn round_trip() -> Group {
    let cpus = &Cpus::apart();
    Group {
        name: "round_trip",
        operation: "a word there and back, between two CPUs",
        turn: SHORT_TURN,
        contestants: vec![
            Contestant::new("floor", cpus, floor::round_trip).note("two cache lines, no queue"),
            Contestant::new("fastsgx", cpus, ours::round_trip),
            Contestant::new("enclave_to_enclave", cpus, ours::enclave_to_enclave),
            Contestant::tuned("hotcalls", cpus, hotcalls::PAUSES, hotcalls::round_trip)
                .note(FROM_PAPER),
            Contestant::new("paper_queue", cpus, paper_queue::round_trip).note(FROM_PAPER),
            Contestant::tuned("crossbeam", cpus, crossbeam::all(), crossbeam::round_trip),
        ],
        targets: vec![
            target("fastsgx", AtMost(1.25), "floor"),
            target("enclave_to_enclave", AtMost(1.25), "floor"),
            target("fastsgx", AsFast(1.8), "paper_queue"),
            target("fastsgx", AsFast(1.4), "crossbeam"),
        ],
    }
}

fn stream() -> Group {
    let cpus = &Cpus::apart();
    Group {
        name: "stream",
        operation: "a word one way, between two CPUs",
        turn: SHORT_TURN,
        contestants: vec![
            Contestant::new("fastsgx", cpus, |cpus| ours::stream(cpus, 1)),
            Contestant::new("fastsgx_batch", cpus, ours::batched_stream).note("32 at a time"),
            Contestant::new("paper_queue", cpus, paper_queue::stream).note(FROM_PAPER),
            Contestant::tuned("crossbeam", cpus, crossbeam::all(), |cpus, tuning| {
                crossbeam::stream(cpus, tuning, 1)
            }),
        ],
        targets: vec![
            target("fastsgx", AsFast(1.0), "crossbeam"),
            target("fastsgx_batch", AsFast(1.5), "crossbeam"),
        ],
    }
}

fn crowded() -> Group {
    let cpus = &Cpus::crowded();
    Group {
        name: "crowded",
        operation: "a word one way, with 4 senders and 4 workers on two CPUs",
        turn: LONG_TURN,
        contestants: vec![
            Contestant::new("fastsgx", cpus, |cpus| ours::stream(cpus, 4)),
            Contestant::tuned("crossbeam", cpus, crossbeam::BLOCKING, |cpus, tuning| {
                crossbeam::stream(cpus, tuning, 4)
            }),
        ],
        targets: vec![target("fastsgx", AsFast(1.0), "crossbeam")],
    }
}

fn one_core() -> Group {
    let cpus = &Cpus::together();
    Group {
        name: "one_core",
        operation: "a word there and back, on one CPU",
        turn: LONG_TURN,
        contestants: vec![
            Contestant::new("fastsgx", cpus, ours::round_trip),
            Contestant::tuned("crossbeam", cpus, crossbeam::BLOCKING, crossbeam::round_trip),
        ],
        targets: vec![target("fastsgx", AsFast(1.0), "crossbeam")],
    }
}

fn payload() -> Group {
    let cpus = &Cpus::apart();
    let sizes = [("0", 0), ("64", 64), ("1k", 1 << 10), ("8k", 8 << 10), ("32k", 32 << 10)];
    let contestants = sizes.into_iter().flat_map(|(size, len)| {
        let floor = format!("floor_{size}");
        [
            Contestant::new(&floor, cpus, move |cpus| payload_floor::copy(cpus, len)),
            Contestant::new(format!("copy_{size}"), cpus, move |cpus| ours::copy(cpus, len)),
            Contestant::new(format!("reference_{size}"), cpus, move |cpus| {
                ours::reference(cpus, len)
            }),
        ]
        .map(|contestant| contestant.yardstick(&floor))
    });
    Group {
        name: "payload",
        operation: "a ping with bytes and its pong, between two CPUs",
        turn: SHORT_TURN,
        contestants: contestants.collect(),
        targets: vec![target("copy_32k", AtMost(1.25), "floor_32k")],
    }
}
