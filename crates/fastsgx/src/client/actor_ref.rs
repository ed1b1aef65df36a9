//! A handle without its interface's type. Every generated handle wraps one.

use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use fastsgx_queue::ChannelId;
use serde::{de, ser, Deserialize, Deserializer, Serialize, Serializer};

use super::call::{Call, Operation, Target};
use super::handle::{Handle, Place};
use super::owner::{Origin, Owner};
use crate::error::{MISUSED, UNDECODABLE};
use crate::privacy::Privacy;
use crate::protocol::ids::HandleNumber;
use crate::protocol::interface::Method;
use crate::runtime::actor::dispatch::{Constructed, Serve};
use crate::runtime::links::caller::CallerLink;
use crate::runtime::registry;
use crate::runtime::sent_handles;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::{Reader, Writer};
use crate::{heap, EnclaveId, Error, Result};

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
    /// The side that holds this handle.
    pub(crate) runtime: Arc<SideRuntime>,
    /// The side that the actor is on.
    pub(crate) side: EnclaveId,
    pub(crate) mailbox: ChannelId,
    pub(crate) number: HandleNumber,
    pub(crate) owner: Option<Arc<Owner>>,
    pub(crate) privacy: Privacy<Arc<CallerLink>>,
}

/// In a message, marks a handle that must be attested before it is used. No mailbox's id has this bit.
const PRIVATE: u64 = 1 << 63;

impl ActorRef {
    /// Fails only for an enclave's handle on another's actor, which takes some heap.
    pub(crate) fn new(
        side: EnclaveId,
        mailbox: ChannelId,
        runtime: Arc<SideRuntime>,
    ) -> Result<Self> {
        let number = HandleNumber(runtime.handles.fetch_add(1, Relaxed));
        let privacy = Privacy::between(runtime.id(), side, CallerLink::unopened)?;
        Ok(Self { runtime, side, mailbox, number, owner: None, privacy })
    }

    /// Makes this handle own its actor. If the heap has no room for that, the actor is stopped.
    fn into_owning<H: Handle>(self, origin: Origin) -> Result<Self> {
        let privacy = self.privacy.clone().for_command(H::INTERFACE);
        let owner = Owner::new(Self { privacy, ..self.clone() }, origin);
        let _room = heap::reserve(0)?;
        Ok(Self { owner: Some(Arc::new(owner)), ..self })
    }

    /// The side that `place` is seen from, the side that it names, and the privacy of a handle there.
    fn locate(
        place: impl Place,
    ) -> Result<(Arc<SideRuntime>, EnclaveId, Privacy<Arc<CallerLink>>)> {
        let link = place.__link();
        let (runtime, side) = place.__locate()?;
        let privacy = match link {
            Some(link) => Privacy::Attested(link),
            None => Privacy::between(runtime.id(), side, CallerLink::unopened)?,
        };
        Ok((runtime, side, privacy))
    }

    /// Where a call of `method` goes.
    #[inline(always)]
    pub(crate) fn target(&self, method: &'static Method) -> Target {
        Target {
            side: self.side,
            handle: self.number,
            operation: Operation::Call(self.mailbox, method),
        }
    }

    /// A call whose arguments `write` writes.
    #[inline(always)]
    pub fn call<R>(
        &self,
        descriptor: Descriptor<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let Descriptor { method, decode } = descriptor;
        Call::encode(
            &self.runtime,
            self.target(method),
            self.privacy.for_call(method),
            decode,
            write,
        )
    }

    /// A call that spawns an actor. `write` writes its constructor's arguments, and `decode` starts with
    /// [`read_spawned`](Self::read_spawned).
    pub fn spawn<H: Handle, R>(
        place: impl Place,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let operation = Operation::Spawn(H::INTERFACE);
        match Self::locate(place) {
            Ok((runtime, side, privacy)) => {
                let privacy = privacy.for_spawn(H::INTERFACE);
                Call::encode(
                    &runtime,
                    Target::without_handle(side, operation),
                    privacy,
                    decode,
                    write,
                )
            }
            Err(error) => Call::failed(operation, error),
        }
    }

    /// A call that looks an actor up.
    pub fn lookup<H: Handle>(place: impl Place) -> Call<H> {
        Self::find(place, None)
    }

