//! Lanes, with the worker's steps put between any two of the caller's.

use std::cell::RefCell;
use std::rc::Rc;

use fastrand::Rng;

use super::atomic::hooked;
use super::fixture::{Fixture, Shorthand};
use super::frozen::{at_every_step, freeze};
use super::lane_steps::{
    answer, bytes_of, call, open_lane, payload_of, reply, request, serve_mailbox,
};
use crate::region::access::Offset;
use crate::{
    ChannelId, Fault, Look, Mailbox, Offered, Payload, Port, ReadyTasks, ReplyWords, Source,
    Ticket, CELL_BYTES,
};

struct Worker {
    port: Port,
    mailbox: Mailbox,
    /// The bytes of each call that it has accepted.
    accepted: Vec<Vec<u8>>,
}

impl Worker {
    /// A worker of enclave 1.
    fn new(fixture: &Fixture) -> Self {
        let port = fixture.port_of(&fixture.enclave(1));
        let mailbox = port.shared.open_mailbox(1, 2).unwrap();
        Self { port, mailbox, accepted: Vec::new() }
    }

    fn open_lane(&mut self, caller: &mut Port) -> Ticket {
        open_lane(caller, &mut self.port, &mut self.mailbox)
    }

    fn serve_lane(&mut self) {
        let (Some(offer), mut payload) = (self.port.find_offer(None), Payload::default()) else {
            return;
        };
        if let Some(call) = self.port.accept(&offer) {
            assert!(self.port.receive_payload(call, &mut payload));
            let header = offer.header();
            assert_eq!((offer.mailbox, header.side), (self.mailbox.id(), 0));
            self.accepted.push(bytes_of(&payload));
            answer(&mut self.port, header.reply_to.ticket().unwrap(), header.word + 1);
        }
    }
}

#[test]
fn a_call_arrives_once_with_its_bytes_whenever_the_worker_looks() {
    for len in [0, 32, 33, 96, 97, 40_000] {
        let (bytes, mut outcomes) =
            (Vec::from_iter((1..=len).map(|index| index as u8)), Vec::new());
        at_every_step(|&step| {
            let fixture = Fixture::new(8);
            let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
            let (ticket, id) = (worker.open_lane(&mut caller), worker.mailbox.id());
            let (worker, mut payload) =
                (Rc::new(RefCell::new(worker)), payload_of(&caller, &bytes));
            let theirs = Rc::clone(&worker);
            let send = || outcomes.push(call(&mut caller, id, request(ticket, 7), &mut payload));
            let has_looked = freeze(step, move || theirs.borrow_mut().serve_lane(), send);

            let Worker { mut port, mut mailbox, mut accepted } =
                Rc::into_inner(worker).unwrap().into_inner();
            if let Ok(((), call)) = port.take_from(&mut mailbox, Look::Thorough, |_| Some(())) {
                assert!(port.receive_payload(call, &mut payload));
                accepted.push(bytes_of(&payload));
                answer(&mut port, ticket, 8);
            }
            assert!(accepted == [&bytes[..]], "step {step}");
            assert_eq!(reply(&mut caller, ticket), 8);
            drop((payload, caller, port));
            assert_eq!(fixture.payload_bytes(), 0, "step {step}");
            has_looked
        });
        assert!(outcomes.contains(&Offered::Answered) && outcomes.contains(&Offered::Withdrawn));
    }
}

#[test]
fn a_reply_that_fits_its_cell_takes_no_block_and_leaves_no_earlier_bytes() {
    let fixture = Fixture::new(8);
    let (mut caller, mut worker) = (fixture.port(), fixture.port());
    let (mut ticket, mut taken) = (fixture.shared().first_ticket(0, 0), Payload::default());
    for len in (0..=CELL_BYTES as u8).rev() {
        let bytes = Vec::from_iter(len..2 * len);
        let (words, mut payload) = (ReplyWords { id: 0, word: 0 }, payload_of(&worker, &bytes));
        worker.answer(ticket, words, &mut payload).map(drop).unwrap();
        assert_eq!(fixture.payload_bytes(), 0);
        caller.take_reply(ticket, &mut taken).unwrap();
        assert_eq!(bytes_of(&taken), bytes);
        assert!(taken.as_inline().unwrap()[bytes.len()..].iter().all(|&byte| byte == 0));
        ticket = ticket.next();
    }
}

