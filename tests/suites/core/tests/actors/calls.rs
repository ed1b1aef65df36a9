//! Every form of call.

use std::future::Future;
use std::thread;

use actors_enclave::CounterRef;
use core_suite::ActorFixture;
use fastsgx::{Error, Failure, Handle};
use test_helpers::{assert_says, block_on, failure, patient, until, watchdog, BRIEFLY, PATIENCE};

/// Tells `counter` to add one until its mailbox is full, and returns how many it took.
fn fill(counter: &CounterRef) -> u64 {
    let refusal = (0..1 << 20).find_map(|sent| Some((sent, counter.bump(1).try_tell().err()?)));
    let (sent, error) = refusal.expect("the mailbox never filled");
    assert_eq!(error, Error::Full(counter.enclave().into()));
    sent
}

#[test]
fn each_form_runs_its_call_once() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    assert_eq!(counter.add(1).wait(), Ok(1));
    assert_eq!(counter.add(1).timeout(PATIENCE).wait(), Ok(2));
    assert_eq!(counter.add(1).start().unwrap().wait(), Ok(3));
    counter.bump(1).tell().unwrap();
    counter.bump(1).try_tell().unwrap();
    let mut call = counter.add(1);
    call.try_start().unwrap();
    call.try_start().unwrap();
    until("the reply is there", || {
        call.try_wait().unwrap().inspect(|&n| assert_eq!(n, 6)).is_some()
    });
    assert_eq!(failure(call.try_wait()), Failure::Misused);
    block_on(async {
        assert_eq!(counter.add(1).await, Ok(7));
        assert_eq!(counter.add(1).timeout(PATIENCE).await, Ok(8));
        counter.bump(1).tell_async().await.unwrap();
        assert_eq!(counter.add(1).start_async().await.unwrap().await, Ok(10));
    });
    drop(counter.add(1));
    assert_eq!(counter.total().wait(), Ok(10));
}

#[test]
fn thousands_are_in_flight_from_one_thread_and_are_collected_in_any_order() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    let held = fixture.hold(&counter);
    let calls = Vec::from_iter((1..=4000).map(|total| (total, counter.add(1).start().unwrap())));
    fixture.open_gate();
    calls.into_iter().rev().for_each(|(total, call)| assert_eq!(call.wait(), Ok(total)));
    assert_eq!(held.wait(), Ok(Ok(0)));
}

#[test]
fn thousands_of_awaited_calls_leave_the_executor_free() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(512));
    let counter = fixture.counter();
    let _held = fixture.hold(&counter);
    block_on(async {
        let tasks = Vec::from_iter((0..2000).map(|word| tokio::spawn(counter.echo(word))));
        // The executor's one thread reaches this task only after it has polled all of those.
        tokio::spawn(fixture.served_counter.open_gate()).await.unwrap().unwrap();
        for (word, task) in (0..).zip(tasks) {
            assert_eq!(task.await.unwrap(), Ok(word));
        }
    });
}

#[test]
fn a_call_outlives_its_arguments_and_moves_between_threads() {
    fn portable<F: Future + Send + 'static>(future: F) -> F {
        future
    }
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    let _held = fixture.hold(&counter);
    let bytes = vec![1; 1000];
    let unsent = portable(counter.checksum(&bytes));
    drop(bytes);
    let sent = thread::spawn(move || unsent.start().unwrap()).join().unwrap();
    let collector = thread::spawn(move || block_on(sent));
    fixture.open_gate();
    assert_eq!(collector.join().unwrap(), Ok(500_500));
}

#[test]
fn a_call_that_times_out_or_is_dropped_still_runs_and_its_reply_reaches_nobody() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    counter.bump(1 << 20).tell().unwrap();
    let _held = fixture.hold(&counter);
    let before = runtime.stats().region_bytes;
    assert_eq!(counter.add(1).timeout(BRIEFLY).wait(), Err(Error::TimedOut));
    assert_eq!(block_on(counter.add(1).timeout(BRIEFLY)), Err(Error::TimedOut));
    assert_eq!(counter.add(1).try_wait(), Ok(None));
    (0..20).for_each(|_| drop(counter.sevens().start().unwrap()));
    // This takes over the cell that all of those had.
    let next = counter.echo(5).start().unwrap();
    fixture.open_gate();
    assert_eq!(next.wait(), Ok(5));
    assert_eq!(counter.add(0).wait(), Ok((1 << 20) + 3));
    until("the late replies are freed", || runtime.stats().region_bytes < before + (8 << 20));
}

