//! What a side knows of its suspended handlers and tasks, and how it tells another side.
//!
//! A fact holds ids only, and nothing of any argument or result. Those of another side may be forged.

use alloc::sync::Arc;
use alloc::vec::Vec;

use fastsgx_queue::{ChannelId, Ticket};

use super::waits::{call_id, Awaited, Wait};
use crate::error::UNDECODABLE;
use crate::runtime::actor::Actor;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::{Encoded, Store};
use crate::{heap, EnclaveId, Error, Result};

/// A `runner` is the id of one handler or task, or zero for one that has never waited for anything here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fact {
    /// `runner` awaits something on `side`.
    Waits { runner: u64, wait: u64, side: EnclaveId, awaited: Awaited },
    /// `runner` is to answer the call with this ticket.
    Serves { ticket: u64, runner: u64 },
    /// `runner` is a handler or a hook of `actor`.
    Holds { actor: ChannelId, runner: u64 },
    /// All the handlers of `actor` are suspended, and it can start no call.
    Stalled { actor: ChannelId, stall: Stall },
}

/// Why an actor can start no call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stall {
    /// How many of its handlers are running.
    pub(crate) running: u32,
    /// It can start none while at least this many are.
    pub(crate) limit: u32,
    /// How many have ended. With this, two stalls are equal only if no handler came and went between them.
    pub(crate) ended: u64,
}

/// Facts, each with the side that it is about.
pub(super) type Facts = Vec<(EnclaveId, Fact)>;

/// The words of one fact in a message.
type Words = [u64; 6];
const FACT_BYTES: usize = core::mem::size_of::<Words>();

fn reserve<T>(list: &mut Vec<T>, more: usize) -> Result<()> {
    let has_room = heap::has_room(more.saturating_mul(core::mem::size_of::<T>()));
    (has_room && list.try_reserve(more).is_ok()).then_some(()).ok_or(Error::OutOfMemory)
}

/// The facts of this side. There are none if no cycle can pass through it.
pub(super) fn own(thread: &ThreadContext) -> Result<Facts> {
    let (runtime, shared) = (&thread.runtime, thread.runtime.shared());
    let (mut facts, mut actors) = (Facts::new(), Vec::<Arc<Actor>>::new());

    let tasks = runtime.tasks.lock(shared);
    // Tasks alone are in no cycle, since nothing outside them waits for them.
    let needed = || {
        let jobs = tasks
            .suspended()
            .filter_map(|(runner, actor)| Some((runner.suspended_handler()?, actor)));
        jobs.filter(|(handler, actor)| actor.is_some() || handler.responder.ticket().is_some())
    };
    let count = needed().count();
    if count == 0 {
        return Ok(facts);
    }
    reserve(&mut facts, 3 * count)?;
    reserve(&mut actors, count)?;
    for (handler, actor) in needed() {
        let id = handler.id.get();
        let serves = handler.responder.ticket().map(|ticket| Fact::Serves {
            ticket: call_id(ticket, &handler.responder.privacy),
            runner: id,
        });
        let holds = actor.as_ref().map(|actor| Fact::Holds { actor: actor.mailbox, runner: id });
        facts.extend(serves.into_iter().chain(holds).map(|fact| (runtime.id(), fact)));
        actors.extend(actor.clone());
    }
    drop(tasks);

    actors.sort_unstable_by_key(|actor| actor.mailbox);
    let mut rest = &actors[..];
    while let Some(actor) = rest.first() {
        let suspended = rest.partition_point(|other| other.mailbox == actor.mailbox);
        if let Some(stall) = actor.stall(thread).filter(|stall| stall.running as usize == suspended)
        {
            facts.push((runtime.id(), Fact::Stalled { actor: actor.mailbox, stall }));
        }
        rest = &rest[suspended..];
    }

    let waits = runtime.deadlock.waits.table.lock(shared);
    reserve(&mut facts, waits.entries.len())?;
    let lasting = waits.entries.iter().flatten().filter_map(|wait| Fact::of_wait(runtime, wait));
    facts.extend(lasting.map(|fact| (runtime.id(), fact)));
    Ok(facts)
}

