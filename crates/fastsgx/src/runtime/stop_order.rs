//! The order in which a shutdown stops a side's actors, so that `on_stop` can use the actors that it owns.
//!
//! Dropping an actor drops its handles, which stops what it owned. So it is enough to stop each actor that
//! no other owns. But nothing shows which value holds a handle, and so the order follows from the two ways
//! in which an actor can come by one:
//!
//! - It makes the other actor, in its constructor or a handler. Then the owner is the older.
//! - It is served with the handle already in its value. Then the owner is the newer.
//!
//! [`Rank`] puts every possible owner first. The host asks for one [`StopGroup`] after another, and waits
//! for each. Within most groups, an actor is stopped when the one before it has been dropped.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use fastsgx_queue::ChannelId;

use super::actor::Actor;
use super::executor::handler::with_handler;
use super::registry;
use super::reply::Responder;
use super::side::SideRuntime;
use super::thread::ThreadContext;
use crate::lock::Lock;
use crate::protocol::command::StopGroup;
use crate::EnclaveId;

/// An actor can be owned only by one of a lower rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Served by code that belongs to no actor. The newest is first.
    Served(Reverse<u64>),
    /// Spawned, or served by an actor. The oldest is first.
    Made(u64),
}

/// What is known of the owner of one actor, and of what it may own.
pub(crate) struct Ownership {
    rank: Rank,
    /// Whether it was spawned by another side's actor, or by another enclave.
    has_remote_owner: bool,
    /// Whether its value has no destructor, and so can hold no handle.
    is_plain: AtomicBool,
    /// Whether it was served after its side had spawned an actor, whose handle it may have been given.
    follows_spawn: AtomicBool,
    /// Whether one of its handlers has spawned an actor.
    has_spawned: AtomicBool,
    /// Whether it has been sent, looked up by another side, or detached.
    is_shared: AtomicBool,
}

#[derive(Default)]
pub(crate) struct StopOrder {
    last_serial: AtomicU64,
    has_spawned: AtomicBool,
    /// The actors that are to stop in turn. The last has been told to.
    queue: Lock<Vec<(Reverse<Rank>, ChannelId)>>,
}

impl StopOrder {
    /// A number that is higher for an actor whose making began later.
    pub(crate) fn next_serial(&self) -> u64 {
        self.last_serial.fetch_add(1, SeqCst) + 1
    }
}

impl Ownership {
    /// For the actor that this thread is registering. If it has a `spawner`, its constructor has just run.
    pub(crate) fn new(thread: &ThreadContext, spawner: Option<EnclaveId>) -> Self {
        let (rank, has_remote_owner) = Self::origin(thread, spawner);
        let [is_plain, follows_spawn, has_spawned, is_shared] = Default::default();
        Self { rank, has_remote_owner, is_plain, follows_spawn, has_spawned, is_shared }
    }

    /// The rank, and whether the owner is on another side.
    fn origin(thread: &ThreadContext, spawner: Option<EnclaveId>) -> (Rank, bool) {
        let handler = thread.handler.borrow();
        let handler = handler.as_deref();
        let order = &thread.runtime.stop_order;
        let rank = match (spawner, handler) {
            (Some(_), Some(constructor)) => Rank::Made(constructor.serial),
            (None, Some(it)) if it.entry.is_some() || it.caller.is_some() => {
                Rank::Made(order.next_serial())
            }
            _ => Rank::Served(Reverse(order.next_serial())),
        };
        let has_remote_owner = match spawner {
            Some(EnclaveId::HOST) => handler.is_some_and(|it| it.chain.entries().next().is_some()),
            spawner => spawner.is_some_and(|side| side != thread.runtime.id()),
        };
        (rank, has_remote_owner)
    }

    /// Another side may now call the actor, even from a stop hook.
    pub(crate) fn note_shared(&self) {
        self.is_shared.store(true, SeqCst);
    }

    /// Whether it may own actors of an enclave, and no enclave knows of it.
    fn is_client(&self) -> bool {
        (self.follows_spawn.load(SeqCst) || self.has_spawned.load(SeqCst))
            && !self.is_shared.load(SeqCst)
    }
}

impl SideRuntime {
    /// This side has served a value of type `A`.
    pub(crate) fn note_served<A>(&self, mailbox: ChannelId) {
        let Some(actor) = self.actor(mailbox) else { return };
        actor.ownership.is_plain.store(!core::mem::needs_drop::<A>(), SeqCst);
        actor.ownership.follows_spawn.store(self.stop_order.has_spawned.load(SeqCst), SeqCst);
    }

