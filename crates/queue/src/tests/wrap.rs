//! Counters as they wrap.

use super::fixture::{Fixture, Shorthand, COMMON};
use std::sync::Arc;

use super::frozen::{at_every_step, freeze};
use super::machine::MEANWHILE;
use crate::channel::state::{HEAD, TAIL, WATCHED};
use crate::memory::stack::Stack;
use crate::region::layout::{CELL_TABLE, CLAIM_TABLE, SEGMENT_CLASSES};
use crate::region::thread::{DECLARATIONS, FUTEX};
use crate::{
    Answered, ChannelId, Fault, Listener, Payload, Port, ReplyTo, ReplyWords, RequestWords, Select,
    Wait,
};

/// Sends `port` a message while it sleeps. The machine panics if that does not wake it.
fn wake(fixture: &Fixture, port: &mut Port) {
    let mut sender = fixture.port();
    MEANWHILE.set(Some(Box::new(move || sender.try_send(COMMON, 0, 7).unwrap())));
    assert_eq!(port.word(Select::ANY, Wait::Forever), Ok(7));
}

#[test]
fn order_depth_and_capacity_survive_the_wrap_of_positions() {
    for first in [u32::MAX - 30, u32::MAX - 11, i32::MAX as u32 - 30] {
        let fixture = Fixture::new(24);
        for end in [HEAD, TAIL].map(|word| fixture.shared().at(COMMON.word(word))) {
            end.store(u64::from(first) << 32 | u64::from(end.load() as u32));
        }
        let segment =
            fixture.shared().segment(fixture.shared().at(COMMON.word(HEAD)).load()).unwrap();
        fixture.shared().at(segment.next()).store(segment.open());
        let mut port = fixture.port();
        for _ in 0..3 {
            let sent: Vec<_> =
                (0..99).take_while(|&n| port.try_send(COMMON, 0, n).is_ok()).collect();
            assert!((24..=48).contains(&sent.len()));
            assert_eq!(fixture.shared().depth(COMMON), sent.len());
            assert_eq!(port.drain(), sent);
            wake(&fixture, &mut port);
        }
    }
}

#[test]
fn a_stacks_tag_changes_at_each_step_across_its_wrap() {
    let fixture = Fixture::new(8);
    let class = fixture.shared().layout.class(SEGMENT_CLASSES);
    let (stack, top) =
        (Stack::new(fixture.shared(), class, class.pool()), fixture.shared().at(class.pool()));
    top.store(3 << 24);
    let mut seen = std::collections::BTreeSet::new();
    for _ in 0..4 {
        stack.push(&[5, 0]);
        assert!(seen.insert(top.load()));
        let mut out = [9; 3];
        assert_eq!((stack.pop(&mut out), out), (Ok(2), [5, 0, 9]));
        assert!(seen.insert(top.load()));
    }
}

#[test]
fn a_sleeper_is_woken_as_its_futex_and_its_declarations_wrap() {
    for futex in [1, (1 << 32) + 1] {
        let fixture = Fixture::new(8);
        let mut port = fixture.port();
        let record = port.inbox().thread_record();
        fixture.shared().at(record.word(FUTEX)).store(futex);
        fixture.shared().at(record.word(DECLARATIONS)).store(u64::MAX - 2);
        (0..4).for_each(|_| wake(&fixture, &mut port));
        assert_eq!(fixture.machine.wakes(record), 4);
    }
}

#[test]
fn a_watch_from_half_a_wrap_ago_hides_no_arrival() {
    let fixture = Fixture::new(8);
    let mut port = fixture.port();
    let head = (fixture.shared().at(COMMON.word(HEAD)).load() >> 32) as u32;
    let stale = head.wrapping_sub((1 << 31) + 5);
    fixture.shared().at(COMMON.word(WATCHED)).store(1 << 32 | u64::from(stale));
    wake(&fixture, &mut port);
}

#[test]
fn a_stalled_sender_does_not_mark_the_next_mailbox_with_its_index_as_scheduled() {
    at_every_step(|&step| {
        let fixture = Fixture::new(8);
        let (shared, mut port) = (Arc::clone(fixture.side.shared()), fixture.port());
        shared.open(ChannelId::run_queue(0)).unwrap();
        let old = shared.open_mailbox(0, ChannelId::FIRST_ACTOR).unwrap();
        let (id, position) = (old.id(), old.position());
        let reopen = move || {
            shared.close(id);
            shared.open_mailbox(0, ChannelId::FIRST_ACTOR).unwrap();
        };
        let request = RequestWords { reply_to: ReplyTo::NOBODY, id: id.raw(), word: 0 };
        // Step 0 is the sender's read of the mark.
        let reopened = freeze(step + 1, reopen, || port.schedule(0, id, position, request));
        let latest = fixture.shared().last_mailbox(0, ChannelId::FIRST_ACTOR);
        assert_eq!(fixture.shared().is_covered(latest, position), !reopened);
        reopened
    });
}

#[test]
fn a_cells_tickets_stay_apart_across_their_wrap() {
    let fixture = Fixture::new(8);
    let (shared, mut port) = (fixture.shared(), fixture.port());
    shared.at(CLAIM_TABLE).store(u64::from(u32::MAX - 2) << 32);
    shared.at(CELL_TABLE).store(u64::from(u32::MAX - 2) << 32);
    let mut ticket = shared.first_ticket(0, 0);
    for word in 0..5 {
        let mut payload = Payload::default();
        assert!(shared.is_awaited(ticket) && !shared.is_answered(ticket));
        assert_eq!(shared.listen(ticket, Listener::Task, 0), Ok(()));
        assert_eq!(Vec::from_iter(shared.unanswered_calls(0, 0)), [ticket]);
        assert_eq!(
            port.answer(ticket, ReplyWords { id: 0, word }, &mut payload),
            Ok(Answered::WakeTask { side: 0 })
        );
        assert_eq!(
            port.answer(ticket, ReplyWords { id: 0, word: 99 }, &mut payload),
            Err(Fault::Closed)
        );
        assert!(shared.is_answered(ticket) && shared.unanswered_calls(0, 0).count() == 0);
        assert_eq!(port.take_reply(ticket, &mut payload).unwrap().word, word);
        ticket = ticket.next();
    }
}
