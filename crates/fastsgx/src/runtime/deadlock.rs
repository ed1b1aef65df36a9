//! Finding actors that await each other through separate chains of calls.
//!
//! A cycle within one chain is refused when the call is made, from its path. But two chains can
//! each hold an actor that the other needs. So a handler that suspends on a call notes that call on
//! every actor of its path, and whoever completes a cycle of such notes, by adding one or by
//! blocking a mailbox, fails one call in it. An actor has one note, for its latest such call.
//!
//! A handler that awaits room in a full mailbox notes a call too: one that has a ticket but has not
//! been sent. It is the first choice to fail, since its sender tries once more before it believes that.
//!
//! A path forgets its outermost actors, and an outer handler may write its note after an inner one.
//! So a note can name a call that is already running, and the search then goes on through its handler.

use fastsgx_queue::{ActorField, ChannelId, Shared, Ticket};

use super::executor::handler::HandlerContext;
use super::thread::ThreadContext;
use crate::protocol::interface::Access;
use crate::{Error, Failure};

/// The longest cycle that is found.
const MAX_CYCLE: usize = 1024;
/// The position of a call that has not been sent.
const UNSENT: u64 = u64::MAX;

/// Notes that the handler of `handler`, and those on its path, await the call at `position` in
/// `mailbox`, or with no position await room there.
pub(crate) fn note_wait(
    thread: &ThreadContext,
    handler: &HandlerContext,
    mailbox: ChannelId,
    position: Option<u32>,
    ticket: Ticket,
) {
    let shared = thread.runtime.shared();
    let chain = handler.outgoing_chain();
    if let Some(entry) = handler.entry {
        let answers = handler
            .responder
            .ticket
            .filter(|_| entry.access == Access::Exclusive)
            .map_or(0, Ticket::raw);
        shared.set_actor_field(entry.mailbox, ActorField::AwaitsTicket, 0);
        shared.set_actor_field(entry.mailbox, ActorField::Answers, answers);
    }
    for entry in chain.entries() {
        shared.set_actor_field(entry.mailbox, ActorField::AwaitsTicket, 0);
        shared.set_actor_field(entry.mailbox, ActorField::AwaitsMailbox, mailbox.raw());
        shared.set_actor_field(
            entry.mailbox,
            ActorField::AwaitsPosition,
            position.map_or(UNSENT, u64::from),
        );
        shared.publish_actor_field(entry.mailbox, ActorField::AwaitsTicket, ticket.raw());
    }
    chain.entries().for_each(|entry| break_cycle(thread, entry.mailbox));
}

/// A call that cannot finish before what its actor awaits has.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Stuck {
    actor: ChannelId,
    ticket: Ticket,
    stage: Progress,
}

/// How far a call has got. The one that has got least far is the one to fail.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    Unsent,
    /// In a blocked mailbox.
    Queued,
    /// Its own handler is the one that awaits.
    Running,
}

/// The call that a handler of `actor` awaits, if it is stuck.
fn awaited(shared: &Shared, actor: ChannelId) -> Option<Stuck> {
    let ticket = Ticket::from_raw(shared.actor_field(actor, ActorField::AwaitsTicket))?;
    let mailbox = ChannelId::from_raw(shared.actor_field(actor, ActorField::AwaitsMailbox));
    let stage = match (
        shared.actor_field(actor, ActorField::AwaitsPosition),
        shared.head_position(mailbox)?,
    ) {
        (UNSENT, _) => Progress::Unsent,
        (position, head) if (position as u32).wrapping_sub(head) as i32 >= 0 => Progress::Queued,
        _ => Progress::Running,
    };
    let held = match stage {
        Progress::Running => shared.actor_field(mailbox, ActorField::Answers) == ticket.raw(),
        _ => shared.is_blocked(mailbox),
    };
    let stuck = held
        && shared.actor_field(actor, ActorField::AwaitsTicket) == ticket.raw()
        && shared.is_awaited(ticket);
    stuck.then_some(Stuck { actor: mailbox, ticket, stage })
}

/// If what `actor` awaits in turn awaits `actor`, fails a call of that cycle which has not begun.
pub(crate) fn break_cycle(thread: &ThreadContext, actor: ChannelId) {
    let shared = thread.runtime.shared();
    // Gives the call to fail, and a digest of them all.
    let round = || {
        let first = awaited(shared, actor)?;
        let (mut call, mut victim, mut digest, mut landmark) = (first, first, 0u64, first.actor);
        for entries in 1..=MAX_CYCLE {
            digest =
                (digest ^ call.ticket.raw()).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
            victim = core::cmp::min_by_key(victim, call, |call| call.stage);
            if call.actor == actor {
                return Some((victim, digest));
            }
            // Brent's method: meeting the landmark again shows a cycle that `actor` is not in.
            landmark = if entries.is_power_of_two() { call.actor } else { landmark };
            call = awaited(shared, call.actor).filter(|next| next.actor != landmark)?;
        }
        None
    };
    // Calls that were all still stuck on a second round were stuck at one moment.
    if let Some((victim, _)) = round().filter(|&found| round() == Some(found)) {
        let ticket = (victim.stage != Progress::Running).then_some(victim.ticket);
        thread.refuse(ticket, Error::failed(Failure::Deadlock));
    }
}
