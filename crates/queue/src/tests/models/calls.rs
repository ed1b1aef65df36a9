//! Models of reply cells and mailboxes.

use super::{model, model_reaching, spawn};
use crate::tests::fixture::Shorthand;
use crate::{Deadline, Look, Payload, Port, ReplyWords, Ticket, Wait};

fn answer(port: &mut Port, ticket: Ticket, word: u64) -> bool {
    port.answer(ticket, ReplyWords { id: word, word }, &mut Payload::default()).is_ok()
}

fn reply(port: &mut Port, ticket: Ticket) -> u64 {
    let header = port.take_reply(ticket, &mut Payload::default()).unwrap();
    assert_eq!(header.id, header.word, "a torn reply");
    header.word
}

fn first_ticket() -> Ticket {
    Ticket::from_raw(1 << 63 | 1).unwrap()
}

#[test]
fn a_reply_wakes_its_caller() {
    model(5, 8, |fixture| {
        let (mut me, mut other, ticket) = (fixture.port(), fixture.port(), first_ticket());
        let replier = spawn(move || assert!(answer(&mut other, ticket, 7)));
        me.sleep_for_reply(ticket, 0, &mut Deadline::new(Wait::Forever)).unwrap();
        assert_eq!(reply(&mut me, ticket), 7);
        replier.join().unwrap();
    });
}

#[test]
fn a_late_reply_never_reaches_the_cells_next_call() {
    model_reaching(5, |fixture| {
        let (mut me, mut other, ticket) = (fixture.port(), fixture.port(), first_ticket());
        let late = spawn(move || answer(&mut other, ticket, 7));
        let abandoned = fixture.shared().abandon(ticket);
        if !abandoned {
            me.sleep_for_reply(ticket, 0, &mut Deadline::new(Wait::Forever)).unwrap();
            assert_eq!(reply(&mut me, ticket), 7);
        }
        assert!(answer(&mut me, ticket.next(), 8));
        assert_eq!(late.join().unwrap(), !abandoned);
        assert!(fixture.shared().is_answered(ticket.next()));
        assert_eq!(reply(&mut me, ticket.next()), 8);
        abandoned
    });
}

#[test]
fn a_mailbox_that_shrinks_under_a_sender_loses_nothing() {
    model(4, 8, |fixture| {
        let (mut worker, mut sender, mut mailbox) =
            (fixture.port(), fixture.port(), fixture.shared().open_mailbox(0, 1).unwrap());
        let id = mailbox.id();
        assert!(!mailbox.holds_message(&fixture.side));
        let sender = spawn(move || [1, 2].map(|word| sender.try_send(id, word, word)));
        mailbox.shrink(&fixture.side);
        assert_eq!(sender.join().unwrap(), [Ok(()); 2]);
        let take = || worker.take_from(&mut mailbox, Look::Thorough, |_| Some(())).ok();
        assert_eq!(
            Vec::from_iter(std::iter::from_fn(take).map(|(_, call)| call.header().word)),
            [1, 2]
        );
    });
}

#[test]
fn a_call_that_races_a_stop_is_either_refused_or_served() {
    model_reaching(3, |fixture| {
        let (mut worker, mut sender, mut mailbox) =
            (fixture.port(), fixture.port(), fixture.shared().open_mailbox(0, 1).unwrap());
        let id = mailbox.id();
        // The third message needs a new segment, or another lap.
        let sender = spawn(move || [1, 2, 3].map(|word| sender.try_send(id, word, word).is_ok()));
        fixture.shared().refuse_sends(id, 0);
        let mut served = 0;
        while mailbox.shut_out_senders(&fixture.side) {
            assert!(worker.take_from(&mut mailbox, Look::Thorough, |_| Some(())).is_ok());
            served += 1;
        }
        let accepted = sender.join().unwrap().into_iter().filter(|&is_ok| is_ok).count();
        assert_eq!(served, accepted, "an accepted call never ran");
        served == 3
    });
}
