//! Many threads, many actors and every kind of call at once.

mod queued;

use std::thread;

use actors_enclave::{CounterRef, Hop};
use core_suite::ActorFixture;
use fastsgx::{Error, Handle};
use test_helpers::{block_on, patient, watchdog};

/// Makes calls at random, and returns how much it added to each counter.
fn call_at_random(seed: u64, counters: &[CounterRef], fixture: &ActorFixture) -> Vec<u64> {
    let (mut random, mut added) = (fastrand::Rng::with_seed(seed), vec![0; counters.len()]);
    let mut started = Vec::new();
    for word in 0..1500 {
        // A handler calls only counters after its own, so there is no cycle.
        let index = random.usize(..counters.len() - 1);
        let (counter, later) =
            (&counters[index], counters[random.usize(index + 1..counters.len())].clone());
        let caller = Ok(Ok(counter.enclave().get()));
        let kind = random.u8(..11);
        added[index] += u64::from(kind < 6);
        match kind {
            0 => counter.bump(1).wait().unwrap(),
            1 => counter.bump(1).tell().unwrap(),
            2 => counter.bump_slowly().tell().unwrap(),
            3 => block_on(counter.bump_slowly()).unwrap(),
            4 => drop(counter.add(1).start().unwrap()),
            5 => match counter.bump(1).timeout(std::time::Duration::from_micros(20)).wait() {
                Err(Error::Full(_)) => added[index] -= 1,
                result => assert!(matches!(result, Ok(()) | Err(Error::TimedOut)), "{result:?}"),
            },
            6 => started.push((word, counter.echo(word).start().unwrap())),
            7 => assert_eq!(counter.relay(vec![Hop::Shared(later)]).wait(), caller),
            8 => assert_eq!(counter.relay_alone(vec![Hop::Exclusive(later)]).wait(), caller),
            9 => assert_eq!(block_on(counter.relay(vec![Hop::Forward(later)])), caller),
            _ => assert_eq!(fixture.counter().add(word).wait(), Ok(word)),
        }
    }
    started.into_iter().for_each(|(word, call)| assert_eq!(call.wait(), Ok(word)));
    added
}

#[test]
fn every_call_of_a_crowd_is_accounted_for() {
    let _watchdog = watchdog();
    let (runtime, a) = ActorFixture::with(patient().channel_capacity(8));
    let b = ActorFixture::load(&runtime);
    a.enclave.set_workers(3..=3).unwrap();
    b.enclave.set_fallback(true);
    let trio = |_| [a.counter(), b.counter(), ActorFixture::host_counter(&runtime)];
    let (counters, fixtures) = (&Vec::from_iter((0..6).flat_map(trio)), [&a, &b]);
    let added = thread::scope(|scope| {
        let start =
            |seed| scope.spawn(move || call_at_random(seed, counters, fixtures[seed as usize % 2]));
        let threads = Vec::from_iter((0..8).map(start));
        Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
    });
    for (index, counter) in counters.iter().enumerate() {
        assert_eq!(counter.total().wait(), Ok(added.iter().map(|added| added[index]).sum()));
        assert_eq!(counter.stats().unwrap().errors, 0);
    }
}