#[test]
fn a_call_that_is_given_up_keeps_its_bytes_when_its_cell_is_used_again() {
    let mut has_started = false;
    at_every_step(|&step| {
        let fixture = Fixture::new(8);
        let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
        let (ticket, id) = (worker.open_lane(&mut caller), worker.mailbox.id());
        let worker = Rc::new(RefCell::new((worker.port, None)));
        let (theirs, mut payload) = (Rc::clone(&worker), payload_of(&caller, &[7; CELL_BYTES]));
        let accept = move || {
            let (port, call) = &mut *theirs.borrow_mut();
            *call = port.find_offer(None).and_then(|offer| port.accept(&offer));
        };
        let has_looked =
            freeze(step, accept, || _ = caller.call_in_lane(id, request(ticket, 7), &mut payload));
        if let (port, Some(call)) = Rc::into_inner(worker).unwrap().into_inner() {
            assert!(fixture.shared().abandon(ticket));
            let (words, mut later) =
                (ReplyWords { id: 0, word: 0 }, payload_of(&caller, &[9; CELL_BYTES]));
            caller.answer(ticket.next(), words, &mut later).map(drop).unwrap();
            assert!(port.receive_payload(call, &mut later));
            assert_eq!(bytes_of(&later), [7; CELL_BYTES], "step {step}");
            has_started = true;
        }
        has_looked
    });
    assert!(has_started);
}

#[test]
fn a_slot_refuses_bytes_that_only_a_cell_has_room_for() {
    let fixture = Fixture::new(8);
    let (mut caller, worker) = (fixture.port(), Worker::new(&fixture));
    let (ticket, mut payload) =
        (fixture.shared().first_ticket(0, 0), payload_of(&caller, &[7; 33]));
    let sent =
        caller.offer(worker.mailbox.id(), request(ticket, 7), &mut Source::Call(&mut payload));
    assert_eq!(sent, Err(Fault::TooLarge(33)));
    assert!(payload.into_payload().is_none());
}

#[test]
fn a_lane_leads_to_any_actor_of_its_side_and_to_no_other_side() {
    let fixture = Fixture::new(8);
    let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
    let ticket = worker.open_lane(&mut caller);
    assert!(!caller.has_lane(ticket, ChannelId::of_mailbox(2, 2, 1)));
    let last = ChannelId::of_mailbox(1, crate::MAILBOXES - 1, ChannelId::LAST_GENERATION);
    assert!(caller.has_lane(ticket, last));
    caller.call_in_lane(last, request(ticket, 7), &mut Payload::default());
    assert_eq!(worker.port.find_offer(None).unwrap().mailbox, last);
}

#[test]
fn a_worker_that_stops_spinning_closes_its_lanes() {
    let fixture = Fixture::new(8);
    let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
    let ticket = worker.open_lane(&mut caller);
    assert!(caller.has_lane(ticket, worker.mailbox.id()));
    assert!(worker.port.take(Look::Thorough, |_| ()).unwrap().is_none());
    assert_eq!(worker.port.spin_for_work(None, &ReadyTasks::default()), None);
    assert!(!caller.has_lane(ticket, worker.mailbox.id()));
}

