//! Calls that follow each other closely, and so go by lanes while two CPUs are free.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use actors_enclave::{CounterRef, FrontRef, Hop, KeeperRef};
use core_suite::ActorFixture;
use fastsgx::__private::backend::queue::Ticket;
use fastsgx::__private::testing::{forge_handles, mailbox};
use fastsgx::{Error, Failure, Handle, Place};
use fastsgx_host::{Error as HostError, Runtime};
use test_helpers::os::Region;
use test_helpers::{block_on, failure, patient, scribble, until, watchdog, BRIEFLY};

/// Makes calls until the next can go by a lane, unless the CPUs are busy.
fn warm_up(counter: &CounterRef) {
    (0..100).for_each(|word| assert_eq!(counter.echo(word).wait(), Ok(word)));
}

#[test]
fn calls_to_actors_in_turn_pass_no_mailbox_and_are_counted() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let b = ActorFixture::load(&runtime);
    let (side_runtime, _) = (&a.enclave).__locate().unwrap();
    for fixtures in [[&a, &a], [&a, &b]] {
        let counters = Vec::from_iter((0..8).map(|index| fixtures[index % 2].counter()));
        let heads = || {
            Vec::from_iter(
                counters.iter().map(|it| side_runtime.shared().head_position(mailbox(it))),
            )
        };
        // Each enclave's worker must be spinning beside this thread.
        let needed = if std::ptr::eq(fixtures[0], fixtures[1]) { 2 } else { 3 };
        let (has_cpus, mut total) = (thread::available_parallelism().unwrap().get() >= needed, 0);
        until("a round of calls passes no mailbox", || {
            (0..200).any(|_| {
                let before = heads();
                total += 1;
                counters.iter().for_each(|counter| assert_eq!(counter.add(1).wait(), Ok(total)));
                heads() == before
            }) || !has_cpus
        });
        until("every call is counted", || {
            counters.iter().all(|it| it.stats().unwrap().calls == total)
        });
    }
}

#[test]
fn a_call_overtakes_no_tell_and_no_tell_overtakes_a_call() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(2..=2).unwrap();
    let (counters, mut random) = ([(); 3].map(|()| fixture.counter()), fastrand::Rng::with_seed(1));
    let (mut pushed, mut totals) = ([(); 3].map(|()| Vec::new()), [0; 3]);
    for word in 0..6000 {
        let index = random.usize(..3);
        let (counter, kind) = (&counters[index], random.u8(..10));
        pushed[index].extend((kind < 4).then_some(word));
        totals[index] += u64::from(matches!(kind, 4 | 5));
        match kind {
            0 => counter.push(word).tell().unwrap(),
            1 => counter.push(word).wait().unwrap(),
            2 => block_on(counter.push(word)).unwrap(),
            3 => drop(counter.push(word).start().unwrap()),
            4 => counter.bump_slowly().tell().unwrap(),
            5 => counter.bump_slowly().wait().unwrap(),
            _ => assert_eq!(counter.total().wait(), Ok(totals[index])),
        }
    }
    assert_eq!(counters.map(|counter| counter.list().wait().unwrap()), pushed);
}

#[test]
fn a_handler_that_keeps_its_worker_holds_up_no_call_from_its_callers_thread() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    fixture.enclave.set_workers(2..=2).unwrap();
    let counter = fixture.counter();
    for round in 1..=10 {
        warm_up(&counter);
        let blocked = counter.block_at_gate(2 * round).timeout(Duration::from_millis(1)).wait();
        assert_eq!(blocked, Err(Error::TimedOut));
        assert_eq!(counter.block_at_gate(0).wait(), Ok(()));
    }
}

#[test]
fn a_call_that_finds_its_actor_borrowed_or_stopped_is_treated_as_any_other() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let (held, stopped) = (fixture.counter(), fixture.counter());
    warm_up(&held);
    let at_gate = held.relay_alone(vec![Hop::Gate]).timeout(BRIEFLY).wait();
    assert_eq!(at_gate, Err(Error::TimedOut));
    warm_up(&stopped);
    assert_eq!(held.add(1).timeout(BRIEFLY).wait(), Err(Error::TimedOut));
    fixture.open_gate();
    assert_eq!(held.total().wait(), Ok(1));

    warm_up(&stopped);
    stopped.stop().wait().unwrap();
    warm_up(&held);
    assert_eq!(failure(stopped.add(1).wait()), Failure::Stopped);
}

#[test]
fn a_lane_does_not_lead_to_an_inner_actor() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let front = FrontRef::spawn(&fixture.enclave).unwrap();
    front.prepare().wait().unwrap();
    for keeper in forge_handles::<KeeperRef>(&front).iter().cycle().take(40) {
        warm_up(&fixture.served_counter);
        assert!(keeper.secret_len().wait().is_err());
    }
}

/// The lines of the host's first cells.
fn cells<'a>(runtime: &Runtime, region: &'a Region) -> Vec<&'a [AtomicU64]> {
    let first = runtime.__region().start + 8 * Ticket::from_raw(1 << 63).unwrap().word_offset();
    let lines = region.resident_pages().into_iter().flat_map(|page| page.chunks(8));
    lines.filter(|line| (first..first + 4 * 64).contains(&(line.as_ptr() as usize))).collect()
}

#[test]
fn an_enclave_outlives_a_host_that_overwrites_its_lanes() {
    let _watchdog = watchdog();
    let (runtime, fixture) = ActorFixture::with(patient().shutdown_timeout(Duration::from_secs(2)));
    let (counter, region, done) = (fixture.counter(), Region::of(&runtime), AtomicBool::new(false));
    let (cells, mut random) = (cells(&runtime, &region), fastrand::Rng::with_seed(1));
    let echo = |word| counter.echo(word).timeout(Duration::from_millis(1)).wait();
    // The worker has just replied, and so is polling, each time this thread scribbles.
    for word in 0..3000 {
        let _ = echo(word);
        scribble(&cells, 4, &mut random);
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                scribble(&cells, 4, &mut random);
                thread::sleep(Duration::from_micros(20));
            }
        });
        (0..1000).for_each(|word| _ = echo(word));
        done.store(true, Relaxed);
    });
    assert!(fixture.enclave.status().is_ok(), "{:?}", fixture.enclave.status());
    let result = runtime.shutdown();
    assert!(matches!(result, Ok(()) | Err(HostError::Abandoned(_))), "{result:?}");
}
