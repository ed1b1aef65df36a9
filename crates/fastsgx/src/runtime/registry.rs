//! A side's actors as a whole: spawning, finding and stopping them.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Fault, MAILBOXES};
use slab::Slab;

use super::actor::dispatch::{Interface, Request};
use super::actor::Actor;
use super::executor::runner::{with_frame, Factory, Runner};
use super::reply::Asker;
use super::side::Node;
use super::thread::Thread;
use crate::protocol::envelope::Path;
use crate::wire::{Encoded, Store};
use crate::{heap, EnclaveId, Error, Failure, Result};

/// What the tables take when they double, for each place that they had.
const TABLE_BYTES: usize = 64;

#[derive(Default)]
pub(crate) struct Registry {
    /// By mailbox number. A place is empty while its actor is being made, or when it has no names left.
    actors: Slab<Option<Arc<Actor>>>,
    /// Those that were served and not spawned, oldest first. Only these can be looked up.
    served: Vec<Arc<Actor>>,
    /// The last name of each place. The region's own record could be set back, to give a name twice.
    names: Vec<ChannelId>,
    /// Those that exist or are being made.
    count: usize,
    closing: bool,
}

impl Registry {
    /// Takes everything out, and leaves a registry that accepts nothing more.
    pub(crate) fn close(&mut self) -> Self {
        core::mem::replace(self, Self { closing: true, ..Self::default() })
    }
}

impl Node {
    pub(crate) fn actor(&self, mailbox: ChannelId) -> Option<Arc<Actor>> {
        let place = mailbox.mailbox_number().checked_sub(ChannelId::FIRST_ACTOR)?;
        let actor = self.registry.lock(self.shared()).actors.get(place)?.clone();
        actor.filter(|actor| actor.mailbox == mailbox)
    }

