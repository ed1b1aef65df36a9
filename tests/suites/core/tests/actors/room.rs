//! Waiting for room: in a mailbox, and in the region.

use std::future::Future;
use std::pin::{pin, Pin};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Waker};
use std::thread;

use actors_enclave::CounterRef;
use core_suite::ActorFixture;
use fastsgx::{Buffer, Call, Error, Handle};
use fastsgx_host::{Builder, Runtime};
use test_helpers::{block_on, patient, until, watchdog, BRIEFLY, PATIENCE};

const REGION: usize = 4 << 20;
/// With what a call adds, it takes a block of 64 KiB.
const CHUNK: usize = 60_000;

fn small_region() -> Builder {
    patient().region_bytes(REGION).max_message_bytes(REGION / 8)
}

fn hold_all_memory(runtime: &Runtime) -> Vec<Buffer> {
    let worker = runtime.worker().unwrap();
    std::iter::from_fn(|| worker.buffer(1 << 16).ok()).collect()
}

/// Starts calls until one is refused for lack of room.
fn fill<R>(make: impl Fn() -> Call<R>) -> Vec<Call<R>> {
    let start = || {
        let mut call = make();
        match call.try_start() {
            Err(Error::Full(_)) => None,
            started => Some(started.map(|()| call).unwrap()),
        }
    };
    std::iter::from_fn(start).collect()
}

fn poll_once(future: Pin<&mut impl Future>) {
    assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
}

#[test]
fn backlogs_of_many_actors_stay_within_the_region_and_all_run() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
    fixture.enclave.set_workers(1..=1).unwrap();
    let counters = Vec::from_iter((0..300).map(|_| fixture.counter()));
    let busy = fixture.served_counter.block_at_gate(2).start().unwrap();
    until("the worker is busy", || fixture.served_counter.stats().unwrap().depth == 0);
    let fill = |counter: &CounterRef| (0..).find(|_| counter.bump(1).try_tell().is_err()).unwrap();
    let sent = Vec::from_iter(counters.iter().map(fill));
    let used = runtime.stats().region_bytes;
    fixture.enclave.set_workers(2..=2).unwrap();
    fixture.open_gate();
    assert_eq!(busy.wait(), Ok(()));
    assert!(used <= REGION, "{used} bytes");
    for (counter, sent) in counters.iter().zip(sent) {
        assert!(sent > 0);
        assert_eq!(counter.total().wait(), Ok(sent));
    }
}

#[test]
fn a_backlog_of_bytes_makes_its_senders_wait_and_leaves_room_for_other_actors() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
    let (slow, other, bytes) = (fixture.counter(), fixture.counter(), vec![1; CHUNK]);
    let sum = other.checksum(&bytes).wait();
    let _held = fixture.hold(&slow);
    let queued = fill(|| slow.checksum(&bytes));
    assert!((16..=32).contains(&queued.len()), "{} were queued", queued.len());
    assert!(matches!(slow.checksum(&bytes).timeout(BRIEFLY).wait(), Err(Error::Full(_))));
    assert!(matches!(block_on(slow.checksum(&bytes).timeout(BRIEFLY)), Err(Error::Full(_))));
    // Together these are larger than the region.
    let mut unsent = Vec::from_iter((0..100).map(|_| slow.checksum(&bytes)));
    unsent.iter_mut().for_each(|call| poll_once(Pin::new(call)));
    assert_eq!(other.checksum(&bytes).wait(), sum);
    thread::scope(|scope| {
        let blocked = scope.spawn(|| slow.checksum(&bytes).wait());
        fixture.open_gate();
        unsent.into_iter().for_each(|call| assert_eq!(block_on(call), sum));
        assert_eq!(blocked.join().unwrap(), sum);
    });
    queued.into_iter().for_each(|call| assert_eq!(call.wait(), sum));
}

#[test]
fn a_call_waits_for_a_full_region_until_memory_is_freed_or_its_actor_stops() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
    let (counter, doomed, bytes) = (fixture.counter(), fixture.counter(), vec![1; CHUNK]);
    let sum = counter.checksum(&bytes).wait();
    let held = hold_all_memory(&runtime);
    let too_large = counter.checksum(&vec![0; REGION]).wait();
    assert!(matches!(too_large, Err(Error::TooLarge { .. })), "{too_large:?}");
    let mut handed_back = counter.checksum(&bytes);
    assert!(matches!(handed_back.try_start(), Err(Error::Full(_))));
    let (mut awaited, mut refused) = (counter.checksum(&bytes), doomed.checksum(&bytes));
    poll_once(Pin::new(&mut awaited));
    poll_once(Pin::new(&mut refused));
    thread::scope(|scope| {
        let blocked = [&counter, &doomed].map(|to| scope.spawn(|| to.checksum(&bytes).wait()));
        let (awaited, refused) =
            (scope.spawn(|| block_on(awaited)), scope.spawn(|| block_on(refused)));
        let [blocked, stopped] = blocked;
        doomed.clone().stop().wait().unwrap();
        for error in [stopped, refused].map(|call| call.join().unwrap().unwrap_err()) {
            assert!(error.to_string().contains("stopped"), "{error}");
        }
        drop(held);
        assert_eq!([blocked, awaited].map(|call| call.join().unwrap()), [sum; 2]);
    });
    assert_eq!(handed_back.wait(), sum);
}

