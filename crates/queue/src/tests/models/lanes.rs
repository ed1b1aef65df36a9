//! Models of lanes.

use super::{model_reaching, spawn};
use crate::tests::fixture::{Fixture, Shorthand};
use crate::tests::lane_steps::{
    answer, bytes_of, call, open_lane, payload_of, reply, request, serve_mailbox,
};
use crate::{Mailbox, Offered, Payload, Port, ReplyWords, Ticket};

/// A length that needs a cell's second line, and that the models' limit on a payload allows.
const TWO_LINES: usize = 64;

/// A caller, the worker that polls its lane, a mailbox, and the ticket of the caller's next call.
fn setup(fixture: &Fixture) -> (Port, Port, Mailbox, Ticket) {
    let (mut caller, mut worker) = (fixture.port(), fixture.port());
    let mut mailbox = fixture.shared().open_mailbox(0, 1).unwrap();
    let ticket = open_lane(&mut caller, &mut worker, &mut mailbox);
    (caller, worker, mailbox, ticket)
}

#[test]
fn an_offer_is_either_accepted_whole_or_withdrawn() {
    model_reaching(4, |fixture| {
        let (mut me, mut worker, mut mailbox, ticket) = setup(fixture);
        let id = mailbox.id();
        let worker = spawn(move || {
            let offer = worker.find_offer(None)?;
            let header = worker.accept(&offer)?.header();
            assert_eq!((offer.mailbox, header.id, header.word), (id, 7, 7), "a torn offer");
            answer(&mut worker, ticket, 8);
            Some(())
        });
        let offered = call(&mut me, id, request(ticket, 7), &mut Payload::default());
        match offered {
            Offered::Withdrawn => serve_mailbox(&mut me, &mut mailbox),
            Offered::Started => {}
            Offered::Answered => assert_eq!(reply(&mut me, ticket), 8),
        }
        let is_accepted = worker.join().unwrap().is_some();
        assert_eq!(is_accepted, offered != Offered::Withdrawn, "a call ran twice, or never");
        assert_eq!(reply(&mut me, ticket), 8);
        is_accepted
    });
}

#[test]
fn an_offer_of_two_lines_arrives_whole() {
    model_reaching(2, |fixture| {
        let (mut me, mut worker, mailbox, ticket) = setup(fixture);
        let worker = spawn(move || {
            let (offer, mut payload) = (worker.find_offer(None)?, Payload::default());
            let call = worker.accept(&offer)?;
            assert!(worker.receive_payload(call, &mut payload));
            assert_eq!(bytes_of(&payload), [7; TWO_LINES], "a torn offer");
            Some(())
        });
        let mut payload = payload_of(&me, &[7; TWO_LINES]);
        me.call_in_lane(mailbox.id(), request(ticket, 7), &mut payload);
        worker.join().unwrap().is_some()
    });
}

#[test]
fn a_reply_of_two_lines_arrives_whole() {
    model_reaching(2, |fixture| {
        let (mut me, mut worker) = (fixture.port(), fixture.port());
        let (ticket, mut payload) = (fixture.shared().first_ticket(0, 0), Payload::default());
        let me = spawn(move || {
            let is_answered = me.shared.is_answered(ticket);
            if is_answered {
                me.take_reply(ticket, &mut payload).unwrap();
                assert_eq!(bytes_of(&payload), [8; TWO_LINES], "a torn reply");
            }
            is_answered
        });
        let mut payload = payload_of(&worker, &[8; TWO_LINES]);
        worker.answer(ticket, ReplyWords { id: 8, word: 8 }, &mut payload).map(drop).unwrap();
        me.join().unwrap()
    });
}

#[test]
fn a_lane_that_has_just_been_opened_loses_no_call() {
    model_reaching(3, |fixture| {
        let (mut me, mut worker) = (fixture.port(), fixture.port());
        let mut mailbox = fixture.shared().open_mailbox(0, 1).unwrap();
        let (id, ticket) = (mailbox.id(), fixture.shared().first_ticket(0, 0));
        worker.serve_lanes();
        call(&mut me, id, request(ticket, 1), &mut Payload::default());
        let worker = spawn(move || serve_mailbox(&mut worker, &mut mailbox));
        let has_lane = fixture.shared().is_answered(ticket)
            && reply(&mut me, ticket) == 2
            && me.has_lane(ticket.next(), id);
        if has_lane {
            let offered = me.call_in_lane(id, request(ticket.next(), 7), &mut Payload::default());
            assert_eq!(offered, Offered::Withdrawn, "nobody has accepted that call");
        }
        worker.join().unwrap();
        has_lane
    });
}

#[test]
fn a_worker_that_declines_late_overwrites_no_reply() {
    model_reaching(4, |fixture| {
        let (mut me, mut worker, mut mailbox, ticket) = setup(fixture);
        let worker = spawn(move || worker.find_offer(None).map(|offer| worker.decline(&offer)));
        let offered = call(&mut me, mailbox.id(), request(ticket, 7), &mut Payload::default());
        assert_eq!(offered, Offered::Withdrawn);
        serve_mailbox(&mut me, &mut mailbox);
        let has_declined = worker.join().unwrap().is_some();
        assert_eq!(reply(&mut me, ticket), 8);
        has_declined
    });
}

#[test]
fn an_offer_overtakes_no_message_even_behind_a_stalled_sender() {
    model_reaching(2, |fixture| {
        let (mut me, mut worker, mut mailbox, ticket) = setup(fixture);
        let (id, side, mut other) = (mailbox.id(), fixture.side.clone(), fixture.port());
        let other = spawn(move || other.try_send(id, 3, 3).unwrap());
        let worker = spawn(move || worker.find_offer(None).map(|_| mailbox.is_empty(&side)));
        me.try_send(id, 5, 5).unwrap();
        // `has_lane` would not trouble to offer this call, but would if it were another thread's.
        me.call_in_lane(id, request(ticket, 7), &mut Payload::default());
        other.join().unwrap();
        let found_empty = worker.join().unwrap();
        assert_ne!(found_empty, Some(true), "an offer would overtake a message");
        found_empty.is_some()
    });
}
