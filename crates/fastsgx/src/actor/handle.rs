//! Handles: how a caller names an actor.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::fmt;
use core::future::Future;
use core::pin::Pin;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use fastsgx_queue::{ChannelId, Note};
use serde::{de, Deserialize, Deserializer, Serialize, Serializer};

use super::call::Route;
use super::envelope::Errand;
use super::runner::with_frame;
use super::{control, Born, Call, Descriptor, Interface, Method, Node, Serve, Thread};
use crate::wire::{Encoded, Reader, Writer};
use crate::{EnclaveId, Error, Failure, Result};

/// What every handle that [`#[interface]`](crate::interface) generates can do.
///
/// If the interface has a method of the same name, write `Handle::stop(&handle)`.
pub trait Handle: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    const INTERFACE: &'static Interface;
    #[doc(hidden)]
    fn __reach(&self) -> &Reach;
    #[doc(hidden)]
    fn __from_reach(reach: Reach) -> Self;

    /// The enclave that the actor is in.
    fn enclave(&self) -> EnclaveId {
        self.__reach().side
    }

    /// The actor's counters, or none once it has stopped. They lie where the host can alter them.
    fn stats(&self) -> Option<ActorStats> {
        let Reach { node, mailbox, .. } = self.__reach();
        let shared = node.shared();
        let [calls, errors] = [Note::Calls, Note::Errors].map(|note| shared.note(*mailbox, note));
        let stats = ActorStats { calls, errors, depth: shared.depth(*mailbox) };
        (!shared.has_ended(*mailbox)).then_some(stats)
    }

    /// Stops the actor, whoever owns it. It refuses new calls, serves those in its mailbox, runs
    /// its `on_stop` and is dropped; the call finishes when all that has.
    fn stop(&self) -> Call<()> {
        let reach = self.__reach();
        let (interface, name) = (Self::INTERFACE.name, "stop");
        let route = Route::Errand(Errand::Stop, reach.mailbox, None);
        Call::new(
            &reach.node,
            reach.side,
            route,
            (interface, name),
            |_| Ok(()),
            Ok(Encoded::empty()),
        )
    }

    /// Gives up ownership, for this handle and its clones: the actor then runs until it is stopped
    /// or its enclave ends.
    fn detach(&self) {
        self.__reach().owner.iter().for_each(|owner| owner.detach());
    }

    /// In a handler or a hook of an actor of this interface, a handle on that actor. It does not
    /// own it.
    fn this() -> Result<Self> {
        let node = Arc::clone(&Thread::worker()?.node);
        let actor = with_frame(|frame| frame.step).and_then(|step| node.actor(step.mailbox));
        let actor = actor.filter(|actor| actor.interface.id == Self::INTERFACE.id);
        let misused = Error::Call {
            interface: Self::INTERFACE.name,
            method: "this",
            failure: Failure::Misused,
        };
        Ok(Self::__from_reach(Reach::new(node.id(), actor.ok_or(misused)?.mailbox, node, false)))
    }

    /// A handle on the same actor, whose calls go through `transport`.
    #[doc(hidden)]
    fn __through(&self, transport: Arc<dyn Transport>) -> Self {
        Self::__from_reach(Reach { transport: Some(transport), ..self.__reach().clone() })
    }
}

/// What an actor has done and has yet to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActorStats {
    /// Calls that it has finished with, failed ones included.
    pub calls: u64,
    /// Calls that failed before or after their handler. A handler's own `Err` is a result.
    pub errors: u64,
    /// Calls that wait in its mailbox.
    pub depth: usize,
}

/// Where to spawn, serve or look up an actor.
///
/// On the host, pass an `&Enclave`, or the `&Runtime` for the host itself. In a handler, a task or
/// a worker, pass an [`EnclaveId`] or [`Here`].
pub trait Place {
    #[doc(hidden)]
    fn __locate(self) -> Result<(Arc<Node>, EnclaveId)>;
}

/// The side that the running handler, task or worker is on.
#[derive(Clone, Copy, Debug)]
pub struct Here;

impl Place for Here {
    fn __locate(self) -> Result<(Arc<Node>, EnclaveId)> {
        Thread::worker().map(|thread| (Arc::clone(&thread.node), thread.node.id()))
    }
}

impl Place for EnclaveId {
    fn __locate(self) -> Result<(Arc<Node>, EnclaveId)> {
        Here.__locate().map(|(node, _)| (node, self))
    }
}

/// Carries a handle's calls in place of the plain mailbox. Not a stable interface.
pub trait Transport: Send + Sync {
    /// Makes a call. Its `arguments` have not left this side's own memory.
    fn call(
        &self,
        method: &'static Method,
        arguments: Encoded,
    ) -> Pin<Box<dyn Future<Output = Result<Encoded>> + Send>>;
}

/// The inside of every handle. Not a stable interface.
#[derive(Clone)]
pub struct Reach {
    node: Arc<Node>,
    side: EnclaveId,
    mailbox: ChannelId,
    owner: Option<Arc<Owner>>,
    transport: Option<Arc<dyn Transport>>,
}

