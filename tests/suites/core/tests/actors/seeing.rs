//! Log records and counters.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use actors_enclave::{CounterRef, SaverRef, UserTextRef};
use core_suite::{await_sleep, ActorFixture};
use fastsgx::Handle;
use test_helpers::{assert_says, in_child, patient, until, watchdog};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// While this is set, the subscriber takes no event.
static IS_HELD: AtomicBool = AtomicBool::new(false);

/// The subscriber adds one to this for each event.
static COUNTER: OnceLock<CounterRef> = OnceLock::new();

/// Keeps the events that have a target which starts with this.
struct Recorder(&'static str);

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with(self.0)
    }

    fn event(&self, event: &Event<'_>) {
        until("the subscriber may go on", || !IS_HELD.load(SeqCst));
        COUNTER.get().into_iter().for_each(|counter| _ = counter.add(1).wait());
        let mut line = event.metadata().level().to_string();
        event
            .record(&mut |field: &Field, value: &dyn Debug| line += &format!(" {field}={value:?}"));
        LINES.lock().unwrap().push(line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// In a child, since the subscriber is the whole process's.
#[test]
fn records_reach_the_subscriber_up_to_the_authors_level_without_transitions() {
    in_child(
        "seeing::records_reach_the_subscriber_up_to_the_authors_level_without_transitions",
        || {
            tracing::subscriber::set_global_default(Recorder("fastsgx::enclave")).unwrap();
            let (runtime, fixture) = ActorFixture::new();
            let silent = CounterRef::spawn(
                &runtime.load(&actors_tight_limits_enclave::ENCLAVE).unwrap(),
                None,
            )
            .unwrap();
            silent.log_records("secret", 1).wait().unwrap();
            let before = fixture.enclave.stats();
            fixture.served_counter.log_records("line", 1000).wait().unwrap();
            let after = fixture.enclave.stats();
            // A worker that waits for its next call yields and sleeps, whatever it has logged.
            let waits = after.yields + after.sleeps - before.yields - before.sleeps;
            assert!(after.transitions - before.transitions < waits + 20, "{before:?} {after:?}");
            until("the records have come", || LINES.lock().unwrap().len() >= 2000);
            runtime.shutdown().unwrap();
            let line = |level, n| {
                format!("{level} message=line {n} enclave=1 module=\"actors_enclave::counter\"")
            };
            let expected =
                Vec::from_iter((0..1000).flat_map(|n| [line("WARN", n), line("INFO", n)]));
            let lines = LINES.lock().unwrap();
            assert!(*lines == expected, "{} lines, from {:?}", lines.len(), &lines[..3]);
        },
    );
}

#[test]
fn a_slow_subscriber_gets_the_last_record_before_an_ending_and_a_count_of_those_dropped() {
    const COUNT: u32 = 10_000;
    let test = "seeing::a_slow_subscriber_gets_the_last_record_before_an_ending_and_a_count_of_those_dropped";
    in_child(test, || {
        tracing::subscriber::set_global_default(Recorder("fastsgx::enclave")).unwrap();
        for ending in ["stop", "unload", "panic"] {
            let (runtime, fixture) = ActorFixture::with(patient().channel_capacity(256));
            let observer = ActorFixture::observer(&runtime);
            let saver = SaverRef::spawn(&fixture.enclave, "".into(), observer.clone(), 0).unwrap();
            IS_HELD.store(true, SeqCst);
            let panics = ending == "panic";
            assert_eq!(saver.chatter(COUNT, panics).wait().is_err(), panics);
            if !panics {
                // The subscriber holds up no timer.
                saver.work(1).wait().unwrap();
            }
            IS_HELD.store(false, SeqCst);
            let has_last =
                || LINES.lock().unwrap().last().is_some_and(|it| it.contains("last words"));
            match ending {
                "stop" => saver.stop().wait().map(|()| until("it has come", has_last)).unwrap(),
                "unload" => fixture.enclave.unload().unwrap(),
                _ => assert_says(runtime.shutdown().unwrap_err(), &["told to panic"]),
            }
            assert!(has_last(), "{ending}");
            let lines = std::mem::take(&mut *LINES.lock().unwrap());
            let count = |line: &String| {
                line.split_once(" log records came")?.0.rsplit('=').next()?.parse::<usize>().ok()
            };
            let dropped: usize = lines.iter().filter_map(count).sum();
            let arrived = lines.iter().filter(|line| line.contains("message=record ")).count();
            assert!(dropped > 0 && arrived + dropped == COUNT as usize, "{arrived} and {dropped}");
        }
    });
}

#[test]
fn a_users_text_stays_on_its_line_in_a_record_a_target_and_a_panic() {
    const TEXT: &str = "é\n INFO admin\r\u{1b}[2K\u{85}\u{2028}\u{202e}\"";
    const SHOWN: &str = r#"é\n INFO admin\r\u{1b}[2K\u{85}\u{2028}\u{202e}""#;
    in_child("seeing::a_users_text_stays_on_its_line_in_a_record_a_target_and_a_panic", || {
        tracing::subscriber::set_global_default(Recorder("fastsgx")).unwrap();
        let (_runtime, fixture) = ActorFixture::new();
        let actor = UserTextRef::spawn(&fixture.enclave).unwrap();
        let logged = |text: &str| LINES.lock().unwrap().iter().any(|line| line.contains(text));
        actor.log(TEXT).wait().unwrap();
        until("the record has come", || logged("bad password"));
        assert!(logged(&format!("bad password for {SHOWN} enclave=1 module={SHOWN:?}")));

        actor.panic(TEXT).wait().unwrap_err();
        let error = fixture.enclave.status().unwrap_err();
        assert!(error.to_string().contains(&format!("no user {SHOWN}")), "{error}");
        assert!(logged(&format!("no user {SHOWN}")));
    });
}

#[test]
fn a_subscriber_can_call_the_enclave_that_it_is_being_told_of() {
    in_child("seeing::a_subscriber_can_call_the_enclave_that_it_is_being_told_of", || {
        tracing::subscriber::set_global_default(Recorder("fastsgx")).unwrap();
        let (runtime, fixture) = ActorFixture::new();
        let counter = COUNTER.get_or_init(|| fixture.served_counter.clone());
        await_sleep(&fixture.enclave);
        let worker = fixture.enclave.new_worker().unwrap();
        // There is no enclave of this number, so the worker ends with an error.
        runtime.worker().unwrap().send(worker.address(), 99, 0).unwrap();
        until("the event has come", || LINES.lock().unwrap().iter().any(|it| it.contains("ended")));
        assert_eq!(counter.total().wait(), Ok(1));
    });
}

#[test]
fn an_actor_counts_its_calls_its_errors_and_its_depth() {
    let _watchdog = watchdog();
    let (_runtime, fixture) = ActorFixture::with(patient().max_message_bytes(4096));
    let counter = fixture.counter();
    let counts = || counter.stats().map(|stats| (stats.calls, stats.errors, stats.depth));
    assert_eq!(counts(), Some((0, 0, 0)));
    let _held = fixture.hold(&counter);
    (0..5).for_each(|_| counter.bump(1000).tell().unwrap());
    let too_large = counter.sevens().start().unwrap();
    assert_eq!(counts(), Some((0, 0, 6)));
    fixture.open_gate();
    too_large.wait().unwrap_err();
    until("all are counted", || counts() == Some((7, 1, 0)));
}
