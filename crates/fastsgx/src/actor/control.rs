//! A side's actors as a whole: spawning, finding and stopping them.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Fault, Ticket, MAILBOXES};
use slab::Slab;

use super::desk::Actor;
use super::envelope::{Envelope, Path};
use super::runner::Factory;
use super::{Interface, Node, Request, Thread};
use crate::wire::{heap_has_room, Encoded, Store};
use crate::{EnclaveId, Error, Failure, Result};

#[derive(Default)]
pub(crate) struct Registry {
    /// By mailbox number. A place is empty while its actor is being made, or when it has no names left.
    actors: Slab<Option<Arc<Actor>>>,
    /// Those that were served and not spawned, oldest first. Only these can be looked up.
    served: Vec<Arc<Actor>>,
    /// Those that exist or are being made.
    count: usize,
    closing: bool,
    services_stopped: bool,
}

impl Registry {
    /// Takes everything out, and leaves a registry that accepts nothing more.
    pub(crate) fn close(&mut self) -> Self {
        core::mem::replace(self, Self { closing: true, services_stopped: true, ..Self::default() })
    }
}

impl Node {
    pub(crate) fn actor(&self, mailbox: ChannelId) -> Option<Arc<Actor>> {
        let place = mailbox.mailbox_number().checked_sub(ChannelId::FIRST_ACTOR)?;
        let actor = self.registry.lock(self.shared()).actors.get(place)?.clone();
        actor.filter(|actor| actor.mailbox == mailbox)
    }

    fn actors_where(&self, wanted: impl Fn(&Actor) -> bool) -> Vec<Arc<Actor>> {
        let registry = self.registry.lock(self.shared());
        registry
            .actors
            .iter()
            .filter_map(|(_, actor)| actor.clone())
            .filter(|actor| wanted(actor))
            .collect()
    }
}

/// Room for one actor. Dropping it gives the room back.
struct Berth(Option<Arc<Node>>);

impl Berth {
    fn reserve(node: &Arc<Node>) -> Result<Self> {
        let mut registry = node.registry.lock(node.shared());
        match registry.count {
            _ if registry.closing => return Err(Error::failed(Failure::Stopped)),
            count if count >= node.program.max_actors => {
                return Err(Error::failed(Failure::TooManyActors))
            }
            // The tables double as they grow.
            count if !heap_has_room(64 * count) => return Err(Error::OutOfMemory),
            _ => registry.count += 1,
        }
        Ok(Self(Some(Arc::clone(node))))
    }

    fn fill(
        mut self,
        thread: &Thread,
        interface: &'static Interface,
        factory: Factory,
        spawner: Option<(EnclaveId, Option<Ticket>)>,
    ) -> Result<ChannelId> {
        let (node, shared) = (&thread.node, thread.node.shared());
        let mut registry = node.registry.lock(shared);
        let (place, mailbox) = loop {
            let place = registry.actors.vacant_key();
            if place + ChannelId::FIRST_ACTOR >= MAILBOXES {
                return Err(Error::failed(Failure::TooManyActors));
            }
            match shared.open_mailbox(node.id().get(), place + ChannelId::FIRST_ACTOR) {
                Err(Fault::Closed) => registry.actors.insert(None),
                opened => break (place, opened.map_err(|fault| node.explain(fault, node.id()))?),
            };
        };
        let actor = Arc::new(Actor::new(mailbox, interface, factory, spawner));
        debug_assert_eq!(registry.actors.vacant_key(), place);
        registry.actors.insert(Some(Arc::clone(&actor)));
        registry.served.extend(spawner.is_none().then(|| Arc::clone(&actor)));
        // The room is the actor's now.
        self.0 = None;
        let closing = registry.closing;
        drop(registry);
        if closing {
            actor.stop(thread, None);
        }
        actor.schedule(thread);
        Ok(actor.mailbox)
    }
}

impl Drop for Berth {
    fn drop(&mut self) {
        let Some(node) = &self.0 else { return };
        let mut registry = node.registry.lock(node.shared());
        registry.count = registry.count.saturating_sub(1);
    }
}

/// Serves a value that this side already holds.
pub(crate) fn serve(
    thread: &Thread,
    interface: &'static Interface,
    factory: Factory,
) -> Result<ChannelId> {
    if !thread.node.program.serves {
        return Err(Error::NotAWorker);
    }
    Berth::reserve(&thread.node)?.fill(thread, interface, factory, None)
}

