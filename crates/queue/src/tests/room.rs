//! How the region is shared out, and how those who wait for room take turns.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::atomic::hooked;
use super::fixture::{outgoing, Fixture, Shorthand, COMMON};
use super::frozen::{at_every_step, freeze};
use crate::host::wait_lists::PATIENCE;
use crate::{
    ChannelId, Fault, Payload, Port, Priority, ReplyTo, RequestWords, Select, Source, Wait,
    WaitListMonitor, Waiter, WaiterId,
};

/// The slots in each segment, at a small capacity.
const SLOTS: usize = 12;
const LARGE: usize = 1 << 16;
const WORDS: RequestWords = RequestWords { reply_to: ReplyTo::NOBODY, id: 0, word: 0 };

fn memory(fixture: &Fixture) -> usize {
    fixture.shared().layout.limits().memory
}

/// Sends words to `to` until it is full, and returns how many.
fn fill(port: &mut Port, to: ChannelId) -> usize {
    let refusal = |word| port.try_send(to, 0, word).err().map(|fault| (word as usize, fault));
    let (count, fault) = (0..).find_map(refusal).unwrap();
    assert_eq!(fault, Fault::Full);
    count
}

fn hold_all_memory(port: &Port) -> Vec<Payload> {
    std::iter::from_fn(|| port.payload(LARGE).ok()).collect()
}

fn try_send_large(port: &mut Port, to: ChannelId) -> Result<(), Fault> {
    port.send(to, outgoing(&mut (0, 0, vec![0; LARGE])), Wait::Never)
}

/// A task's send of `bytes` to the side's channel.
struct Task {
    waiter: Waiter,
    bytes: Vec<u8>,
}

impl Task {
    fn refused(port: &mut Port, len: usize) -> Self {
        let mut task = Self { waiter: Waiter::for_task(port.side()), bytes: vec![0; len] };
        assert!(!task.attempt(port, Priority::Newcomer));
        assert!(!task.poll(port));
        task
    }

    fn attempt(&mut self, port: &mut Port, priority: Priority) -> bool {
        port.set_priority(Some(priority));
        let sent = port.offer(COMMON, WORDS, &mut Source::Bytes(&self.bytes));
        port.set_priority(None);
        if let Err(fault) = sent {
            assert_eq!(fault, Fault::Full);
            let _ = port.note_refusal(&mut self.waiter);
        }
        sent.is_ok()
    }

    /// Returns whether it has been sent.
    fn poll(&mut self, port: &mut Port) -> bool {
        while let Some(priority) = self.waiter.poll(&port.shared) {
            if self.attempt(port, priority) {
                let _ = self.waiter.leave(&port.shared);
                return true;
            }
        }
        false
    }
}

/// The tasks that one round of the monitor wakes.
fn woken(fixture: &Fixture, monitor: &mut WaitListMonitor) -> Vec<WaiterId> {
    let mut ids = Vec::new();
    monitor.round(fixture.shared(), |_, id| ids.push(id));
    ids
}

/// Takes enough messages to move the head of the side's channel.
fn take_a_segment(port: &mut Port) {
    (0..=SLOTS).for_each(|_| _ = port.word(Select::ANY, Wait::Never).unwrap());
}

#[test]
fn segments_count_against_the_limit_and_leave_room_for_payloads_and_idle_channels() {
    let fixture = Fixture::new(4096);
    let mut port = fixture.port();
    let crowd = Vec::from_iter((0..100).map(|_| fixture.port()));
    let accepted: usize = crowd.iter().map(|other| fill(&mut port, other.inbox())).sum();
    assert!(accepted * 64 > memory(&fixture) / 3, "only {accepted} were accepted");
    let held = hold_all_memory(&port);
    assert!(held.len() * LARGE > memory(&fixture) * 2 / 5, "only {} payloads fit", held.len());
    assert!(fixture.shared().bytes_in_use() <= memory(&fixture) + (256 << 10));
    assert_eq!(fill(&mut port, COMMON), 2 * SLOTS);
}

#[test]
fn the_runtimes_own_messages_go_in_however_full_the_region_is() {
    let fixture = Fixture::new(1);
    let (mut port, run_queue) = (fixture.port(), ChannelId::run_queue(0));
    fixture.shared().open(run_queue).unwrap();
    let _held = hold_all_memory(&port);
    for _ in 0..400_000 {
        port.follow_up(0, WORDS).unwrap();
    }
    assert_eq!(fixture.shared().depth(run_queue), 400_000);
}

#[test]
fn a_backlog_of_payloads_takes_no_more_than_it_leaves() {
    let fixture = Fixture::new(4096);
    let (mut port, other) = (fixture.port(), fixture.port());
    for _ in 0..2 {
        let mut count = |to| (0..).find(|_| try_send_large(&mut port, to).is_err()).unwrap();
        assert_eq!(count(COMMON) * LARGE, memory(&fixture) / 2);
        assert_eq!(try_send_large(&mut port, COMMON), Err(Fault::Full));
        assert_eq!(port.drain().len() * LARGE, memory(&fixture) / 2);
    }
    while try_send_large(&mut port, COMMON).is_ok() {}
    assert_eq!(try_send_large(&mut port, other.inbox()), Ok(()));
}

