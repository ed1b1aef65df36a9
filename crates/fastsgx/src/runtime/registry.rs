//! A side's actors as a whole: spawning, finding and stopping them.

use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::take;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Fault, Mailbox, MAILBOXES};
use slab::Slab;

use super::actor::dispatch::Request;
use super::actor::Actor;
use super::executor::handler::with_handler;
use super::executor::runner::{Factory, Runner};
use super::reply::Responder;
use super::request::IncomingRequest;
use super::side::SideRuntime;
use super::thread::{stack_limit, ThreadContext};
use crate::heap::{self, Reservation};
use crate::protocol::ids::{InterfaceId, MethodId};
use crate::protocol::interface::Interface;
use crate::wire::{Encoded, Store};
use crate::{EnclaveId, Error, Failure, Result};

/// When the tables double, they take this many bytes for each entry that they had.
const TABLE_BYTES: usize = 64;

/// How many of the actors that have panicked are remembered.
const MAX_PANICKED: usize = 65_536;

#[derive(Default)]
pub(crate) struct Registry {
    /// Indexed by mailbox number, from the first that is for actors. A mailbox that has used up its ids
    /// keeps an empty entry for good.
    actors: Slab<Option<Arc<Actor>>>,
    /// The actors that can be looked up, oldest first.
    served: Vec<Arc<Actor>>,
    /// The last id that each mailbox had. The region records that too, but the host could set it back, and
    /// so make an old handle reach a new actor.
    last_ids: Vec<ChannelId>,
    /// The mailboxes of the latest actors that panicked. Only the host outlives a panic, so only it has any.
    panicked: VecDeque<ChannelId>,
    /// How many actors exist or are being made.
    count: usize,
    /// Whether the side is shutting down, and so makes no more actors.
    is_closing: bool,
}

impl Registry {
    /// Takes everything out, and leaves a registry that accepts nothing more.
    pub(crate) fn close(&mut self) -> Self {
        core::mem::replace(self, Self { is_closing: true, ..Self::default() })
    }

    /// Opens the mailbox of the first vacant entry of `actors`, under an id that it has never had. It comes
    /// with the room for an actor, and for the tables to grow.
    fn open_mailbox(&mut self, runtime: &SideRuntime) -> Result<(Mailbox, Reservation)> {
        let (index, mailbox, room) = loop {
            let index = self.actors.vacant_key();
            let number = index + ChannelId::FIRST_ACTOR;
            if number >= MAILBOXES {
                return Err(Error::failed(Failure::TooManyActors));
            }
            let room = heap::reserve(TABLE_BYTES * index.max(self.last_ids.len()))?;
            match runtime.shared().open_mailbox(runtime.id().get(), number) {
                // `Closed` means that it has used up its ids. The host can say that of every mailbox.
                Err(Fault::Closed) if !heap::has_room(0) => return Err(Error::OutOfMemory),
                Err(Fault::Closed) => self.actors.insert(None),
                opened => {
                    let mailbox = opened.map_err(|fault| runtime.explain(fault, runtime.id()))?;
                    break (index, mailbox, room);
                }
            };
        };
        let known = self.last_ids.len().max(index + 1);
        self.last_ids.resize(known, ChannelId::from_raw(0));
        if mailbox.id() <= self.last_ids[index] {
            return Err(Error::Corrupt);
        }
        self.last_ids[index] = mailbox.id();
        Ok((mailbox, room))
    }
}

impl SideRuntime {
    /// The actor that has this mailbox now.
    pub(crate) fn actor(&self, mailbox: ChannelId) -> Option<Arc<Actor>> {
        let index = mailbox.mailbox_number().checked_sub(ChannelId::FIRST_ACTOR)?;
        let actor = self.registry.lock(self.shared()).actors.get(index)?.clone();
        actor.filter(|actor| actor.mailbox == mailbox)
    }

    /// The same, if the outside may reach it (`sent_handles.rs`).
    pub(crate) fn exported_actor(&self, mailbox: ChannelId) -> Option<Arc<Actor>> {
        self.actor(mailbox).filter(|actor| actor.is_exported.load(SeqCst))
    }

