//! Finding actors that await each other through separate chains of calls.
//!
//! A cycle within one chain is refused when the call is made, from its path. But two chains can
//! each hold an actor that the other needs. So a handler that suspends on a call notes that call on
//! every actor of its path, and whoever completes a cycle of such notes, by adding one or by
//! blocking a mailbox, fails one call in it. An actor has one note, for its latest such call.

use fastsgx_queue::{ChannelId, Cover, Note, Shared, Ticket};

use super::envelope::Path;
use super::Thread;
use crate::{Error, Failure};

/// The longest cycle that is found.
const LONGEST: usize = 16;

/// Notes that the handlers of `path` await the call at `position` in `mailbox`.
pub(crate) fn note_wait(
    thread: &Thread,
    path: &Path,
    mailbox: ChannelId,
    position: u32,
    ticket: Ticket,
) {
    let shared = thread.node.shared();
    for step in path.steps() {
        shared.set_note(step.mailbox, Note::AwaitsTicket, 0);
        shared.set_note(step.mailbox, Note::AwaitsMailbox, mailbox.raw());
        shared.set_note(step.mailbox, Note::AwaitsPosition, position.into());
        shared.publish_note(step.mailbox, Note::AwaitsTicket, ticket.raw());
    }
    path.steps().for_each(|step| break_cycle(thread, step.mailbox));
}

/// The blocked mailbox that holds a call which a handler of `actor` awaits, and that call.
fn awaited(shared: &Shared, actor: ChannelId) -> Option<(ChannelId, Ticket)> {
    let ticket = Ticket::from_raw(shared.note(actor, Note::AwaitsTicket))?;
    let mailbox = ChannelId::from_raw(shared.note(actor, Note::AwaitsMailbox));
    let position = shared.note(actor, Note::AwaitsPosition) as u32;
    let stuck = shared.note(actor, Note::AwaitsTicket) == ticket.raw()
        && shared.cover(mailbox) == Cover::Blocked
        && position.wrapping_sub(shared.head_position(mailbox)?) as i32 >= 0
        && shared.is_awaited(ticket);
    stuck.then_some((mailbox, ticket))
}

/// Fails the call that `actor` awaits, if that call in turn awaits `actor`.
pub(crate) fn break_cycle(thread: &Thread, actor: ChannelId) {
    let shared = thread.node.shared();
    // Calls that were all still stuck on a second round were stuck at one moment.
    let round = || {
        let (mut at, mut calls) = (actor, [None; LONGEST]);
        for call in &mut calls {
            let (next, ticket) = awaited(shared, at)?;
            (at, *call) = (next, Some(ticket));
            if at == actor {
                return Some(calls);
            }
        }
        None
    };
    if let Some(calls) = round().filter(|&calls| round() == Some(calls)) {
        thread.reply(calls[0], Err(Error::failed(Failure::Deadlock)));
    }
}
