//! A long graph beside the enclave's other work.

use std::time::Duration;

use bundle_enclave::calculator::{CalculatorRef, NoStepLimitRef};
use fastsgx::Error::{Disconnected, TimedOut};
use fastsgx_bundle::{Builder, Error, Run};
use test_helpers::{until, BRIEFLY};

use crate::Fixture;

/// Starts a graph that runs until the flag is raised, on the enclave's only worker.
fn work(fixture: &Fixture) -> (NoStepLimitRef, Run<u64>) {
    fixture.enclave.set_workers(1..=1).unwrap();
    fixture.enclave.set_fallback(false);
    let (actor, g) =
        (NoStepLimitRef::spawn(&fixture.enclave).unwrap(), Builder::<NoStepLimitRef>::new());
    g.while_(|| !g.actor().raised(), || g.actor().work());
    let run = g.build((), g.actor().work_count()).unwrap().run(&actor).start().unwrap();
    until("the graph has begun", || actor.work_count().wait().unwrap() > 0);
    (actor, run)
}

#[test]
fn one_worker_serves_other_actors_and_shared_calls_during_a_long_graph() {
    let fixture = Fixture::new();
    let (actor, mut run) = work(&fixture);
    assert_eq!((fixture.calculator().half(8).wait(), run.try_wait()), (Ok(Some(4)), Ok(None)));
    actor.raise().wait().unwrap();
    assert_eq!(run.wait().unwrap(), actor.work_count().wait().unwrap());
}

#[test]
fn the_enclave_unloads_during_a_long_graph() {
    let fixture = Fixture::new();
    let (_actor, run) = work(&fixture);
    let lost = test_helpers::abandoned(fixture.enclave.unload_timeout(Duration::from_secs(2)));
    assert_eq!((lost.interrupted, lost.actors, lost.stuck.len()), (1, 1, 0), "{lost}");
    let outcome = run.wait();
    assert!(matches!(outcome, Err(Error::Core(Disconnected { .. }))), "{outcome:?}");
}

#[test]
fn a_sender_can_give_up_on_a_long_graph() {
    let fixture = Fixture::new();
    let (actor, run) = work(&fixture);
    assert_eq!(run.timeout(BRIEFLY).wait(), Err(Error::Core(TimedOut)));
    actor.raise().wait().unwrap();
}

#[test]
fn no_call_comes_between_those_of_a_graph_that_changes_its_actor() {
    let (fixture, g) = (Fixture::new(), Builder::<CalculatorRef>::new());
    let calculator = fixture.calculator();
    g.for_(0, 200u64, |round| (g.actor().mix_after_yield(round), g.actor().note(round)));
    let run = g.build((), ()).unwrap().run(&calculator).start().unwrap();
    assert_eq!(calculator.notes().wait(), Ok(Vec::from_iter(0..200)));
    run.wait().unwrap();
}