#[test]
fn waiters_go_in_order_and_each_call_wakes_one() {
    let (fixture, mut monitor) = (Fixture::new(1), WaitListMonitor::default());
    let mut port = fixture.port();
    fill(&mut port, COMMON);
    let mut tasks = Vec::from_iter((0..50).map(|_| Task::refused(&mut port, 0)));
    assert_eq!(woken(&fixture, &mut monitor), []);
    take_a_segment(&mut port);
    while !tasks.is_empty() {
        assert_eq!(woken(&fixture, &mut monitor), [tasks[0].waiter.id().unwrap()]);
        assert!(!tasks[1..].iter_mut().any(|task| task.poll(&mut port)));
        assert!(tasks.remove(0).poll(&mut port));
        assert_eq!(fill(&mut port, COMMON), SLOTS - 1);
        assert_eq!(woken(&fixture, &mut monitor), []);
        (0..SLOTS).for_each(|_| assert!(port.word(Select::ANY, Wait::Never).is_ok()));
    }
}

#[test]
fn a_newcomer_goes_behind_a_waiter_but_a_send_that_will_not_wait_does_not() {
    let fixture = Fixture::new(1);
    let mut port = fixture.port();
    fill(&mut port, COMMON);
    let mut first = Task::refused(&mut port, 0);
    take_a_segment(&mut port);
    let _second = Task::refused(&mut port, 0);
    assert_eq!(fill(&mut port, COMMON), SLOTS);
    assert!(first.poll(&mut port), "a waiter that was overtaken goes in all the same");
}

#[test]
fn waiters_that_stall_or_leave_hold_up_nobody_for_long() {
    let (fixture, mut monitor) = (Fixture::new(1), WaitListMonitor::default());
    let mut port = fixture.port();
    fill(&mut port, COMMON);
    let mut tasks = Vec::from_iter((0..2000).map(|_| Task::refused(&mut port, 0)));
    let mut last = Task::refused(&mut port, 0);
    tasks[1000..].iter_mut().for_each(|task| _ = task.waiter.leave(fixture.shared()));
    port.drain();
    let (start, id) = (fixture.shared().os.now(), last.waiter.id().unwrap());
    while !woken(&fixture, &mut monitor).contains(&id) {
        assert!(fixture.shared().os.now() - start < 15 * PATIENCE);
    }
    assert!(last.poll(&mut port));
    assert!(tasks[0].poll(&mut port), "one that lost its place still sends");
}

#[test]
fn a_waiter_frozen_at_any_step_holds_up_nobody_for_long() {
    at_every_step(|&step| {
        let fixture = Rc::new(Fixture::new(1));
        let (mut frozen, mut port) = (fixture.port(), fixture.port());
        fill(&mut port, COMMON);
        let theirs = Rc::clone(&fixture);
        let meanwhile = move || {
            let (mut task, mut monitor) = (Task::refused(&mut port, 0), WaitListMonitor::default());
            port.drain();
            let id = task.waiter.id().unwrap();
            assert!((0..100).any(|_| woken(&theirs, &mut monitor).contains(&id)), "step {step}");
            assert!(task.poll(&mut port), "step {step}");
        };
        let wait = Wait::For(Duration::from_millis(5));
        // The spin is thousands of steps that are all alike.
        frozen.state.room_backoff = crate::wait::backoff::Backoff::up_to(2);
        freeze(step, meanwhile, || _ = frozen.send(COMMON, outgoing(&mut (0, 0, vec![])), wait))
    });
}

#[test]
fn freed_memory_calls_a_waiter_and_the_monitor_rests_until_then() {
    let (fixture, mut monitor) = (Fixture::new(8), WaitListMonitor::default());
    let mut port = fixture.port();
    let mut held = hold_all_memory(&port);
    let mut task = Task::refused(&mut port, LARGE);
    for _ in 0..3 {
        assert_eq!(monitor.round(fixture.shared(), |_, _| panic!("nothing was freed")), None);
    }
    assert_eq!(fill(&mut port, COMMON), 2 * SLOTS, "words do not wait behind it");
    port.drain();
    held.pop();
    let id = task.waiter.id().unwrap();
    assert!((0..2).any(|_| woken(&fixture, &mut monitor) == [id]));
    assert!(task.poll(&mut port));
}

#[test]
fn threads_that_have_gone_cost_later_messages_nothing() {
    let steps_after = |crowd| {
        let fixture = Fixture::new(4096);
        let mut port = fixture.port();
        let records = Vec::from_iter((0..crowd).map(|_| fixture.record()));
        records.into_iter().for_each(|record| fixture.shared().clear_record(record));
        let steps = Rc::new(RefCell::new(0));
        let counter = Rc::clone(&steps);
        let work = || (0..3).for_each(|_| assert_eq!(fill(&mut port, COMMON), port.drain().len()));
        hooked(move |_| *counter.borrow_mut() += 1, work);
        steps.take()
    };
    let (before, after) = (steps_after(0), steps_after(10_000));
    assert!(after < before + before / 50, "{before} steps, and then {after}");
}