#[test]
fn dropping_calls_as_their_replies_come_mixes_up_none() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let counter = fixture.counter();
    for word in 0..5000 {
        let call = counter.add(1).start().unwrap();
        (0..word % 64).for_each(|_| std::hint::spin_loop());
        drop(call);
        assert_eq!(counter.echo(word << 32).wait(), Ok(word << 32));
    }
    assert_eq!(counter.total().wait(), Ok(5000));
}

#[test]
fn a_full_mailbox_refuses_or_delays_each_form_and_loses_nothing() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(16));
    let (counter, full) = (fixture.counter(), Error::Full(fixture.enclave.id().into()));
    let _held = fixture.hold(&counter);
    let sent = fill(&counter);
    assert!((16..=40).contains(&sent), "{sent}");
    assert_eq!(counter.bump(1).timeout(BRIEFLY).tell(), Err(full));
    assert_eq!(counter.bump(1).timeout(BRIEFLY).wait(), Err(full));
    assert_eq!(block_on(counter.bump(1).timeout(BRIEFLY)), Err(full));
    assert_eq!(block_on(counter.bump(1).timeout(BRIEFLY).tell_async()), Err(full));
    let mut retried = counter.bump(1);
    assert_eq!(retried.try_start(), Err(full));
    assert_eq!(retried.try_wait(), Err(full));
    thread::scope(|scope| {
        scope.spawn(|| counter.bump(1).tell().unwrap());
        scope.spawn(|| block_on(counter.bump(1).tell_async()).unwrap());
        thread::sleep(BRIEFLY);
        fixture.open_gate();
    });
    retried.wait().unwrap();
    assert_eq!(counter.total().wait(), Ok(sent + 3));
}

#[test]
fn a_sender_that_waits_for_room_hears_that_the_actor_stops() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().channel_capacity(16));
    let counter = fixture.counter();
    let _held = fixture.hold(&counter);
    fill(&counter);
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(failure(counter.bump(1).tell()), Failure::Stopped));
        scope.spawn(|| assert_eq!(failure(block_on(counter.bump(1))), Failure::Stopped));
        thread::sleep(BRIEFLY);
        counter.stop().tell().unwrap();
    });
    fixture.open_gate();
}

#[test]
fn blocking_in_a_handler_is_an_error_on_either_side() {
    let _watchdog = watchdog();
    let (runtime, fixture) = ActorFixture::with(patient().channel_capacity(16));
    for counter in [fixture.counter(), ActorFixture::host_counter(&runtime)] {
        let other = fixture.counter();
        let refusal = counter.block_on(other.clone()).wait().unwrap().unwrap_err();
        assert_says(refusal, &["Counter::add", "would block"]);
        assert_eq!(other.total().wait(), Ok(0));
        drop(fixture.hold(&other));
        assert_says(
            counter.flood(other.clone()).wait().unwrap(),
            &["Counter::bump", "would block"],
        );
    }
    fixture.open_gate();
}

#[test]
fn one_call_more_than_a_side_can_await_is_refused_until_another_is_collected() {
    let (_watchdog, (_runtime, fixture)) = (watchdog(), ActorFixture::new());
    let mut calls = Vec::new();
    let refusal = loop {
        match fixture.served_counter.echo(calls.len() as u64).start() {
            Ok(call) => calls.push(call),
            refused => break test_helpers::failure(refused),
        }
    };
    assert_eq!((refusal, calls.len()), (fastsgx::Failure::TooManyCalls, 65_536));
    assert_eq!(calls.pop().unwrap().wait(), Ok(65_535));
    assert_eq!(fixture.served_counter.echo(7).wait(), Ok(7));
    calls.into_iter().zip(0..).for_each(|(call, word)| assert_eq!(call.wait(), Ok(word)));
}