    /// Whether the outside may hold a handle with this mailbox. One that no actor has had yet, it has guessed.
    pub(crate) fn is_exported_or_gone(&self, mailbox: ChannelId) -> bool {
        let Some(index) = mailbox.mailbox_number().checked_sub(ChannelId::FIRST_ACTOR) else {
            return false;
        };
        let registry = self.registry.lock(self.shared());
        match registry.actors.get(index) {
            Some(Some(actor)) if actor.mailbox == mailbox => actor.is_exported.load(SeqCst),
            _ => registry.last_ids.get(index).is_some_and(|&last| mailbox <= last),
        }
    }

    /// The actor that a request may name, given how it came.
    pub(crate) fn actor_for(
        &self,
        responder: &Responder,
        mailbox: ChannelId,
    ) -> Option<Arc<Actor>> {
        match responder.privacy.is_local() {
            true => self.actor(mailbox),
            false => self.exported_actor(mailbox),
        }
    }

    /// Remembers, for whoever awaits its end later, that the actor with this mailbox has panicked.
    pub(crate) fn note_panic(&self, mailbox: ChannelId) {
        let panicked = &mut self.registry.lock(self.shared()).panicked;
        panicked.truncate(MAX_PANICKED - 1);
        panicked.push_front(mailbox);
    }

    /// Whether the actor that had this mailbox panicked.
    pub(crate) fn has_panicked(&self, mailbox: ChannelId) -> bool {
        self.registry.lock(self.shared()).panicked.contains(&mailbox)
    }

    /// Lets the outside reach an actor, since a handle on it is leaving.
    pub(crate) fn export(&self, mailbox: ChannelId) {
        self.actor(mailbox).iter().for_each(|actor| actor.is_exported.store(true, SeqCst));
        self.note_shared(mailbox);
    }

    /// All the actors. The registry is locked only while the next one is found.
    pub(crate) fn actors(&self) -> impl Iterator<Item = Arc<Actor>> + '_ {
        let len = self.registry.lock(self.shared()).last_ids.len();
        (0..len).filter_map(|index| self.registry.lock(self.shared()).actors.get(index)?.clone())
    }
}

/// Whether a lookup can find an actor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Listing {
    Listed,
    Unlisted,
}

/// The right to make one actor, which counts against `max_actors` until it is used or dropped.
struct ActorPermit(Option<Arc<SideRuntime>>);