/// The reply to a spawn or a lookup: no failure, and then where the actor is.
pub(crate) fn address(thread: &Thread, actor: &Actor) -> Result<Encoded> {
    Encoded::new(
        |writer| writer.value(&(false, thread.node.id().get(), actor.mailbox.raw())),
        Store::private,
    )
}

pub(crate) fn spawn(
    thread: &Thread,
    envelope: Envelope,
    mut tail: Path,
    arguments: Encoded,
) -> Result<()> {
    let (constructor, _version) = (tail.pop()?, tail.pop()?);
    let mut listed = thread
        .node
        .program
        .actors
        .iter()
        .filter(|listing| listing.interface.id == envelope.subject());
    let refusal =
        if listed.clone().next().is_some() { Failure::Mismatch } else { Failure::NotFound };
    let listing = *listed
        .find(|listing| listing.interface.constructor.id == constructor)
        .ok_or(Error::failed(refusal))?;
    let berth = Berth::reserve(&thread.node)?;
    let (caller, ticket) = (envelope.caller(), envelope.ticket());
    let construct = async move {
        let born = (listing.construct)(Request::new(caller, 0, arguments)).await;
        let Ok(thread) = Thread::current() else { return };
        let failure = match born.map(|born| (born.0, berth)) {
            Ok((Ok(factory), berth)) => {
                match berth.fill(&thread, listing.interface, factory, Some((caller, ticket))) {
                    Ok(_) => return,
                    Err(error) => Err(error),
                }
            }
            Ok((Err(refused), _)) => Ok(refused),
            Err(error) => Err(error),
        };
        thread.reply(ticket, failure);
    };
    thread
        .node
        .start_task(Box::pin(construct), |frame| (frame.path, frame.caller) = (tail, Some(caller)));
    Ok(())
}

/// Finds the newest actor that serves an interface.
pub(crate) fn look_up(thread: &Thread, envelope: Envelope, mut tail: Path) -> Result<Encoded> {
    let (_constructor, version) = (tail.pop()?, tail.pop()?);
    let registry = thread.node.registry.lock(thread.node.shared());
    let open = |actor: &&Arc<Actor>| thread.node.shared().is_open(actor.mailbox);
    let mut named = registry
        .served
        .iter()
        .rev()
        .filter(|actor| actor.interface.id == envelope.subject())
        .filter(open);
    let refusal =
        if named.clone().next().is_some() { Failure::Mismatch } else { Failure::NotFound };
    let actor = named.find(|actor| u64::from(actor.interface.version) == version);
    address(thread, actor.ok_or(Error::failed(refusal))?)
}

pub(crate) fn unregister(thread: &Thread, actor: &Actor) {
    let mut registry = thread.node.registry.lock(thread.node.shared());
    registry.actors.try_remove(actor.mailbox.mailbox_number().wrapping_sub(ChannelId::FIRST_ACTOR));
    if actor.spawner.is_none() {
        registry.served.retain(|served| served.mailbox != actor.mailbox);
    }
    registry.count = registry.count.saturating_sub(1);
}

/// Stops the actors that `side` spawned, and did not detach, whose owning handles ended with it.
pub(crate) fn stop_orphans(thread: &Thread, side: EnclaveId) {
    thread
        .node
        .actors_where(|actor| actor.spawner == Some(side) && !actor.detached.load(SeqCst))
        .iter()
        .for_each(|actor| actor.stop(thread, None));
}

pub(crate) fn shut_down(thread: &Thread) {
    thread.node.registry.lock(thread.node.shared()).closing = true;
    thread.node.actors_where(|_| true).iter().for_each(|actor| actor.stop(thread, None));
}

/// Runs the services' stop hooks, once, if the last actor of a side that is shutting down has gone.
pub(crate) fn finish_shutdown(thread: &Thread) {
    let mut registry = thread.node.registry.lock(thread.node.shared());
    if registry.closing
        && registry.count == 0
        && !core::mem::replace(&mut registry.services_stopped, true)
    {
        drop(registry);
        thread.node.program.services.iter().rev().for_each(|service| service.stop());
    }
}
