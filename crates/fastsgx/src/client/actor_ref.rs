//! The inside of every handle. Not a stable interface.

use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastsgx_queue::ChannelId;
use serde::{de, Deserialize, Deserializer, Serialize, Serializer};

use super::call::{Call, Route, Target};
use super::handle::{Handle, Place};
use crate::link::{Letter, Link};
use crate::protocol::envelope::{Errand, Path};
use crate::runtime::actor::dispatch::{Born, Descriptor, Method, Serve};
use crate::runtime::cpu::ATTESTS;
use crate::runtime::registry;
use crate::runtime::reply::Asker;
use crate::runtime::side::Node;
use crate::runtime::thread::Thread;
use crate::wire::{Encoded, Reader, Store, Writer};
use crate::{heap, EnclaveId, Error, Failure, Result};

/// An actor, and the way to it.
#[derive(Clone)]
pub struct Reach {
    pub(crate) node: Arc<Node>,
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
    reach: Reach,
    /// Whether this side served the actor, and so did not have its name from a reply.
    served: bool,
    detached: AtomicBool,
}

impl Owner {
    fn post(&self, errand: Errand) {
        let Reach { node, side, mailbox, link, .. } = &self.reach;
        let _ = Thread::with(node, |thread| {
            match (link.as_ref().filter(|_| ATTESTS), node.actor(*mailbox).filter(|_| self.served))
            {
                (_, Some(own)) => own.stop(thread, Asker::default()),
                (Some(link), _) => {
                    let (subject, tail) = (mailbox.raw(), &Path::default());
                    let letter = Letter {
                        mailbox: None,
                        errand,
                        subject,
                        exclusive: false,
                        ticket: None,
                        tail,
                    };
                    let _ = link.send(thread, letter, &mut Encoded::empty())?;
                }
                (None, _) => _ = thread.post(*side, errand, mailbox.raw()),
            }
            Ok(())
        });
    }

    pub(super) fn detach(&self) {
        // Another side would otherwise stop the actor when this one ends.
        if !self.detached.swap(true, Relaxed) && self.reach.side != self.reach.node.id() {
            self.post(Errand::Detach);
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !*self.detached.get_mut() && self.reach.node.shared().is_open(self.reach.mailbox) {
            self.post(Errand::Stop);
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
        let (node, secret) = (self.node, self.secret);
        let place = move |len| store(node, secret, len);
        Call::new(
            self,
            decode,
            #[inline(always)]
            |arguments| arguments.write(write, place),
        )
    }
}

#[inline(never)]
fn store(node: &Arc<Node>, secret: bool, len: usize) -> Result<Store> {
    Thread::with(node, |thread| match secret || thread.serves_a_link() {
        true => Store::private(len),
        false => thread.store(len),
    })
}

impl Reach {
    pub(super) fn new(side: EnclaveId, mailbox: ChannelId, node: Arc<Node>) -> Self {
        Self { node, side, mailbox, owner: None, link: None, secret: false }
    }

    /// If the heap has no room for an owner, the actor is stopped.
    fn owning(self, served: bool) -> Result<Self> {
        let owner = Owner { reach: self.clone(), served, detached: AtomicBool::new(false) };
        heap::check_room(0)?;
        Ok(Self { owner: Some(Arc::new(owner)), ..self })
    }

    #[inline(always)]
    pub(crate) fn target(&self, route: Route, secret: bool) -> Target<'_> {
        let (node, side, link) = (&self.node, self.side, self.link.as_ref());
        Target { node, side, route, link, secret: secret || self.secret }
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
        errand: Errand,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let route = Route::Errand(errand, ChannelId::from_raw(H::INTERFACE.id), H::INTERFACE);
        let link = place.__link();
        let secret = link.is_some() || (errand == Errand::Spawn && H::INTERFACE.is_restricted());
        match place.__locate() {
            Ok((node, side)) => {
                Target { node: &node, side, route, link: link.as_ref(), secret }.call(decode, write)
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
        Self::ask::<H, R>(place, Errand::Spawn, decode, write)
    }

    fn find<H: Handle>(place: impl Place, mailbox: Option<ChannelId>) -> Call<H> {
        let decode = |reader: &mut Reader<'_>| {
            Self::read_found(reader, false)?.ok_or(Error::failed(Failure::Undecodable))
        };
        Self::ask::<H, H>(place, Errand::Lookup, decode, |writer| {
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
        let (node, link) = (Arc::clone(&Thread::current()?.node), reader.link.cloned());
        let plain = Self::new(EnclaveId::new(side), ChannelId::from_raw(mailbox), node);
        let reach = Self { secret: link.is_some(), link, ..plain };
        Ok(Some(H::__from_reach(if owning { reach.owning(false)? } else { reach })))
    }

    /// Serves `value` on the side that `place` names, which must be this one.
    pub fn serve<A: Send + Sync + 'static, H: Serve<A>>(place: impl Place, value: A) -> Result<H> {
        let (node, side) = place.__locate()?;
        let factory =
            Born::alive::<A, H>(heap::boxed(value)?)?.0.ok().filter(|_| side == node.id());
        let served = factory.ok_or(Error::failed(Failure::Misused)).and_then(|factory| {
            Thread::with(&node, |thread| registry::serve(thread, H::INTERFACE, factory))
        });
        let mailbox = served.map_err(|error| error.naming((H::INTERFACE.name, "serve")))?;
        Ok(H::__from_reach(Self::new(side, mailbox, node).owning(true)?))
    }
}

/// Two handles are equal if they name the same actor.
impl PartialEq for Reach {
    fn eq(&self, other: &Self) -> bool {
        self.mailbox == other.mailbox && Arc::ptr_eq(&self.node, &other.node)
    }
}

impl Eq for Reach {}

impl fmt::Debug for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "actor {} of {}", self.mailbox.mailbox_number(), self.side)
    }
}

impl Serialize for Reach {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.side.get(), self.mailbox.raw() | (SECRET * u64::from(self.secret)))
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reach {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (side, word): (u32, u64) = Deserialize::deserialize(deserializer)?;
        let node = Arc::clone(&Thread::current().map_err(de::Error::custom)?.node);
        let plain = Self::new(EnclaveId::new(side), ChannelId::from_raw(word & !SECRET), node);
        Ok(Self { secret: word & SECRET != 0, ..plain })
    }
}
