//! Handles: how a caller names an actor.

use alloc::sync::Arc;

use fastsgx_queue::ActorField;

use super::actor_ref::Reach;
use super::call::{Call, Route};
use crate::link::Link;
use crate::protocol::envelope::Errand;
use crate::runtime::actor::dispatch::Interface;
use crate::runtime::executor::runner::with_frame;
use crate::runtime::side::Node;
use crate::runtime::thread::Thread;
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
        let [calls, errors] =
            [ActorField::Calls, ActorField::Errors].map(|note| shared.actor_field(*mailbox, note));
        let stats = ActorStats { calls, errors, depth: shared.depth(*mailbox) };
        (!shared.has_ended(*mailbox)).then_some(stats)
    }

    /// Stops the actor, whoever owns it. It refuses new calls, serves those in its mailbox, runs
    /// its `on_stop` and is dropped; the call finishes when all that has. An actor with a method for
    /// attested callers can be stopped only by such a caller, or from within its enclave.
    fn stop(&self) -> Call<()> {
        let reach = self.__reach();
        let target =
            reach.target(Route::Errand(Errand::Stop, reach.mailbox, Self::INTERFACE), false);
        Call::new(target, |_| Ok(()), |_| Ok(()))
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
        Ok(Self::__from_reach(Reach::new(node.id(), actor.ok_or(misused)?.mailbox, node)))
    }
}

/// What an actor has done and has yet to do. A call is counted just after its reply is sent.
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

    #[doc(hidden)]
    fn __link(&self) -> Option<Arc<Link>> {
        None
    }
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