#[test]
fn results_wait_for_their_callers_and_leave_room_for_other_actors() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
    for counter in [fixture.counter(), ActorFixture::host_counter(&runtime)] {
        let other = fixture.counter();
        [&counter, &other].iter().for_each(|it| it.bump(CHUNK as u64).wait().unwrap());
        let calls = Vec::from_iter((0..200).map(|_| counter.sevens().start().unwrap()));
        until("results fill their share", || runtime.stats().region_bytes > REGION * 13 / 16);
        assert_eq!(other.sevens().wait().unwrap().len(), CHUNK);
        assert_eq!(other.checksum(&[0; CHUNK]).wait(), Ok(0));
        assert!(counter.stats().unwrap().depth > 100, "calls start while results wait");
        calls.into_iter().for_each(|call| assert!(call.wait().unwrap() == [7; CHUNK]));
        assert_eq!(counter.stats().unwrap().errors, 0);
    }
}

#[test]
fn an_awaited_result_passes_the_uncollected_ones_of_later_calls() {
    let blocking: fn(Call<Vec<u8>>) -> _ = |call| call.timeout(PATIENCE).wait();
    let polling = |mut call: Call<Vec<u8>>| {
        let mut result = Ok(None);
        until("the result comes", || {
            result = call.try_wait();
            result != Ok(None)
        });
        result.map(Option::unwrap)
    };
    let awaiting = |call: Call<Vec<u8>>| block_on(call.timeout(PATIENCE));
    for (collect, is_ready_first) in
        [(blocking, true), (blocking, false), (polling, true), (awaiting, true), (awaiting, false)]
    {
        let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
        let counter = fixture.counter();
        counter.bump(CHUNK as u64).wait().unwrap();
        fixture.enclave.set_workers(0..=0).unwrap();
        until("the workers have left", || fixture.enclave.stats().workers == 0);
        let slow = Vec::from_iter((0..3).map(|_| counter.late_sevens().start().unwrap()));
        let mut quick = Vec::from_iter((0..100).map(|_| counter.sevens()));
        // Looking once for a result is not waiting for it.
        quick.iter_mut().for_each(|call| assert_eq!(call.try_wait(), Ok(None)));
        fixture.enclave.set_workers(1..=2).unwrap();
        until("results fill their share", || counter.stats().unwrap().calls > 50);
        thread::scope(|scope| {
            let (opens_after, collects_after) = if is_ready_first { (1, 2) } else { (2, 1) };
            let fixture = &fixture;
            scope.spawn(move || {
                thread::sleep(opens_after * BRIEFLY);
                fixture.open_gate();
            });
            thread::sleep(collects_after * BRIEFLY);
            for call in slow.into_iter().rev().chain(quick) {
                assert_eq!(collect(call).map(|sevens| sevens == [7; CHUNK]), Ok(true));
            }
        });
    }
}

#[test]
fn a_result_leaves_a_full_region_and_one_that_is_given_up_holds_up_no_call() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
    let counter = fixture.counter();
    counter.bump(CHUNK as u64).wait().unwrap();
    let _held = hold_all_memory(&runtime);
    let uncollected = counter.sevens().start().unwrap();
    until("the first has run", || counter.stats().unwrap().calls == 2);
    let given_up = counter.sevens().start().unwrap();
    assert_eq!(counter.add(0).timeout(BRIEFLY).wait(), Err(Error::TimedOut));
    drop(given_up);
    assert_eq!(counter.add(0).wait(), Ok(CHUNK as u64));
    assert_eq!(uncollected.wait().unwrap().len(), CHUNK);
}

#[test]
fn a_result_behind_an_uncollected_one_goes_when_other_memory_is_freed() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::with(small_region()));
    let counter = fixture.counter();
    counter.bump(CHUNK as u64).wait().unwrap();
    let _uncollected = counter.sevens().start().unwrap();
    until("the first has run", || counter.stats().unwrap().calls == 2);
    let held = hold_all_memory(&runtime);
    let second = counter.sevens().start().unwrap();
    std::thread::sleep(5 * BRIEFLY);
    assert_eq!(counter.stats().unwrap().calls, 2);
    drop(held);
    until("the second has gone", || counter.stats().unwrap().calls == 3);
    assert_eq!(second.wait().unwrap().len(), CHUNK);
}

#[test]
fn an_awaited_call_gets_its_turn_among_threads_that_keep_a_mailbox_full() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(8));
    let (counter, is_done) = (fixture.counter(), AtomicBool::new(false));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(SeqCst) {
                    counter.bump_slowly().tell().unwrap();
                }
            });
        }
        until("the mailbox is full", || counter.stats().unwrap().depth >= 8);
        let totals = Vec::from_iter((0..100).map(|_| block_on(counter.total()).unwrap()));
        is_done.store(true, SeqCst);
        // A busy machine can delay any one call. A turn is 12 calls, and the mailbox holds two.
        let mut overtakers = Vec::from_iter(totals.windows(2).map(|two| two[1] - two[0]));
        overtakers.sort_unstable();
        assert!(overtakers[50] <= 120, "{overtakers:?}");
    });
}

#[test]
fn a_future_that_is_no_longer_polled_holds_up_no_other_sender() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(8));
    let counter = fixture.counter();
    let _held = fixture.hold(&counter);
    let queued = fill(|| counter.add(1));
    let mut forgotten = pin!(counter.bump(1).tell_async());
    poll_once(forgotten.as_mut());
    fixture.open_gate();
    (0..100).for_each(|_| counter.bump(1).tell().unwrap());
    block_on(forgotten).unwrap();
    assert_eq!(counter.total().wait(), Ok(queued.len() as u64 + 101));
}

#[test]
fn thousands_of_tasks_get_through_a_small_mailbox() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(64));
    let (counter, tasks) = (fixture.counter(), 4000);
    let sum = fixture.served_counter.fan_out(counter.clone(), tasks).wait();
    assert_eq!(sum, Ok(tasks * (tasks + 1) / 2));
}
