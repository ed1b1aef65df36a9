//! The inside of every handle. Not a stable interface.

use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastsgx_queue::ChannelId;
use serde::{de, Deserialize, Deserializer, Serialize, Serializer};

use super::call::{Call, Route, Target};
use super::handle::{Handle, Place};
use crate::link::{Link, OutgoingRequest};
use crate::protocol::envelope::{CallChain, Opcode};
use crate::protocol::interface::Method;
use crate::runtime::actor::dispatch::{Constructed, Serve};
use crate::runtime::cpu::ATTESTS;
use crate::runtime::registry;
use crate::runtime::reply::Responder;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::{Encoded, Reader, Store, Writer};
use crate::{heap, EnclaveId, Error, Failure, Result};

/// A method together with the type of its result.
pub struct Descriptor<R> {
    /// The method.
    pub method: &'static Method,
    /// Reads the result.
    pub decode: fn(&mut Reader<'_>) -> Result<R>,
}

/// An actor, and the way to it.
#[derive(Clone)]
pub struct ActorRef {
    pub(crate) runtime: Arc<SideRuntime>,
    pub(crate) side: EnclaveId,
    pub(crate) mailbox: ChannelId,
    pub(crate) owner: Option<Arc<Owner>>,
    link: Option<Arc<Link>>,
    /// Whether it is attested, or is a copy of one that was and has come in a message.
    pub(crate) secret: bool,
}

/// Set beside the mailbox of such a copy. No mailbox's name has this bit.
const SECRET: u64 = 1 << 63;

/// Stops an actor when the last handle that owns it is dropped.
pub(crate) struct Owner {
    /// It has no owner itself.
    actor: ActorRef,
    /// Whether this side served the actor, and so did not have its name from a reply.
    served: bool,
    detached: AtomicBool,
}

impl Owner {
    fn post(&self, opcode: Opcode) {
        let ActorRef { runtime, side, mailbox, link, .. } = &self.actor;
        let _ = ThreadContext::with(runtime, |thread| {
            match (
                link.as_ref().filter(|_| ATTESTS),
                runtime.actor(*mailbox).filter(|_| self.served),
            ) {
                (_, Some(own)) => own.stop(thread, Responder::default()),
                (Some(link), _) => {
                    let (subject, tail) = (mailbox.raw(), &CallChain::default());
                    let request = OutgoingRequest {
                        mailbox: None,
                        opcode,
                        subject,
                        exclusive: false,
                        ticket: None,
                        tail,
                    };
                    let _ = link.send(thread, request, &mut Encoded::empty())?;
                }
                (None, _) => _ = thread.post(*side, opcode, mailbox.raw()),
            }
            Ok(())
        });
    }

    pub(super) fn detach(&self) {
        // Another side would otherwise stop the actor when this one ends.
        if !self.detached.swap(true, Relaxed) && self.actor.side != self.actor.runtime.id() {
            self.post(Opcode::Detach);
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !*self.detached.get_mut() && self.actor.runtime.shared().is_open(self.actor.mailbox) {
            self.post(Opcode::Stop);
        }
    }
}

impl Target<'_> {
    /// A call whose arguments `write` writes. They reach the region at once, unless they are or may
    /// become secret: a handler with an attested caller may yet pass that caller on.
    #[inline(always)]
    fn call<R>(
        self,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let (runtime, secret) = (self.runtime, self.secret);
        let place = move |len| store(runtime, secret, len);
        Call::new(
            self,
            decode,
            #[inline(always)]
            |arguments| arguments.write(write, place),
        )
    }
}

#[inline(never)]
fn store(runtime: &Arc<SideRuntime>, secret: bool, len: usize) -> Result<Store> {
    ThreadContext::with(runtime, |thread| match secret || thread.serves_a_link() {
        true => Store::private(len),
        false => thread.store(len),
    })
}

impl ActorRef {
    pub(super) fn new(side: EnclaveId, mailbox: ChannelId, runtime: Arc<SideRuntime>) -> Self {
        Self { runtime, side, mailbox, owner: None, link: None, secret: false }
    }

    /// If the heap has no room for an owner, the actor is stopped.
    fn owning(self, served: bool) -> Result<Self> {
        let owner = Owner { actor: self.clone(), served, detached: AtomicBool::new(false) };
        heap::check_room(0)?;
        Ok(Self { owner: Some(Arc::new(owner)), ..self })
    }

    #[inline(always)]
    pub(crate) fn target(&self, route: Route, secret: bool) -> Target<'_> {
        let (runtime, side, link) = (&self.runtime, self.side, self.link.as_ref());
        Target { runtime, side, route, link, secret: secret || self.secret }
    }

    /// The actor's mailbox.
    pub fn mailbox(&self) -> ChannelId {
        self.mailbox
    }

    /// The link that its calls go over, if any.
    pub fn link(&self) -> Option<&Link> {
        self.link.as_deref()
    }

