//! Finding actors that await each other through separate chains of calls.
//!
//! A cycle within one chain is refused when the call is made, from its path. But two chains can
//! each hold an actor that the other needs. So a handler that suspends on a call notes that call on
//! every actor of its path, and whoever completes a cycle of such notes, by adding one or by
//! blocking a mailbox, fails one call in it. An actor has one note, for its latest such call.
//!
//! A path forgets its outermost actors, and an outer handler may write its note after an inner one.
//! So a note can name a call that is already running, and the search then goes on through its handler.

use fastsgx_queue::{ChannelId, Cover, Note, Shared, Ticket};

use super::runner::Frame;
use super::Thread;
use crate::{Error, Failure};

/// The longest cycle that is found.
const LONGEST: usize = 16;

/// Notes that the handler of `frame`, and those on its path, await the call at `position` in `mailbox`.
pub(crate) fn note_wait(
    thread: &Thread,
    frame: &Frame,
    mailbox: ChannelId,
    position: u32,
    ticket: Ticket,
) {
    let (shared, path) = (thread.node.shared(), frame.onward_path());
    if let Some(step) = frame.step {
        let answers = frame.ticket.filter(|_| step.exclusive).map_or(0, Ticket::raw);
        shared.set_note(step.mailbox, Note::AwaitsTicket, 0);
        shared.set_note(step.mailbox, Note::Answers, answers);
    }
    for step in path.steps() {
        shared.set_note(step.mailbox, Note::AwaitsTicket, 0);
        shared.set_note(step.mailbox, Note::AwaitsMailbox, mailbox.raw());
        shared.set_note(step.mailbox, Note::AwaitsPosition, position.into());
        shared.publish_note(step.mailbox, Note::AwaitsTicket, ticket.raw());
    }
    path.steps().for_each(|step| break_cycle(thread, step.mailbox));
}

/// A call that cannot finish before what its actor awaits has.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stuck {
    actor: ChannelId,
    ticket: Ticket,
    /// Whether it waits in a blocked mailbox. Otherwise its own handler is the one that awaits.
    queued: bool,
}

/// The call that a handler of `actor` awaits, if it is stuck.
fn awaited(shared: &Shared, actor: ChannelId) -> Option<Stuck> {
    let ticket = Ticket::from_raw(shared.note(actor, Note::AwaitsTicket))?;
    let mailbox = ChannelId::from_raw(shared.note(actor, Note::AwaitsMailbox));
    let position = shared.note(actor, Note::AwaitsPosition) as u32;
    let queued = position.wrapping_sub(shared.head_position(mailbox)?) as i32 >= 0;
    let held = match queued {
        true => shared.cover(mailbox) == Cover::Blocked,
        false => shared.note(mailbox, Note::Answers) == ticket.raw(),
    };
    let stuck =
        held && shared.note(actor, Note::AwaitsTicket) == ticket.raw() && shared.is_awaited(ticket);
    stuck.then_some(Stuck { actor: mailbox, ticket, queued })
}

/// If what `actor` awaits in turn awaits `actor`, fails a call of that cycle which has not begun.
pub(crate) fn break_cycle(thread: &Thread, actor: ChannelId) {
    let shared = thread.node.shared();
    // Calls that were all still stuck on a second round were stuck at one moment.
    let round = || {
        let (mut at, mut calls) = (actor, [None; LONGEST]);
        for call in &mut calls {
            let stuck = awaited(shared, at)?;
            (at, *call) = (stuck.actor, Some(stuck));
            if at == actor {
                return Some(calls);
            }
        }
        None
    };
    if let Some(calls) = round().filter(|&calls| round() == Some(calls)) {
        let victim = calls.into_iter().flatten().find(|call| call.queued);
        thread.reply(victim.map(|call| call.ticket), Err(Error::failed(Failure::Deadlock)));
    }
}