impl Fact {
    /// None if the wait is for a reply that has come. A call that was forwarded is awaited where it is now.
    fn of_wait(runtime: &SideRuntime, wait: &Wait) -> Option<Self> {
        let shared = runtime.shared();
        let (mut side, mut awaited) = (wait.side, wait.awaited);
        // With an empty mailbox, it waits for memory that others hold, and not for that actor.
        if matches!(awaited, Awaited::Room { actor } if shared.depth(actor) == 0) {
            return None;
        }
        if let Awaited::Call { ticket, .. } | Awaited::Reply { ticket } = awaited {
            let forwarded_to = match Ticket::from_raw(!ticket) {
                Some(local) => {
                    let next = runtime.with_local_cell(local, |cell| {
                        cell.is_awaited().then_some(cell.forwarded_to)
                    })?;
                    next.map(|actor| (side, actor))
                }
                None => {
                    let open =
                        Ticket::from_raw(ticket).filter(|&ticket| shared.is_awaited(ticket))?;
                    shared.forwarded_to(open).map(|(next, channel)| {
                        (
                            EnclaveId::new(next),
                            Some(channel).filter(|&it| it != ChannelId::run_queue(next)),
                        )
                    })
                }
            };
            if let Some((next, actor)) = forwarded_to {
                side = next;
                awaited = actor
                    .map_or(Awaited::Reply { ticket }, |actor| Awaited::Call { actor, ticket });
            }
        }
        Some(Self::Waits { runner: wait.runner, wait: wait.id, side, awaited })
    }

    /// The first word is the kind. A wait's kind is that of what it awaits.
    fn to_words(self) -> Words {
        match self {
            Self::Waits { runner, wait, side, awaited } => {
                let [kind, first, second] = match awaited {
                    Awaited::Room { actor } => [0, actor.raw(), 0],
                    Awaited::Call { actor, ticket } => [1, actor.raw(), ticket],
                    Awaited::Stop { actor } => [2, actor.raw(), 0],
                    Awaited::Reply { ticket } => [3, 0, ticket],
                    Awaited::Task { runner } => [4, 0, runner],
                };
                [kind, first, second, runner, wait, side.get().into()]
            }
            Self::Serves { ticket, runner } => [5, 0, ticket, runner, 0, 0],
            Self::Holds { actor, runner } => [6, actor.raw(), 0, runner, 0, 0],
            Self::Stalled { actor, stall } => {
                [7, actor.raw(), stall.running.into(), stall.limit.into(), stall.ended, 0]
            }
        }
    }

    fn from_words([kind, first, second, third, fourth, fifth]: Words) -> Result<Self> {
        let actor = ChannelId::from_raw(first);
        let side = EnclaveId::new(fifth as u32);
        let waits = |awaited| Self::Waits { runner: third, wait: fourth, side, awaited };
        Ok(match kind {
            0 => waits(Awaited::Room { actor }),
            1 => waits(Awaited::Call { actor, ticket: second }),
            2 => waits(Awaited::Stop { actor }),
            3 => waits(Awaited::Reply { ticket: second }),
            4 => waits(Awaited::Task { runner: second }),
            5 => Self::Serves { ticket: second, runner: third },
            6 => Self::Holds { actor, runner: third },
            7 => {
                let stall = Stall { running: second as u32, limit: third as u32, ended: fourth };
                Self::Stalled { actor, stall }
            }
            _ => return Err(UNDECODABLE),
        })
    }
}

/// A side's own facts, as the reply to another side.
pub(super) fn encode(facts: &Facts) -> Result<Encoded> {
    let mut store = Store::private(FACT_BYTES * facts.len())?;
    for word in facts.iter().flat_map(|(_, fact)| fact.to_words()) {
        store.append(&word.to_le_bytes())?;
    }
    Ok(Encoded::of(store, FACT_BYTES * facts.len()))
}

/// Adds the facts in the reply of `side`.
pub(super) fn decode(side: EnclaveId, reply: &Store, facts: &mut Facts) -> Result<()> {
    let count = reply.len() / FACT_BYTES;
    reserve(facts, count)?;
    for index in 0..count {
        let mut words = Words::default();
        for (word, offset) in words.iter_mut().zip((index * FACT_BYTES..).step_by(8)) {
            let mut bytes = [0; 8];
            reply.read_at(offset, &mut bytes)?;
            *word = u64::from_le_bytes(bytes);
        }
        match Fact::from_words(words)? {
            // Otherwise the host could speak for this side's own actors.
            Fact::Holds { actor, .. } | Fact::Stalled { actor, .. }
                if !actor.is_mailbox_of(side.get()) =>
            {
                return Err(Error::Corrupt)
            }
            fact => facts.push((side, fact)),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_of_fact_arrives_as_it_was_sent() {
        let (side, own) = (EnclaveId::new(3), ChannelId::run_queue(3));
        let sent = Facts::from_iter(
            (0..8).map(|kind| (side, Fact::from_words([kind, own.raw(), 3, 4, 5, 6]).unwrap())),
        );
        assert!(sent.iter().zip(0..).all(|((_, fact), kind)| fact.to_words()[0] == kind));
        let mut received = Facts::new();
        decode(side, &encode(&sent).unwrap().store, &mut received).unwrap();
        assert_eq!(received, sent);
        let for_another = decode(EnclaveId::HOST, &encode(&sent).unwrap().store, &mut received);
        assert_eq!(for_another, Err(Error::Corrupt));
        assert_eq!(Fact::from_words([8; 6]), Err(UNDECODABLE));
    }
}