#[test]
fn a_further_caller_takes_the_lane_that_has_been_quiet_for_longest() {
    let fixture = Fixture::new(8);
    let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
    let id = worker.mailbox.id();
    worker.port.serve_lanes();
    let tickets = [0, 1, 2, 3, 4, 5, 6, 7, 8].map(|cell| {
        let ticket = fixture.shared().first_ticket(0, cell);
        call(&mut caller, id, request(ticket, 1), &mut Payload::default());
        serve_mailbox(&mut worker.port, &mut worker.mailbox);
        assert_eq!(reply(&mut caller, ticket), 2);
        ticket.next()
    });
    assert_eq!(
        tickets.map(|ticket| caller.has_lane(ticket, id)),
        [0, 1, 1, 1, 1, 1, 1, 1, 1].map(|it| it == 1)
    );
}

#[test]
fn an_offer_that_is_left_in_a_cell_is_not_freed_as_a_reply() {
    let fixture = Fixture::new(8);
    let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
    let ticket = worker.open_lane(&mut caller);
    let mut payload = payload_of(&caller, &[7; 40_000]);
    let held = fixture.payload_bytes();
    // Every bit of this name is set that could be taken for the form of a block.
    let to = ChannelId::of_mailbox(1, crate::MAILBOXES - 1, ChannelId::LAST_GENERATION);
    assert_eq!(caller.call_in_lane(to, request(ticket, 7), &mut payload), Offered::Withdrawn);
    fixture.shared().reset_cells(0);
    assert_eq!(fixture.payload_bytes(), held);
}

#[test]
fn a_worker_takes_few_steps_and_stays_in_bounds_whatever_its_lane_holds() {
    let (mut accepted, mut invalid) = (0, 0);
    for seed in 0..1000 {
        let (fixture, mut rng) = (Fixture::new(8), Rng::with_seed(seed));
        let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
        let ticket = worker.open_lane(&mut caller);
        let (region, base, mut steps) = (fixture.machine.region(), fixture.machine.base, 0..200);
        let cell = fixture.shared().cell(ticket);
        cell.iter().for_each(|word| word.store(rng.u64(..) >> rng.u32(..64)));
        cell[0].store(ticket.finished() | u64::from(rng.u32(..) | 1));
        let hook = move |address: usize| {
            assert!(steps.next().is_some(), "seed {seed}");
            let next = Offset(address.wrapping_sub(base) / 8);
            if next.0 < region.words() && rng.u8(..16) == 0 {
                region.at(next).store(rng.u64(..) >> rng.u32(..64));
            }
        };
        hooked(hook, || {
            let (Some(offer), mut payload) = (worker.port.find_offer(None), Payload::default())
            else {
                return;
            };
            assert!(
                offer.mailbox.is_mailbox_of(1) && offer.header().reply_to.ticket() == Some(ticket)
            );
            let call = worker.port.accept(&offer);
            let has_bytes = call.map(|call| worker.port.receive_payload(call, &mut payload));
            assert!(bytes_of(&payload).len() <= payload.capacity());
            accepted += usize::from(has_bytes == Some(true));
            invalid += usize::from(has_bytes == Some(false));
            assert!(worker.port.find_offer(None).is_none(), "one lane gave two offers");
        });
    }
    assert!(accepted > 20 && invalid > 20, "{accepted} and {invalid}");
}

#[test]
fn a_worker_does_not_learn_to_wait_for_offers_while_messages_come_at_once() {
    let fixture = Fixture::new(8);
    let (mut caller, mut worker) = (fixture.port(), Worker::new(&fixture));
    worker.open_lane(&mut caller);
    assert!(worker.port.take(Look::Thorough, |_| ()).unwrap().is_none());
    assert!(!worker.mailbox.holds_message(worker.port.side()));
    let watch = worker.mailbox.watch_point();
    caller.try_send(worker.mailbox.id(), 0, 0).unwrap();
    for _ in 0..100 {
        worker.port.state.lanes.has_just_answered = true;
        assert!(worker.port.find_offer(Some(watch)).is_none());
    }
    assert_eq!(worker.port.state.lanes.delay.ticks(), 0);
}