/// Stops an actor when the last handle that owns it is dropped.
struct Owner {
    node: Arc<Node>,
    side: EnclaveId,
    mailbox: ChannelId,
    detached: AtomicBool,
}

impl Owner {
    fn post(&self, errand: Errand) {
        let _ = Thread::with(&self.node, |thread| {
            Ok(thread.post(self.side, errand, self.mailbox.raw()))
        });
    }

    fn detach(&self) {
        // Another side would otherwise stop the actor when this one ends.
        if !self.detached.swap(true, Relaxed) && self.side != self.node.id() {
            self.post(Errand::Detach);
        }
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if !*self.detached.get_mut() && self.node.shared().is_open(self.mailbox) {
            self.post(Errand::Stop);
        }
    }
}

impl Reach {
    fn new(side: EnclaveId, mailbox: ChannelId, node: Arc<Node>, owning: bool) -> Self {
        let owner =
            || Owner { node: Arc::clone(&node), side, mailbox, detached: AtomicBool::new(false) };
        Self { side, mailbox, owner: owning.then(|| Arc::new(owner())), transport: None, node }
    }

    /// A call whose arguments `write` writes.
    #[inline(always)]
    pub fn call<R>(
        &self,
        descriptor: Descriptor<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        let Descriptor { method, decode } = descriptor;
        let names = (method.interface, method.name);
        let Some(transport) = &self.transport else {
            let arguments =
                Encoded::new(write, |len| Thread::with(&self.node, |thread| thread.store(len)));
            let route = Route::Mailbox(self.mailbox, method);
            return Call::new(&self.node, self.side, route, names, decode, arguments);
        };
        let carried =
            Encoded::new_private(write).map(|arguments| transport.call(method, arguments));
        Call::carried(&self.node, self.side, names, decode, carried)
    }

    /// A plain call with arguments that are already encoded, for a transport to build on.
    pub fn call_encoded(&self, method: &'static Method, arguments: Encoded) -> Call<Encoded> {
        let (route, names) =
            (Route::Mailbox(self.mailbox, method), (method.interface, method.name));
        Call::new(&self.node, self.side, route, names, |reader| reader.rest(), Ok(arguments))
    }

    fn ask<H: Handle, R>(
        place: impl Place,
        errand: Errand,
        name: &'static str,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Result<Call<R>> {
        let (node, side) = place.__locate()?;
        let arguments = Encoded::new(write, |len| Thread::with(&node, |thread| thread.store(len)));
        let route = Route::Errand(errand, ChannelId::from_raw(H::INTERFACE.id), Some(H::INTERFACE));
        Ok(Call::new(&node, side, route, (H::INTERFACE.name, name), decode, arguments))
    }

    /// A call that spawns an actor.
    pub fn spawn<H: Handle, R>(
        place: impl Place,
        decode: fn(&mut Reader<'_>) -> Result<R>,
        write: impl Fn(&mut Writer<'_>) -> Result<()>,
    ) -> Call<R> {
        Self::ask::<H, R>(place, Errand::Spawn, "spawn", decode, write).unwrap_or_else(Call::failed)
    }

    /// A call that looks an actor up.
    pub fn lookup<H: Handle>(place: impl Place) -> Call<H> {
        let decode = |reader: &mut Reader<'_>| {
            Self::read_found(reader, false)?.ok_or(Error::failed(Failure::Undecodable))
        };
        Self::ask::<H, H>(place, Errand::Lookup, "lookup", decode, |_| Ok(()))
            .unwrap_or_else(Call::failed)
    }

    /// Reads the reply to a spawn or a lookup. With no handle, the constructor's error follows.
    pub fn read_found<H: Handle>(reader: &mut Reader<'_>, owning: bool) -> Result<Option<H>> {
        if reader.value()? {
            return Ok(None);
        }
        let (side, mailbox) = reader.value()?;
        let node = Arc::clone(&Thread::current()?.node);
        Ok(Some(H::__from_reach(Self::new(
            EnclaveId::new(side),
            ChannelId::from_raw(mailbox),
            node,
            owning,
        ))))
    }

    /// Serves `value` on the side that `place` names, which must be this one.
    pub fn serve<A: Send + Sync + 'static, H: Serve<A>>(place: impl Place, value: A) -> Result<H> {
        let (node, side) = place.__locate()?;
        let factory = Born::alive::<A, H>(value).0.ok().filter(|_| side == node.id());
        let served = factory.ok_or(Error::failed(Failure::Misused)).and_then(|factory| {
            Thread::with(&node, |thread| control::serve(thread, H::INTERFACE, factory))
        });
        let mailbox = served.map_err(|error| error.naming((H::INTERFACE.name, "serve")))?;
        Ok(H::__from_reach(Self::new(side, mailbox, node, true)))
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
        (self.side.get(), self.mailbox.raw()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Reach {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (side, mailbox) = Deserialize::deserialize(deserializer)?;
        let node = Arc::clone(&Thread::current().map_err(de::Error::custom)?.node);
        Ok(Self::new(EnclaveId::new(side), ChannelId::from_raw(mailbox), node, false))
    }
}
