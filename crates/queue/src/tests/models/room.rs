//! The lists of those who wait for room.

use std::sync::Arc;

use super::{model, on, poll, post, spawn};
use crate::channel::wait_list::{Owner, WaitList};
use crate::sync::Word;
use crate::tests::fixture::{outgoing, Fixture, COMMON};
use crate::{
    Fault, MonitorMode, Port, ReplyTo, RequestWords, Source, Wait, WaitListMonitor, Waiter,
};

const WORDS: RequestWords = RequestWords { reply_to: ReplyTo::NOBODY, id: 0, word: 0 };

fn send(port: &mut Port) -> Result<(), Fault> {
    port.send(COMMON, outgoing(&mut (5, 5, vec![])), Wait::Forever)
}

#[test]
fn a_waiter_that_has_sent_calls_the_next() {
    model(1, 3, |fixture| {
        let mut me = fixture.port();
        post(&mut me, &[1, 2, 3, 4, 5, 6]);
        let senders = [on(fixture.port(), send), on(fixture.port(), send)];
        fixture.machine.await_sleeps(2);
        (1..6).for_each(|word| assert_eq!(poll(&mut me), Some(word)));
        senders.into_iter().for_each(|sender| assert_eq!(sender.join().unwrap(), Ok(())));
    });
}

#[test]
fn a_waiter_that_gives_up_passes_its_turn_on() {
    model(3, 1, |fixture| {
        let mut me = fixture.port();
        post(&mut me, &[1, 2, 3, 4]);
        assert_eq!(me.offer(COMMON, WORDS, &mut Source::Nothing), Err(Fault::Full));
        let mut first = Waiter::for_task(&fixture.side);
        let _ = me.note_refusal(&mut first);
        let second = on(fixture.port(), send);
        (1..4).for_each(|word| assert_eq!(poll(&mut me), Some(word)));
        let _ = first.leave(fixture.shared());
        assert_eq!(second.join().unwrap(), Ok(()));
        fixture.shared().call_front(WaitList::slots(COMMON));
        assert!(!fixture.shared().has_waiters(WaitList::slots(COMMON)));
    });
}

#[test]
fn no_waiter_is_passed_as_a_gap() {
    model(4, 1, |fixture| {
        let (list, side) = (WaitList::slots(COMMON), Arc::clone(&fixture.side));
        let other = spawn(move || side.shared().join(list, Owner::Task(0)).unwrap());
        let shared = fixture.shared();
        let mine = shared.join(list, Owner::Task(0)).unwrap();
        shared.leave(mine, None, || true);
        let theirs = other.join().unwrap();
        shared.call_front(list);
        assert_eq!(shared.front(list).0, theirs);
    });
}

#[test]
fn freed_memory_wakes_a_sender_through_the_monitor() {
    model(2, 8, |_| {
        let fixture = Fixture::with_memory(8, 128);
        let (me, mut port, record) = (fixture.port(), fixture.port(), fixture.record());
        let mut held = vec![me.payload(64).unwrap(), me.payload(64).unwrap()];
        let (side, is_done) = (Arc::clone(&fixture.side), Arc::new(Word::default()));
        let theirs = Arc::clone(&is_done);
        let sender = spawn(move || {
            port.send(COMMON, outgoing(&mut (0, 0, vec![0; 64])), Wait::Forever).unwrap();
            theirs.swap(1);
            side.shared().wake_thread(record);
        });
        held.pop();
        let (shared, mut monitor) = (fixture.shared(), WaitListMonitor::default());
        while is_done.load() == 0 {
            shared.monitor_sleep(record, MonitorMode::OnCall, || {
                monitor.round(shared, |_, _| unreachable!());
                (is_done.load() != 0).then_some(core::time::Duration::ZERO)
            });
        }
        sender.join().unwrap();
    });
}
