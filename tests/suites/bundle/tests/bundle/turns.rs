//! A long graph beside the enclave's other work.

use std::time::Duration;

use bundle_enclave::lab::{EndlessRef, LabRef};
use fastsgx::Error::{Disconnected, TimedOut};
use fastsgx_bundle::{Builder, Error, Run};
use test_helpers::{until, BRIEFLY};

use crate::Rig;

/// Starts a graph that runs until the flag is raised, on the enclave's only worker.
fn toil(rig: &Rig) -> (EndlessRef, Run<u64>) {
    rig.enclave.set_workers(1..=1).unwrap();
    rig.enclave.set_fallback(false);
    let (actor, g) = (EndlessRef::spawn(&rig.enclave).unwrap(), Builder::<EndlessRef>::new());
    g.while_(|| !g.actor().raised(), || g.actor().toil());
    let run = g.build((), g.actor().toiled()).unwrap().run(&actor).start().unwrap();
    until("the graph has begun", || actor.toiled().wait().unwrap() > 0);
    (actor, run)
}

#[test]
fn one_worker_serves_other_actors_and_shared_calls_during_a_long_graph() {
    let rig = Rig::new();
    let (actor, mut run) = toil(&rig);
    assert_eq!((rig.lab().half(8).wait(), run.try_wait()), (Ok(Some(4)), Ok(None)));
    actor.raise().wait().unwrap();
    assert_eq!(run.wait().unwrap(), actor.toiled().wait().unwrap());
}

#[test]
fn the_enclave_unloads_during_a_long_graph() {
    let rig = Rig::new();
    let (_actor, run) = toil(&rig);
    rig.enclave.unload_timeout(Duration::from_secs(4)).unwrap();
    let outcome = run.wait();
    assert!(matches!(outcome, Err(Error::Core(Disconnected { .. }))), "{outcome:?}");
}

#[test]
fn a_sender_can_give_up_on_a_long_graph() {
    let rig = Rig::new();
    let (actor, run) = toil(&rig);
    assert_eq!(run.timeout(BRIEFLY).wait(), Err(Error::Core(TimedOut)));
    actor.raise().wait().unwrap();
}

#[test]
fn no_call_comes_between_those_of_a_graph_that_changes_its_actor() {
    let (rig, g) = (Rig::new(), Builder::<LabRef>::new());
    let lab = rig.lab();
    g.for_(0, 200u64, |round| (g.actor().dawdle(round), g.actor().note(round)));
    let run = g.build((), ()).unwrap().run(&lab).start().unwrap();
    assert_eq!(lab.notes().wait(), Ok(Vec::from_iter(0..200)));
    run.wait().unwrap();
}