    /// The actors, with the lock held only between them.
    fn actors(&self) -> impl Iterator<Item = Arc<Actor>> + '_ {
        let places = self.registry.lock(self.shared()).names.len();
        (0..places).filter_map(|place| self.registry.lock(self.shared()).actors.get(place)?.clone())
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
            count if !heap::has_room(TABLE_BYTES * count) || !node.check_heap() => {
                return Err(Error::OutOfMemory)
            }
            _ => registry.count += 1,
        }
        Ok(Self(Some(Arc::clone(node))))
    }

    fn fill(
        mut self,
        thread: &Thread,
        interface: &'static Interface,
        factory: Factory,
        spawner: Option<EnclaveId>,
        asker: &mut Asker,
    ) -> Result<ChannelId> {
        let (node, shared) = (&thread.node, thread.node.shared());
        // Taken now, so that an actor that has been accepted can always run its hooks.
        let runner = Runner::new(node, &*factory)?;
        let mut registry = node.registry.lock(shared);
        // The constructor may have filled the heap since the room was reserved.
        heap::check_room(TABLE_BYTES * registry.names.len())?;
        let (place, mailbox) = loop {
            let place = registry.actors.vacant_key();
            if place + ChannelId::FIRST_ACTOR >= MAILBOXES {
                return Err(Error::failed(Failure::TooManyActors));
            }
            match shared.open_mailbox(node.id().get(), place + ChannelId::FIRST_ACTOR) {
                // The host can say so of every place.
                Err(Fault::Closed) if !heap::has_room(TABLE_BYTES * place) => {
                    return Err(Error::OutOfMemory)
                }
                Err(Fault::Closed) => registry.actors.insert(None),
                opened => break (place, opened.map_err(|fault| node.explain(fault, node.id()))?),
            };
        };
        let known = registry.names.len().max(place + 1);
        registry.names.resize(known, ChannelId::from_raw(0));
        if mailbox.id() <= registry.names[place] {
            return Err(Error::Corrupt);
        }
        registry.names[place] = mailbox.id();
        asker.voucher.iter().try_for_each(|voucher| voucher.bind(mailbox.id()))?;
        let actor =
            Arc::new(Actor::new(mailbox, interface, (factory, runner), spawner, take(asker)));
        debug_assert_eq!(registry.actors.vacant_key(), place);
        registry.actors.insert(Some(Arc::clone(&actor)));
        registry.served.extend(spawner.is_none().then(|| Arc::clone(&actor)));
        // The room is the actor's now.
        self.0 = None;
        let closing = registry.closing;
        drop(registry);
        if closing {
            actor.stop(thread, Asker::default());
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
    Berth::reserve(&thread.node)?.fill(thread, interface, factory, None, &mut Asker::default())
}

/// The reply to a spawn or a lookup: no failure, and then where the actor is.
pub(crate) fn address(thread: &Thread, actor: &Actor) -> Result<Encoded> {
    Encoded::new(
        |writer| writer.value(&(false, thread.node.id().get(), actor.mailbox.raw())),
        Store::private,
    )
}

/// Starts the constructor of the interface that `id` names. It then takes the asker over.
pub(crate) fn spawn(
    thread: &Thread,
    (caller, id): (EnclaveId, u64),
    asker: &mut Asker,
    mut tail: Path,
    arguments: Encoded,
) -> Result<()> {
    let (constructor, _version) = (tail.pop()?, tail.pop()?);
    let mut listed = thread.node.program.actors.iter().filter(|listing| listing.interface.id == id);
    let refusal =
        if listed.clone().next().is_some() { Failure::Mismatch } else { Failure::NotFound };
    let listing = *listed
        .find(|listing| listing.interface.constructor.id == constructor)
        .ok_or(Error::failed(refusal))?;
    if listing.interface.is_restricted() && !asker.is_attested() {
        return Err(Error::failed(Failure::NotAttested));
    }
    let berth = Berth::reserve(&thread.node)?;
    let constructor = (listing.construct)(Request::new(0, arguments))?;
    let construct = || async move {
        let born = constructor.await;
        let Ok(thread) = Thread::current() else { return };
        let mut asker = with_frame(|frame| Some(take(&mut frame.asker))).unwrap_or_default();
        let failure = match born.map(|born| (born.0, berth)) {
            Ok((Ok(factory), berth)) => {
                match berth.fill(&thread, listing.interface, factory, Some(caller), &mut asker) {
                    Ok(_) => return,
                    Err(error) => Err(error),
                }
            }
            Ok((Err(refused), _)) => Ok(refused),
            Err(error) => Err(error),
        };
        asker.answer(&thread, failure);
    };
    thread.node.start_task(construct, |frame| {
        (frame.path, frame.caller, frame.asker) = (tail, Some(caller), take(asker));
    })
}

/// Finds the newest actor that serves the interface that `id` names, or else the very actor that
/// `arguments` do.
pub(crate) fn look_up(
    thread: &Thread,
    id: u64,
    asker: &Asker,
    mut tail: Path,
    arguments: &Encoded,
) -> Result<Encoded> {
    let (_constructor, version) = (tail.pop()?, tail.pop()?);
    let (named, registry);
    let (candidates, missing) = match arguments.decode(|reader| reader.value())? {
        Some(mailbox) => {
            named = thread.node.actor(ChannelId::from_raw(mailbox));
            (named.as_slice(), Failure::Stopped)
        }
        None => {
            registry = thread.node.registry.lock(thread.node.shared());
            (&registry.served[..], Failure::NotFound)
        }
    };
    let alive = |actor: &&Arc<Actor>| actor.interface.id == id && !actor.doomed.load(SeqCst);
    let mut alive = candidates.iter().rev().filter(alive);
    let refusal = if alive.clone().next().is_some() { Failure::Mismatch } else { missing };
    let actor = alive.find(|actor| u64::from(actor.interface.version) == version);
    let actor = actor.ok_or(Error::failed(refusal))?;
    asker.voucher.iter().try_for_each(|voucher| voucher.bind(actor.mailbox))?;
    address(thread, actor)
}

/// Stops an actor, if the asker may. It then takes the asker over.
pub(crate) fn stop(thread: &Thread, mailbox: ChannelId, asker: &mut Asker) -> Result<()> {
    let Some(actor) = thread.node.actor(mailbox) else {
        take(asker).answer(thread, Ok(Encoded::empty()));
        return Ok(());
    };
    match &asker.voucher {
        Some(voucher) => voucher.check_actor(mailbox)?,
        None if !actor.interface.is_restricted() || actor.doomed.load(SeqCst) => {}
        None => return Err(Error::failed(Failure::NotAttested)),
    }
    actor.stop(thread, take(asker));
    Ok(())
}

pub(crate) fn unregister(thread: &Thread, actor: &Actor) {
    let mut registry = thread.node.registry.lock(thread.node.shared());
    registry.actors.try_remove(actor.mailbox.mailbox_number().wrapping_sub(ChannelId::FIRST_ACTOR));
    if actor.spawner.is_none() {
        registry.served.retain(|served| served.mailbox != actor.mailbox);
    }
    registry.count = registry.count.saturating_sub(1);
    drop(registry);
    thread.node.forget_links_to(actor.mailbox);
}

/// Stops the actors that `side` spawned, and did not detach, whose owning handles ended with it.
/// That it has ended is only the host's word, so restricted actors stay.
pub(crate) fn stop_orphans(thread: &Thread, side: EnclaveId) {
    let owned = |actor: &Actor| actor.spawner == Some(side) && !actor.detached.load(SeqCst);
    let orphans = thread.node.actors().filter(|it| owned(it) && !it.interface.is_restricted());
    orphans.for_each(|actor| actor.stop(thread, Asker::default()));
}

pub(crate) fn shut_down(thread: &Thread) {
    thread.node.registry.lock(thread.node.shared()).closing = true;
    thread.node.actors().for_each(|actor| actor.stop(thread, Asker::default()));
}
