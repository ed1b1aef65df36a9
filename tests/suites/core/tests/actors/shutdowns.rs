//! What an unload or a shutdown finishes, in which order, and what it reports. Unless a test sets a timeout,
//! these use the default settings.

use std::sync::mpsc::{channel, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use actors_enclave::{FallibleRef, Observer, ObserverRef, SaverActor, SaverRef};
use core_suite::ActorFixture;
use fastsgx::{Cause, Failure, Handle};
use fastsgx_host::{Builder, Enclave, Error, Runtime};
use test_helpers::{abandoned, assert_says, failure, until, watchdog, Watchdog};

struct Events(Sender<String>);

impl Observer for Events {
    async fn note(&mut self, event: String) {
        self.0.send(event).unwrap();
    }

    async fn events(&self) -> Vec<String> {
        Vec::new()
    }
}

/// An enclave, and an observer on the host whose events outlive the runtime.
struct Scene {
    fixture: ActorFixture,
    observer: ObserverRef,
    events: Receiver<String>,
    _watchdog: Watchdog,
}

impl Scene {
    #[track_caller]
    fn new() -> (Runtime, Self) {
        Self::with(Runtime::builder())
    }

    #[track_caller]
    fn with(settings: Builder) -> (Runtime, Self) {
        let (_watchdog, (runtime, fixture)) = (watchdog(), ActorFixture::with(settings));
        let (sender, events) = channel();
        let observer = ObserverRef::serve(&runtime, Events(sender)).unwrap();
        (runtime, Self { fixture, observer, events, _watchdog })
    }

    fn spawn(&self, name: &str, depth: u32) -> SaverRef {
        SaverRef::spawn(&self.fixture.enclave, name.into(), self.observer.clone(), depth).unwrap()
    }

    fn serve(&self, runtime: &Runtime, name: &str, owned: Vec<SaverRef>) -> SaverRef {
        SaverRef::serve(runtime, SaverActor::owning(name, &self.observer, owned)).unwrap()
    }

    fn events(&self) -> Vec<String> {
        self.events.try_iter().collect()
    }
}

type Ending = fn(Runtime, &Enclave) -> Result<(), Error>;

/// A shutdown, and an unload that leaves the runtime to be dropped.
const ENDINGS: [Ending; 2] =
    [|runtime, _| runtime.shutdown(), |_runtime, enclave| enclave.unload()];

/// Runs `test` for both of those at once.
fn for_each_ending(test: impl Fn(Ending) + Sync) {
    let test = &test;
    thread::scope(|scope| {
        for end in ENDINGS {
            scope.spawn(move || test(end));
        }
    });
}

#[test]
fn a_backlog_of_over_a_second_is_served_and_then_the_stop_hook_runs() {
    for_each_ending(|end| {
        let (runtime, scene) = Scene::new();
        let saver = scene.spawn("saver", 0);
        (0..60).for_each(|_| saver.work(20).tell().unwrap());
        end(runtime, &scene.fixture.enclave).unwrap();
        assert_eq!(scene.events(), ["saver 60"]);
    });
}

#[test]
fn a_drop_waits_for_a_host_actors_backlog_and_for_slow_stop_hooks() {
    let (runtime, scene) = Scene::new();
    let (inside, outside) = (scene.spawn("inside", 0), scene.serve(&runtime, "outside", vec![]));
    inside.slow_down_stop(900).tell().unwrap();
    (0..40).for_each(|_| outside.work(20).tell().unwrap());
    drop(runtime);
    let mut events = scene.events();
    events.sort();
    assert_eq!(events, ["inside 0", "outside 40"]);
}

#[test]
fn a_constructor_that_is_suspended_finishes_and_its_actor_is_stopped() {
    let (runtime, scene) = Scene::new();
    let observer = Some(scene.observer.clone());
    let spawn = FallibleRef::spawn_async(&scene.fixture.enclave, "made", true, observer);
    let spawn = spawn.start().unwrap();
    scene.fixture.await_arrivals(1);
    thread::scope(|scope| {
        let shutdown = scope.spawn(|| runtime.shutdown());
        thread::sleep(10 * test_helpers::BRIEFLY);
        scene.fixture.open_gate();
        shutdown.join().unwrap().unwrap();
    });
    assert_eq!(scene.events(), ["made"]);
    drop(spawn);
}

#[test]
fn an_unload_adds_workers_for_handlers_that_wait_for_each_other() {
    let (_runtime, scene) = Scene::new();
    let (enclave, counter) = (&scene.fixture.enclave, scene.fixture.counter());
    // The last two meet only if each has a worker, and neither starts until the unload has begun.
    let other = scene.fixture.counter();
    counter.push_after(200, other.clone()).tell().unwrap();
    counter.bump(1).tell().unwrap();
    (0..2).for_each(|_| counter.block_at_gate(2).tell().unwrap());
    enclave.unload().unwrap();
}

#[test]
fn a_stop_hook_can_use_what_its_constructor_and_its_handlers_spawned() {
    for_each_ending(|end| {
        for detached in [false, true] {
            let (runtime, scene) = Scene::new();
            let saver = scene.spawn("a", 2);
            saver.adopt(scene.fixture.number(), "b".into()).wait().unwrap();
            if detached {
                saver.detach();
            }
            end(runtime, &scene.fixture.enclave).unwrap();
            let mut events = scene.events();
            assert_eq!(events[0], "a 0");
            events.sort();
            assert_eq!(events, ["a 0", "a+ 1", "a++ 1", "b 1"]);
        }
    });
}

#[test]
fn a_stop_hook_can_use_what_it_owns_in_an_older_or_a_newer_enclave() {
    let (runtime, scene) = Scene::new();
    let (middle, newest) = (ActorFixture::load(&runtime), ActorFixture::load(&runtime));
    let saver = SaverRef::spawn(&middle.enclave, "a".into(), scene.observer.clone(), 0).unwrap();
    saver.adopt(scene.fixture.number(), "b".into()).wait().unwrap();
    saver.adopt(newest.number(), "b".into()).wait().unwrap();
    runtime.shutdown().unwrap();
    assert_eq!(scene.events(), ["a 0", "b 1", "b 1"]);
}

#[test]
fn a_host_actors_stop_hook_can_use_the_handles_that_it_was_served_with() {
    let (runtime, scene) = Scene::new();
    let inner = scene.serve(&runtime, "inner", vec![scene.spawn("inside", 1)]);
    let _outer = scene.serve(&runtime, "outer", vec![inner]);
    runtime.shutdown().unwrap();
    assert_eq!(scene.events(), ["outer 0", "inner 1", "inside 1", "inside+ 1"]);
}

#[test]
fn a_host_actor_that_an_enclave_knows_can_use_what_it_spawned() {
    let (runtime, scene) = Scene::new();
    let owner = scene.serve(&runtime, "owner", vec![]);
    owner.detach();
    owner.adopt(scene.fixture.number(), "owned".into()).wait().unwrap();
    let _other = scene.spawn("other", 0);
    runtime.shutdown().unwrap();
    assert_eq!(scene.events(), ["other 0", "owner 0", "owned 1"]);
}

#[test]
fn a_host_actor_that_was_sent_to_an_enclave_outlasts_it_though_it_is_newer() {
    let (runtime, scene) = Scene::new();
    let _older = scene.spawn("older", 0);
    let (sender, events) = channel();
    let observer = ObserverRef::serve(&runtime, Events(sender)).unwrap();
    let _saver = SaverRef::spawn(&scene.fixture.enclave, "a".into(), observer.clone(), 0).unwrap();
    runtime.shutdown().unwrap();
    assert_eq!(Vec::from_iter(events), ["a 0"]);
}

#[test]
fn a_thread_that_keeps_telling_is_refused_and_all_that_was_accepted_runs() {
    let (runtime, scene) = Scene::with(Runtime::builder().channel_capacity(16));
    let saver = scene.spawn("saver", 0);
    let (accepted, refusal) = thread::scope(|scope| {
        let teller = scope.spawn(|| (0..).find_map(|n| Some((n, saver.work(2).tell().err()?))));
        until("it is busy", || saver.stats().unwrap().calls > 2);
        runtime.shutdown().unwrap();
        teller.join().unwrap().unwrap()
    });
    let to = scene.fixture.enclave.id().into();
    assert_eq!(refusal, fastsgx::Error::Closed { to, cause: Cause::Unloaded });
    assert_eq!(scene.events(), [format!("saver {accepted}")]);
}

#[test]
fn a_timeout_is_a_hard_limit_and_the_error_counts_what_was_left() {
    for_each_ending(|end| {
        let limit = Duration::from_secs(2);
        let (runtime, scene) = Scene::with(Runtime::builder().shutdown_timeout(limit));
        let (held, _free) = (scene.spawn("held", 0), scene.spawn("free", 0));
        held.wait_at_gate().tell().unwrap();
        (0..7).for_each(|_| held.work(0).tell().unwrap());
        let lost = abandoned(end(runtime, &scene.fixture.enclave));
        assert_eq!((lost.calls, lost.interrupted, lost.panics), (7, 1, 0), "{lost}");
        assert_says(&lost, &["never ran: 7", "`shutdown_timeout`"]);
        assert_eq!((lost.actors, scene.events()), (1, vec!["free 0".into()]), "{lost}");
    });
}

#[test]
fn a_panic_in_a_stop_hook_is_reported_with_its_text() {
    for_each_ending(|end| {
        let (runtime, scene) = Scene::new();
        let saver = scene.spawn("saver", 0);
        saver.break_stop().wait().unwrap();
        let lost = abandoned(end(runtime, &scene.fixture.enclave));
        assert!(matches!(lost.failures[..], [Error::Panicked { .. }]), "{lost}");
        assert_eq!(lost.panics, 1);
        assert_says(lost, &["could not save"]);
    });
}

#[test]
fn an_earlier_panic_is_reported_once_unless_the_program_has_asked_for_it() {
    let panicked = |asks: bool| {
        let (runtime, scene) = Scene::new();
        scene.spawn("saver", 0).chatter(0, true).tell().unwrap();
        until("it has ended", || scene.fixture.enclave.stats().workers == 0);
        assert!(!asks || scene.fixture.enclave.status().is_err());
        (runtime, scene.fixture.enclave.clone())
    };
    assert_eq!(abandoned(panicked(false).0.shutdown()).panics, 1);
    panicked(true).0.shutdown().unwrap();
    let (runtime, enclave) = panicked(false);
    assert_eq!(abandoned(enclave.unload()).panics, 1);
    runtime.shutdown().unwrap();
}

#[test]
fn panics_on_the_host_that_no_caller_hears_of_are_counted() {
    let (runtime, scene) = Scene::new();
    let [told, waited, stopped, ended] = [(); 4].map(|()| scene.serve(&runtime, "saver", vec![]));
    told.chatter(0, true).tell().unwrap();
    assert_eq!(failure(waited.chatter(0, true).wait()), Failure::Panicked);
    stopped.break_stop().wait().unwrap();
    assert_eq!(failure(stopped.stop().wait()), Failure::Panicked);
    ended.break_stop().wait().unwrap();
    assert_eq!(abandoned(runtime.shutdown()).panics, 3);
}

#[test]
fn a_host_actor_that_is_detached_is_there_for_a_stop_hook_though_it_is_newer() {
    let (runtime, scene) = Scene::new();
    let _older = scene.spawn("older", 0);
    scene.serve(&runtime, "service", vec![]).detach();
    runtime.shutdown().unwrap();
    assert_eq!(scene.events(), ["older 0", "service 0"]);
}

#[test]
fn an_idle_runtime_ends_without_waiting_for_a_sleeping_task() {
    let (runtime, scene) = Scene::new();
    scene.fixture.served_counter.bump_later().wait().unwrap();
    let start = Instant::now();
    runtime.shutdown().unwrap();
    // Any wait that gives up takes at least five seconds.
    assert!(start.elapsed() < Duration::from_secs(4));
}

#[test]
#[ignore = "waits out the default limits, which takes twelve seconds"]
fn by_default_a_stall_and_endless_work_both_end_and_other_actors_still_save() {
    thread::scope(|scope| {
        scope.spawn(|| {
            let (runtime, scene) = Scene::new();
            let (held, _free) = (scene.spawn("held", 0), scene.spawn("free", 1));
            held.wait_at_gate().tell().unwrap();
            held.work(0).tell().unwrap();
            let lost = abandoned(runtime.shutdown());
            assert_eq!((lost.calls, lost.interrupted, lost.actors), (1, 1, 1), "{lost}");
            assert_eq!(scene.events(), ["free 0", "free+ 1"]);
        });
        let (runtime, scene) = Scene::new();
        let saver = scene.spawn("saver", 1);
        saver.slow_down_stop(1000).tell().unwrap();
        saver.repeat().tell().unwrap();
        runtime.shutdown().unwrap();
        assert_eq!(scene.events().last().unwrap(), "saver+ 1");
    });
}

#[test]
fn an_unload_waits_for_a_task_that_awaits_a_call_to_another_enclave() {
    let (_watchdog, (runtime, near)) = (watchdog(), ActorFixture::new());
    let far = ActorFixture::load(&runtime);
    let counter = far.counter();
    let _held = far.hold(&counter);
    near.served_counter.bump_twice_in_task(counter.clone()).wait().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(std::time::Duration::from_millis(200));
            far.open_gate();
        });
        near.enclave.unload().unwrap();
    });
    assert_eq!(counter.total().wait(), Ok(2));
}
