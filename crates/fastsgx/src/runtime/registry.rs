//! A side's actors as a whole: spawning, finding and stopping them.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Fault, MAILBOXES};
use slab::Slab;

use super::actor::dispatch::Request;
use super::actor::Actor;
use super::executor::runner::{with_handler, Factory, Runner};
use super::reply::Responder;
use super::side::SideRuntime;
use super::thread::ThreadContext;
use crate::protocol::envelope::CallChain;
use crate::protocol::interface::Interface;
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

impl SideRuntime {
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
struct ActorPermit(Option<Arc<SideRuntime>>);

impl ActorPermit {
    fn reserve(runtime: &Arc<SideRuntime>) -> Result<Self> {
        let mut registry = runtime.registry.lock(runtime.shared());
        match registry.count {
            _ if registry.closing => return Err(Error::failed(Failure::Stopped)),
            count if count >= runtime.program.max_actors => {
                return Err(Error::failed(Failure::TooManyActors))
            }
            count if !heap::has_room(TABLE_BYTES * count) || !runtime.check_heap() => {
                return Err(Error::OutOfMemory)
            }
            _ => registry.count += 1,
        }
        Ok(Self(Some(Arc::clone(runtime))))
    }

    fn fill(
        mut self,
        thread: &ThreadContext,
        interface: &'static Interface,
        factory: Factory,
        spawner: Option<EnclaveId>,
        responder: &mut Responder,
    ) -> Result<ChannelId> {
        let (runtime, shared) = (&thread.runtime, thread.runtime.shared());
        // Taken now, so that an actor that has been accepted can always run its hooks.
        let runner = Runner::new(runtime, &*factory)?;
        let mut registry = runtime.registry.lock(shared);
        // The constructor may have filled the heap since the room was reserved.
        heap::check_room(TABLE_BYTES * registry.names.len())?;
        let (place, mailbox) = loop {
            let place = registry.actors.vacant_key();
            if place + ChannelId::FIRST_ACTOR >= MAILBOXES {
                return Err(Error::failed(Failure::TooManyActors));
            }
            match shared.open_mailbox(runtime.id().get(), place + ChannelId::FIRST_ACTOR) {
                // The host can say so of every place.
                Err(Fault::Closed) if !heap::has_room(TABLE_BYTES * place) => {
                    return Err(Error::OutOfMemory)
                }
                Err(Fault::Closed) => registry.actors.insert(None),
                opened => {
                    break (place, opened.map_err(|fault| runtime.explain(fault, runtime.id()))?)
                }
            };
        };
        let known = registry.names.len().max(place + 1);
        registry.names.resize(known, ChannelId::from_raw(0));
        if mailbox.id() <= registry.names[place] {
            return Err(Error::Corrupt);
        }
        registry.names[place] = mailbox.id();
        responder.permit.iter().try_for_each(|permit| permit.bind(mailbox.id()))?;
        let actor =
            Arc::new(Actor::new(mailbox, interface, (factory, runner), spawner, take(responder)));
        debug_assert_eq!(registry.actors.vacant_key(), place);
        registry.actors.insert(Some(Arc::clone(&actor)));
        registry.served.extend(spawner.is_none().then(|| Arc::clone(&actor)));
        // The room is the actor's now.
        self.0 = None;
        let closing = registry.closing;
        drop(registry);
        if closing {
            actor.stop(thread, Responder::default());
        }
        actor.schedule(thread);
        Ok(actor.mailbox)
    }
}

impl Drop for ActorPermit {
    fn drop(&mut self) {
        let Some(runtime) = &self.0 else { return };
        let mut registry = runtime.registry.lock(runtime.shared());
        registry.count = registry.count.saturating_sub(1);
    }
}

/// Serves a value that this side already holds.
pub(crate) fn serve(
    thread: &ThreadContext,
    interface: &'static Interface,
    factory: Factory,
) -> Result<ChannelId> {
    if !thread.runtime.program.serves {
        return Err(Error::NotAWorker);
    }
    ActorPermit::reserve(&thread.runtime)?.fill(
        thread,
        interface,
        factory,
        None,
        &mut Responder::default(),
    )
}

/// The reply to a spawn or a lookup: no failure, and then where the actor is.
pub(crate) fn address(thread: &ThreadContext, actor: &Actor) -> Result<Encoded> {
    Encoded::new(
        |writer| writer.value(&(false, thread.runtime.id().get(), actor.mailbox.raw())),
        Store::private,
    )
}

/// Starts the constructor of the interface that `id` names. It then takes the asker over.
pub(crate) fn spawn(
    thread: &ThreadContext,
    (caller, id): (EnclaveId, u64),
    responder: &mut Responder,
    mut tail: CallChain,
    arguments: Encoded,
) -> Result<()> {
    let (constructor, _version) = (tail.pop()?, tail.pop()?);
    let mut listed =
        thread.runtime.program.actors.iter().filter(|spawnable| spawnable.interface.id == id);
    let refusal =
        if listed.clone().next().is_some() { Failure::Mismatch } else { Failure::NotFound };
    let spawnable = *listed
        .find(|spawnable| spawnable.interface.constructor.id == constructor)
        .ok_or(Error::failed(refusal))?;
    if spawnable.interface.is_restricted() && !responder.is_attested() {
        return Err(Error::failed(Failure::NotAttested));
    }
    let permit = ActorPermit::reserve(&thread.runtime)?;
    let constructor = (spawnable.construct)(Request::new(0, arguments))?;
    let construct = || async move {
        let constructed = constructor.await;
        let Ok(thread) = ThreadContext::current() else { return };
        let mut responder =
            with_handler(|handler| Some(take(&mut handler.responder))).unwrap_or_default();
        let failure = match constructed.map(|constructed| (constructed.0, permit)) {
            Ok((Ok(factory), permit)) => {
                match permit.fill(
                    &thread,
                    spawnable.interface,
                    factory,
                    Some(caller),
                    &mut responder,
                ) {
                    Ok(_) => return,
                    Err(error) => Err(error),
                }
            }
            Ok((Err(refused), _)) => Ok(refused),
            Err(error) => Err(error),
        };
        responder.answer(&thread, failure);
    };
    thread.runtime.start_task(construct, |handler| {
        (handler.chain, handler.caller, handler.responder) = (tail, Some(caller), take(responder));
    })
}

/// Finds the newest actor that serves the interface that `id` names, or else the very actor that
/// `arguments` do.
pub(crate) fn look_up(
    thread: &ThreadContext,
    id: u64,
    responder: &Responder,
    mut tail: CallChain,
    arguments: &Encoded,
) -> Result<Encoded> {
    let (_constructor, version) = (tail.pop()?, tail.pop()?);
    let (named, registry);
    let (candidates, missing) = match thread.decode(arguments, |reader| reader.value())? {
        Some(mailbox) => {
            named = thread.runtime.actor(ChannelId::from_raw(mailbox));
            (named.as_slice(), Failure::Stopped)
        }
        None => {
            registry = thread.runtime.registry.lock(thread.runtime.shared());
            (&registry.served[..], Failure::NotFound)
        }
    };
    let alive =
        |actor: &&Arc<Actor>| actor.interface.id == id && !actor.stop_requested.load(SeqCst);
    let mut alive = candidates.iter().rev().filter(alive);
    let refusal = if alive.clone().next().is_some() { Failure::Mismatch } else { missing };
    let actor = alive.find(|actor| u64::from(actor.interface.version) == version);
    let actor = actor.ok_or(Error::failed(refusal))?;
    responder.permit.iter().try_for_each(|permit| permit.bind(actor.mailbox))?;
    address(thread, actor)
}

/// Stops an actor, if the asker may. It then takes the asker over.
pub(crate) fn stop(
    thread: &ThreadContext,
    mailbox: ChannelId,
    responder: &mut Responder,
) -> Result<()> {
    let Some(actor) = thread.runtime.actor(mailbox) else {
        take(responder).answer(thread, Ok(Encoded::empty()));
        return Ok(());
    };
    match &responder.permit {
        Some(permit) => permit.check_actor(mailbox)?,
        None if !actor.interface.is_restricted() || actor.stop_requested.load(SeqCst) => {}
        None => return Err(Error::failed(Failure::NotAttested)),
    }
    actor.stop(thread, take(responder));
    Ok(())
}

pub(crate) fn unregister(thread: &ThreadContext, actor: &Actor) {
    let mut registry = thread.runtime.registry.lock(thread.runtime.shared());
    registry.actors.try_remove(actor.mailbox.mailbox_number().wrapping_sub(ChannelId::FIRST_ACTOR));
    if actor.spawner.is_none() {
        registry.served.retain(|served| served.mailbox != actor.mailbox);
    }
    registry.count = registry.count.saturating_sub(1);
    drop(registry);
    thread.runtime.forget_links_to(actor.mailbox);
}

/// Stops the actors that `side` spawned, and did not detach, whose owning handles ended with it.
/// That it has ended is only the host's word, so restricted actors stay.
pub(crate) fn stop_orphans(thread: &ThreadContext, side: EnclaveId) {
    let owned = |actor: &Actor| actor.spawner == Some(side) && !actor.detached.load(SeqCst);
    let orphans = thread.runtime.actors().filter(|it| owned(it) && !it.interface.is_restricted());
    orphans.for_each(|actor| actor.stop(thread, Responder::default()));
}

pub(crate) fn shut_down(thread: &ThreadContext) {
    thread.runtime.registry.lock(thread.runtime.shared()).closing = true;
    thread.runtime.actors().for_each(|actor| actor.stop(thread, Responder::default()));
}
