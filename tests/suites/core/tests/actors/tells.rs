//! A `tell` that returned `Ok` runs, or its sender hears why not.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use actors_enclave::{CounterRef, Even, PickyRef};
use core_suite::ActorFixture;
use fastsgx::{Error, Failure, Handle};
use test_helpers::{assert_says, until, watchdog};

const fn refused(count: u32) -> Error {
    Error::TellFailed { count, failure: Failure::NotPreserved }
}

fn picky(fixture: &ActorFixture) -> PickyRef {
    PickyRef::spawn(&fixture.enclave).unwrap()
}

fn await_errors(actor: &PickyRef, count: u64) {
    until("the tells fail", || actor.stats().unwrap().errors == count);
}

#[test]
fn a_failed_tell_fails_its_handles_next_call_once() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let actor = picky(&fixture);
    actor.add(Even(1)).tell().unwrap();
    await_errors(&actor, 1);
    let error = actor.clone().add(Even(2)).tell().unwrap_err();
    assert_eq!(error, refused(1));
    assert_says(error, &["earlier `tell`"]);
    assert_eq!(actor.commit().wait(), Ok(1));
    runtime.shutdown().unwrap();
}

#[test]
fn a_call_that_was_sent_before_the_tell_failed_does_not_run() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let actor = picky(&fixture);
    actor.pause().tell().unwrap();
    for amount in [1, 10, 3] {
        actor.add(Even(amount)).tell().unwrap();
    }
    // A call that is dropped tells nobody, so the failure must outlive it.
    drop(actor.commit().start().unwrap());
    let commit = actor.commit().start().unwrap();
    fixture.open_gate();
    assert_eq!(commit.wait(), Err(refused(2)));
    assert_eq!(actor.commit().wait(), Ok(11));
    runtime.shutdown().unwrap();
}

#[test]
fn only_the_handle_that_sent_it_hears_of_a_failed_tell() {
    let (_watchdog, (_runtime, a)) = (watchdog(), ActorFixture::new());
    let (actor, sender) = (picky(&a), picky(&a));
    actor.add(Even(1)).tell().unwrap();
    await_errors(&actor, 1);
    assert_eq!(sender.misuse(actor.clone()).wait(), Ok([Err(refused(1)), Ok(1)]));
    assert_eq!([(); 2].map(|()| actor.commit().wait()), [Err(refused(1)), Ok(2)]);
}

#[test]
fn a_tell_that_fails_after_it_was_forwarded_reaches_its_first_sender() {
    let (_watchdog, (runtime, a)) = (watchdog(), ActorFixture::new());
    let (first, last) = (picky(&a), picky(&a));
    first.pass_on(last.clone(), 1).tell().unwrap();
    await_errors(&last, 1);
    assert_eq!((last.commit().wait(), first.commit().wait()), (Ok(1), Err(refused(1))));
    runtime.shutdown().unwrap();
}

#[test]
fn a_stop_goes_ahead_and_reports_a_failed_tell() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let actor = picky(&fixture);
    actor.add(Even(1)).tell().unwrap();
    assert_eq!(actor.stop().wait(), Err(refused(1)));
    assert_eq!(actor.stats(), None);
    runtime.shutdown().unwrap();
}

#[test]
fn a_shutdown_reports_the_failed_tells_that_no_handle_has() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    for actor in [picky(&fixture), picky(&fixture)] {
        actor.add(Even(1)).tell().unwrap();
    }
    match runtime.shutdown() {
        Err(fastsgx_host::Error::Abandoned(lost)) => {
            assert_eq!((lost.failed_tells, lost.calls), (2, 0))
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn every_tell_that_races_a_stop_and_is_accepted_runs() {
    let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::new());
    let observer = ActorFixture::observer(&runtime);
    for round in 0..40 {
        let counter = CounterRef::spawn(&fixture.enclave, Some(observer.clone())).unwrap();
        let accepted = AtomicU64::new(0);
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    while counter.bump(1).tell().is_ok() {
                        accepted.fetch_add(1, SeqCst);
                    }
                });
            }
            until("the tells begin", || accepted.load(SeqCst) > round);
            counter.stop().wait().unwrap();
        });
        let last = observer.events().wait().unwrap().pop();
        assert_eq!(last, Some(format!("stopped at {}", accepted.into_inner())));
    }
    runtime.shutdown().unwrap();
}