    /// This thread has got the owning handle from a spawn.
    pub(crate) fn note_spawned(&self) {
        self.stop_order.has_spawned.store(true, SeqCst);
        let entry = with_handler(|handler| handler.entry);
        if let Some(actor) = entry.and_then(|entry| self.actor(entry.mailbox)) {
            actor.ownership.has_spawned.store(true, SeqCst);
        }
    }

    /// A handle has been sent or detached. Only the host's order depends on that.
    pub(crate) fn note_shared(&self, mailbox: ChannelId) {
        if let Some(actor) = self.platform().and_then(|_| self.actor(mailbox)) {
            actor.ownership.note_shared();
        }
    }
}

/// Stops the actors of `group`.
pub(crate) fn stop_group(thread: &ThreadContext, group: StopGroup) {
    let runtime = &*thread.runtime;
    let is = |mailbox, test: fn(&Ownership) -> bool| {
        runtime.actor(mailbox).is_some_and(|actor| test(&actor.ownership))
    };
    let mut queue = match group {
        StopGroup::All => return registry::shut_down(thread),
        StopGroup::Outermost => {
            let is_outermost = |actor: &Arc<Actor>| {
                actor.spawner == Some(EnclaveId::HOST) && !actor.ownership.has_remote_owner
            };
            let outermost = runtime.actors().filter(is_outermost);
            return outermost.for_each(|actor| actor.stop(thread, Responder::default()));
        }
        // With no room to sort them, the actors are left for `All`.
        _ => ranked(runtime).unwrap_or_default(),
    };
    if matches!(group, StopGroup::Clients | StopGroup::Spawners) {
        queue.retain(|&(_, mailbox)| !is(mailbox, |it| it.is_plain.load(SeqCst)));
    }
    let first_that = |test| queue.iter().rposition(|&(_, mailbox)| is(mailbox, test));
    // Leaving an actor out leaves out all that it may own, which is the front of the queue.
    let left_out = match group {
        StopGroup::Clients => first_that(|it| !it.is_client()).map_or(0, |index| index + 1),
        StopGroup::Inner => first_that(|it| it.has_remote_owner).map_or(0, |index| index + 1),
        StopGroup::Spawners => queue
            .iter()
            .position(|&(_, mailbox)| is(mailbox, |it| it.has_spawned.load(SeqCst)))
            .unwrap_or(queue.len()),
        _ => 0,
    };
    queue.drain(..left_out);
    *runtime.stop_order.queue.lock(runtime.shared()) = queue;
    stop_next(thread);
}

/// The actors that have not been told to stop, with the lowest rank last.
fn ranked(runtime: &SideRuntime) -> Option<Vec<(Reverse<Rank>, ChannelId)>> {
    let running = || runtime.actors().filter(|actor| !actor.stop_requested.load(SeqCst));
    let count = running().count();
    let mut queue = Vec::new();
    queue.try_reserve_exact(count).ok()?;
    queue.extend(running().take(count).map(|actor| (Reverse(actor.ownership.rank), actor.mailbox)));
    queue.sort_unstable();
    Some(queue)
}

/// Tells the next actor in the queue to stop, passing over those that have gone.
fn stop_next(thread: &ThreadContext) {
    let runtime = &thread.runtime;
    loop {
        let next = runtime.stop_order.queue.lock(runtime.shared()).last().copied();
        let Some((_, mailbox)) = next else { return };
        match runtime.actor(mailbox) {
            Some(actor) => return actor.stop(thread, Responder::default()),
            None if pop(runtime, mailbox) => {}
            None => return,
        }
    }
}

/// Takes `mailbox` off the queue if it is next. The one thread for which it does goes on with the queue.
fn pop(runtime: &SideRuntime, mailbox: ChannelId) -> bool {
    let mut queue = runtime.stop_order.queue.lock(runtime.shared());
    queue.last().is_some_and(|&(_, next)| next == mailbox) && queue.pop().is_some()
}

/// Call this when an actor has been dropped and unregistered.
pub(crate) fn after_stop(thread: &ThreadContext, mailbox: ChannelId) {
    if pop(&thread.runtime, mailbox) {
        stop_next(thread);
    }
}