    /// A call whose arguments `write` writes.
    #[inline(always)]
    pub fn call<R>(
        &self,
        descriptor: Descriptor<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let Descriptor { method, decode } = descriptor;
        self.target(Route::Mailbox(self.mailbox, method), method.attested).call(decode, write)
    }

    /// A call whose arguments are already encoded, and whose result stays so. Nothing is refused on
    /// this side that the actor would refuse.
    pub fn call_encoded(&self, method: &'static Method, arguments: Encoded) -> Call<Encoded> {
        let target = self.target(Route::Mailbox(self.mailbox, method), false);
        Call::new(
            target,
            |reader| reader.rest(),
            |bytes| {
                *bytes = arguments;
                Ok(())
            },
        )
    }

    fn ask<H: Handle, R>(
        place: impl Place,
        opcode: Opcode,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let route = Route::Opcode(opcode, ChannelId::from_raw(H::INTERFACE.id), H::INTERFACE);
        let link = place.__link();
        let secret = link.is_some() || (opcode == Opcode::Spawn && H::INTERFACE.is_restricted());
        match place.__locate() {
            Ok((runtime, side)) => {
                Target { runtime: &runtime, side, route, link: link.as_ref(), secret }
                    .call(decode, write)
            }
            Err(error) => Call::failed(route, error),
        }
    }

    /// A call that spawns an actor.
    pub fn spawn<H: Handle, R>(
        place: impl Place,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        Self::ask::<H, R>(place, Opcode::Spawn, decode, write)
    }

    fn find<H: Handle>(place: impl Place, mailbox: Option<ChannelId>) -> Call<H> {
        let decode = |reader: &mut Reader<'_>| {
            Self::read_found(reader, false)?.ok_or(Error::failed(Failure::Undecodable))
        };
        Self::ask::<H, H>(place, Opcode::Lookup, decode, |writer| {
            writer.value(&mailbox.map(ChannelId::raw))
        })
    }

    /// A call that looks an actor up.
    pub fn lookup<H: Handle>(place: impl Place) -> Call<H> {
        Self::find(place, None)
    }

    /// A call that ties a new link to this actor. The handle that it gives owns nothing.
    pub fn tie<H: Handle>(&self, link: Arc<Link>) -> Call<H> {
        Self::find(link, Some(self.mailbox))
    }

    /// A copy that also owns the actor, if `other` does.
    pub fn owned_like(&self, other: &Self) -> Self {
        Self { owner: other.owner.clone(), ..self.clone() }
    }

    /// Reads the reply to a spawn or a lookup. With no handle, the constructor's error follows.
    pub fn read_found<H: Handle>(reader: &mut Reader<'_>, owning: bool) -> Result<Option<H>> {
        if reader.value()? {
            return Ok(None);
        }
        let (side, mailbox) = reader.value()?;
        let thread = ThreadContext::current()?;
        let (runtime, link) = (Arc::clone(&thread.runtime), thread.reply_link.take());
        let plain = Self::new(EnclaveId::new(side), ChannelId::from_raw(mailbox), runtime);
        let actor = Self { secret: link.is_some(), link, ..plain };
        Ok(Some(H::__from_actor_ref(if owning { actor.owning(false)? } else { actor })))
    }

    /// Serves `value` on the side that `place` names, which must be this one.
    pub fn serve<A: Send + Sync + 'static, H: Handle + Serve<A>>(
        place: impl Place,
        value: A,
    ) -> Result<H> {
        let (runtime, side) = place.__locate()?;
        let factory = Constructed::alive::<A, H>(heap::boxed(value)?)?
            .0
            .ok()
            .filter(|_| side == runtime.id());
        let served = factory.ok_or(Error::failed(Failure::Misused)).and_then(|factory| {
            ThreadContext::with(&runtime, |thread| registry::serve(thread, H::INTERFACE, factory))
        });
        let mailbox = served.map_err(|error| error.naming((H::INTERFACE.name, "serve")))?;
        Ok(H::__from_actor_ref(Self::new(side, mailbox, runtime).owning(true)?))
    }
}

/// Two handles are equal if they name the same actor.
impl PartialEq for ActorRef {
    fn eq(&self, other: &Self) -> bool {
        self.mailbox == other.mailbox && Arc::ptr_eq(&self.runtime, &other.runtime)
    }
}

impl Eq for ActorRef {}

impl fmt::Debug for ActorRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "actor {} of {}", self.mailbox.mailbox_number(), self.side)
    }
}

impl Serialize for ActorRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.side.get(), self.mailbox.raw() | (SECRET * u64::from(self.secret)))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ActorRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (side, word): (u32, u64) = Deserialize::deserialize(deserializer)?;
        let runtime = Arc::clone(&ThreadContext::current().map_err(de::Error::custom)?.runtime);
        let plain = Self::new(EnclaveId::new(side), ChannelId::from_raw(word & !SECRET), runtime);
        Ok(Self { secret: word & SECRET != 0, ..plain })
    }
}