    /// A lookup of the actor with this mailbox, or with none of the newest that is served.
    pub(crate) fn find<H: Handle>(place: impl Place, mailbox: Option<ChannelId>) -> Call<H> {
        let operation = Operation::Lookup(H::INTERFACE);
        let decode = |reader: &mut Reader<'_>| {
            Self::read_found(reader)?.map(H::__from_actor_ref).ok_or(UNDECODABLE)
        };
        let write = |writer: &mut Writer<'_>| writer.value(&mailbox.map(ChannelId::raw));
        match Self::locate(place) {
            Ok((runtime, side, privacy)) => {
                let privacy = privacy.for_command(H::INTERFACE);
                Call::encode(
                    &runtime,
                    Target::without_handle(side, operation),
                    privacy,
                    decode,
                    write,
                )
            }
            Err(error) => Call::failed(operation, error),
        }
    }

    /// Reads the reply to a spawn. If it holds no handle, the constructor's error comes next.
    pub fn read_spawned<H: Handle>(reader: &mut Reader<'_>) -> Result<Option<H>> {
        let spawned =
            Self::read_found(reader)?.map(|actor| actor.into_owning::<H>(Origin::Spawned));
        Ok(spawned.transpose()?.map(H::__from_actor_ref))
    }

    /// Reads what `registry::encode_found` wrote.
    fn read_found(reader: &mut Reader<'_>) -> Result<Option<Self>> {
        let constructor_failed: bool = reader.value()?;
        if constructor_failed {
            return Ok(None);
        }
        let (side, mailbox) = reader.value()?;
        let thread = ThreadContext::current()?;
        let mut found = Self::received(&thread, side, mailbox)?;
        if let Some(link) = thread.reply_link.take() {
            found.privacy = Privacy::Attested(link);
        }
        // Another side cannot make or find an actor in this enclave, so the host has forged that reply.
        if found.privacy.is_local() && !thread.is_decoding_local() {
            return Err(Error::Corrupt);
        }
        Ok(Some(found))
    }

    /// The handle that a message names. If the message may not name that actor, the handle is like one whose
    /// actor has stopped.
    fn received(thread: &ThreadContext, side: u32, mailbox: u64) -> Result<Self> {
        let (side, mailbox) = (EnclaveId::new(side), ChannelId::from_raw(mailbox));
        let mailbox =
            if thread.may_be_named(side, mailbox) { mailbox } else { mailbox.never_opened() };
        Self::new(side, mailbox, Arc::clone(&thread.runtime))
    }

    /// Serves `value` on the side that `place` names, which must be this one.
    pub fn serve<A: Send + Sync + 'static, H: Handle + Serve<A>>(
        place: impl Place,
        value: A,
    ) -> Result<H> {
        let (runtime, side) = place.__locate()?;
        let factory = Constructed::alive::<A, H>(heap::boxed(value)?)?.0.ok();
        let served = factory.filter(|_| side == runtime.id()).ok_or(MISUSED).and_then(|factory| {
            ThreadContext::with(&runtime, |thread| registry::serve(thread, H::INTERFACE, factory))
        });
        let mailbox = served.map_err(|error| error.naming((H::INTERFACE.name, "serve")))?;
        runtime.note_served::<A>(mailbox);
        Ok(H::__from_actor_ref(
            Self::new(side, mailbox, runtime)?.into_owning::<H>(Origin::Served)?,
        ))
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

/// A link cannot travel, so the copy of an attested handle is private: it refuses every call until its
/// receiver attests it.
impl Serialize for ActorRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let own_actor = (self.side == self.runtime.id()).then_some(self.mailbox);
        let owner = self.owner.as_ref().filter(|owner| !owner.is_detached());
        sent_handles::note(self, &self.runtime, own_actor, owner).map_err(ser::Error::custom)?;
        let mark = if self.privacy.needs_attesting() { PRIVATE } else { 0 };
        (self.side.get(), self.mailbox.raw() | mark).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ActorRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (side, word): (u32, u64) = Deserialize::deserialize(deserializer)?;
        let thread = ThreadContext::current().map_err(de::Error::custom)?;
        let actor = Self::received(&thread, side, word & !PRIVATE).map_err(de::Error::custom)?;
        Ok(if word & PRIVATE == 0 { actor } else { Self { privacy: Privacy::Private, ..actor } })
    }
}

/// Reads a handle. It is written as a newtype that is named by its trait's `path`, so that the handles of two
/// traits of one name differ in shape.
pub fn deserialize_handle<'de, D: Deserializer<'de>>(
    path: &'static str,
    from: D,
) -> Result<ActorRef, D::Error> {
    struct Newtype;
    impl<'de> de::Visitor<'de> for Newtype {
        type Value = ActorRef;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a handle")
        }

        fn visit_newtype_struct<D: Deserializer<'de>>(self, from: D) -> Result<ActorRef, D::Error> {
            ActorRef::deserialize(from)
        }
    }
    from.deserialize_newtype_struct(path, Newtype)
}