impl ActorPermit {
    fn reserve(runtime: &Arc<SideRuntime>) -> Result<Self> {
        let mut registry = runtime.registry.lock(runtime.shared());
        match registry.count {
            _ if registry.is_closing => return Err(Error::failed(Failure::Stopped)),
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

    /// Makes the actor, and returns its mailbox. If that succeeds the actor takes `responder`, and answers it
    /// once its start hook has run.
    fn register(
        mut self,
        thread: &ThreadContext,
        interface: &'static Interface,
        factory: Factory,
        (spawner, listing): (Option<EnclaveId>, Listing),
        responder: &mut Responder,
    ) -> Result<ChannelId> {
        let runtime = &thread.runtime;
        // Made now, so that an actor that has been accepted can always run its hooks.
        let runner = Runner::new(runtime, &*factory)?;
        let mut registry = runtime.registry.lock(runtime.shared());
        let (mailbox, room) = registry.open_mailbox(runtime)?;
        responder.check_link(|permit| permit.bind(mailbox.id()))?;
        let actor = Arc::new(Actor::new(
            thread,
            mailbox,
            interface,
            (factory, runner),
            spawner,
            take(responder),
        ));
        let index = registry.actors.insert(Some(Arc::clone(&actor)));
        debug_assert_eq!(index + ChannelId::FIRST_ACTOR, actor.mailbox.mailbox_number());
        if listing == Listing::Listed {
            registry.served.push(Arc::clone(&actor));
        }
        // From here `unregister` lowers the count, and dropping the permit must not.
        self.0 = None;
        let is_closing = registry.is_closing;
        drop((registry, room));
        if is_closing {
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

/// Makes an actor of a value that this side already holds.
pub(crate) fn serve(
    thread: &ThreadContext,
    interface: &'static Interface,
    factory: Factory,
    listing: Listing,
) -> Result<ChannelId> {
    if !thread.runtime.program.serves {
        return Err(Error::NotAWorker);
    }
    let permit = ActorPermit::reserve(&thread.runtime)?;
    interface.learn_shapes(stack_limit)?;
    permit.register(thread, interface, factory, (None, listing), &mut Responder::default())
}

/// The result of a spawn or a lookup, which `ActorRef::read_found` reads: `false` for "the constructor did
/// not fail", and then where the actor is.
pub(crate) fn encode_found(thread: &ThreadContext, actor: &Actor) -> Result<Encoded> {
    let found = (false, thread.runtime.id().get(), actor.mailbox.raw());
    let mut encoded = Encoded::new(stack_limit, |writer| writer.value(&found), Store::private)?;
    encoded.is_local = true;
    Ok(encoded)
}

/// Starts a task that runs a constructor and registers its actor. The task takes the request's responder.
pub(crate) fn spawn(
    thread: &ThreadContext,
    interface: InterfaceId,
    constructor: MethodId,
    request: &mut IncomingRequest,
) -> Result<()> {
    let mut listed =
        thread.runtime.program.actors.iter().filter(|it| it.interface.id() == interface);
    let refusal =
        if listed.clone().next().is_some() { Failure::Mismatch } else { Failure::NotFound };
    let spawnable = *listed
        .find(|it| it.interface.constructor.id.has_signature_of(constructor))
        .ok_or(Error::failed(refusal))?;
    if spawnable.interface.is_restricted() && !request.responder.is_attested() {
        return Err(Error::failed(Failure::NotAttested));
    }
    let permit = ActorPermit::reserve(&thread.runtime)?;
    if spawnable.interface.constructor.learn_id(stack_limit)? != constructor {
        return Err(Error::failed(Failure::TypeMismatch));
    }
    spawnable.interface.learn_shapes(stack_limit)?;
    let arguments = core::mem::replace(&mut request.arguments, Encoded::empty());
    let constructing = (spawnable.construct)(Request::new(0, arguments)?)?;
    let spawner = Some(request.caller);
    let task = || async move {
        let constructed = constructing.await;
        let Ok(thread) = ThreadContext::current() else { return };
        let mut responder =
            with_handler(|handler| Some(take(&mut handler.responder))).unwrap_or_default();
        // Unless it is used, the permit is dropped here, so that its room is free when the caller hears.
        let failure = match constructed.map(|constructed| (constructed.0, permit)) {
            Ok((Ok(factory), permit)) => {
                match permit.register(
                    &thread,
                    spawnable.interface,
                    factory,
                    (spawner, Listing::Unlisted),
                    &mut responder,
                ) {
                    Ok(_) => return,
                    Err(error) => Err(error),
                }
            }
            Ok((Err(constructors_error), _)) => Ok(constructors_error),
            Err(error) => Err(error),
        };
        responder.answer(&thread, failure);
    };
    thread.runtime.start_task(task, |handler| {
        handler.chain = request.chain;
        handler.caller = spawner;
        handler.responder = take(&mut request.responder);
    })
}

/// Finds the actor that the request's argument names, to tie a new link to it. With no argument, finds the
/// newest actor that is served under `interface`.
pub(crate) fn look_up(
    thread: &ThreadContext,
    interface: InterfaceId,
    version: u32,
    request: &IncomingRequest,
) -> Result<Encoded> {
    let (named, registry);
    let (candidates, if_missing) =
        match thread.decode(&request.arguments, |reader| reader.value())? {
            Some(mailbox) => {
                named = thread.runtime.actor_for(&request.responder, ChannelId::from_raw(mailbox));
                (named.as_slice(), Failure::Stopped)
            }
            None => {
                registry = thread.runtime.registry.lock(thread.runtime.shared());
                (&registry.served[..], Failure::NotFound)
            }
        };
    let is_local = request.responder.privacy.is_local();
    // An actor that is named has been exported already.
    let finds_any =
        is_local || if_missing == Failure::Stopped || thread.runtime.id() == EnclaveId::HOST;
    let is_alive = |actor: &&Arc<Actor>| {
        actor.interface.id() == interface
            && (finds_any || actor.interface.is_pub)
            && !actor.stop_requested.load(SeqCst)
    };
    let mut alive = candidates.iter().rev().filter(is_alive);
    let refusal = if alive.clone().next().is_some() { Failure::Mismatch } else { if_missing };
    let actor =
        alive.find(|actor| actor.interface.version == version).ok_or(Error::failed(refusal))?;
    request.responder.check_link(|permit| permit.bind(actor.mailbox))?;
    if request.caller != thread.runtime.id() {
        actor.ownership.note_shared();
    }
    if !is_local {
        actor.is_exported.store(true, SeqCst);
    }
    encode_found(thread, actor)
}

/// Stops an actor, if the request's sender may. It then takes `responder`, and answers it once it has stopped.
pub(crate) fn stop(
    thread: &ThreadContext,
    mailbox: ChannelId,
    responder: &mut Responder,
) -> Result<()> {
    let Some(actor) = thread.runtime.actor_for(responder, mailbox) else {
        take(responder).answer_stopped(thread);
        return Ok(());
    };
    match responder.privacy.attested_link() {
        Some(permit) => permit.check_actor(mailbox)?,
        None if responder.privacy.is_local() || !actor.interface.is_restricted() => {}
        // The host sets this before it sends a stop to an actor of its own.
        None if actor.stop_requested.load(SeqCst) => {}
        None => return Err(Error::failed(Failure::NotAttested)),
    }
    actor.stop(thread, take(responder));
    Ok(())
}

/// Stops an actor whose attested owner has been dropped, if `proof` is that owner's.
pub(crate) fn release(thread: &ThreadContext, mailbox: ChannelId, proof: [u64; 2]) {
    // The time that this takes does not show which word differs.
    let matches = |own: [u64; 2]| (own[0] ^ proof[0]) | (own[1] ^ proof[1]) == 0;
    let actor =
        thread.runtime.actor(mailbox).filter(|actor| actor.release_proof.is_some_and(matches));
    actor.iter().for_each(|actor| actor.stop(thread, Responder::default()));
}

/// Lets an actor outlive the side that spawned it.
pub(crate) fn detach(thread: &ThreadContext, mailbox: ChannelId) {
    if let Some(actor) = thread.runtime.exported_actor(mailbox) {
        actor.detached.store(true, SeqCst);
    }
}

/// Forgets an actor that has stopped.
pub(crate) fn unregister(thread: &ThreadContext, actor: &Actor) {
    let mut registry = thread.runtime.registry.lock(thread.runtime.shared());
    registry.actors.try_remove(actor.mailbox.mailbox_number().wrapping_sub(ChannelId::FIRST_ACTOR));
    if actor.spawner.is_none() {
        registry.served.retain(|served| served.mailbox != actor.mailbox);
    }
    registry.count = registry.count.saturating_sub(1);
    drop(registry);
    thread.runtime.forget_links_to(actor.mailbox);
    thread.close_streams_of_closed_links();
}

/// Stops the actors that `side` spawned and did not detach, since their owning handles ended with it.
///
/// Only the host says that it has ended. A lie cuts that side's links to these actors in any case, and the host can as well
/// have every actor stopped by starting a shutdown.
pub(crate) fn stop_orphans(thread: &ThreadContext, side: EnclaveId) {
    let is_owned = |actor: &Actor| {
        actor.spawner == Some(side) && side != thread.runtime.id() && !actor.detached.load(SeqCst)
    };
    let orphans = thread.runtime.actors().filter(|actor| is_owned(actor));
    orphans.for_each(|actor| actor.stop(thread, Responder::default()));
}

/// Stops every actor, and refuses to make more.
pub(crate) fn shut_down(thread: &ThreadContext) {
    thread.runtime.registry.lock(thread.runtime.shared()).is_closing = true;
    thread.runtime.actors().for_each(|actor| actor.stop(thread, Responder::default()));
}
