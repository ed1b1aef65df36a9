//! Handles: how a caller names an actor.

use alloc::sync::Arc;

use fastsgx_queue::ActorField;

use super::actor_ref::ActorRef;
use super::call::{Call, Operation, Target};
use super::connection::NO_MAILBOX;
use super::mailbox_ref::MailboxRef;
use crate::protocol::interface::Interface;
use crate::runtime::executor::handler::with_handler;
use crate::runtime::links::caller::CallerLink;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::{EnclaveId, Error, Failure, Result};

/// What every handle that [`#[interface]`](crate::interface) generates can do.
///
/// If the interface has a method of the same name, write `Handle::stop(&handle)`.
pub trait Handle: Clone + Send + Sync + 'static {
    #[doc(hidden)]
    const INTERFACE: &'static Interface;
    #[doc(hidden)]
    fn __actor_ref(&self) -> &ActorRef;
    #[doc(hidden)]
    fn __from_actor_ref(actor: ActorRef) -> Self;

    /// The enclave that the actor is in, which is [`EnclaveId::REMOTE`] if that is on another machine.
    fn enclave(&self) -> EnclaveId {
        self.__actor_ref().as_mailbox().map_or(EnclaveId::REMOTE, |actor| actor.side)
    }

    /// The actor's counters, or none if it has stopped or is on another machine. They lie where the host can alter them.
    fn stats(&self) -> Option<ActorStats> {
        let MailboxRef { runtime, mailbox, .. } = self.__actor_ref().as_mailbox()?;
        let shared = runtime.shared();
        let [calls, errors] = [ActorField::Calls, ActorField::Errors]
            .map(|field| shared.actor_field(*mailbox, field));
        let stats = ActorStats { calls, errors, depth: shared.depth(*mailbox) };
        (!shared.has_ended(*mailbox)).then_some(stats)
    }

    /// Stops the actor, whoever owns it. It refuses new calls, serves those in its mailbox, runs
    /// its `on_stop` and is dropped; the call finishes when all that has. An actor with a method for
    /// attested callers can be stopped only by such a caller, or from within its enclave. None can be
    /// stopped from another machine.
    fn stop(&self) -> Call<()> {
        let Some(actor) = self.__actor_ref().as_mailbox() else {
            let operation = Operation::Stop(NO_MAILBOX, Self::INTERFACE);
            return Call::failed(operation, Error::failed(Failure::NotExposed));
        };
        let target = Target {
            side: actor.side,
            handle: actor.number,
            operation: Operation::Stop(actor.mailbox, Self::INTERFACE),
        };
        let privacy = actor.privacy.clone().for_command(Self::INTERFACE);
        Call::new(&actor.runtime, target, privacy, |_| Ok(()), |_, _| Ok(()))
    }

    /// Gives up ownership, for this handle and its clones: the actor then runs until it is stopped
    /// or its enclave ends.
    fn detach(&self) {
        if let Some(owner) = self.__actor_ref().as_mailbox().and_then(|actor| actor.owner.as_ref())
        {
            owner.detach();
        }
    }

    /// In a handler or a hook of an actor of this interface, a handle on that actor. It does not
    /// own it.
    fn this() -> Result<Self> {
        let runtime = Arc::clone(&ThreadContext::worker()?.runtime);
        let actor =
            with_handler(|handler| handler.entry).and_then(|entry| runtime.actor(entry.mailbox));
        let actor = actor.filter(|actor| actor.interface.id() == Self::INTERFACE.id());
        let misused = Error::Call {
            interface: Self::INTERFACE.name,
            method: "this",
            failure: Failure::Misused,
        };
        let own = MailboxRef::new(runtime.id(), actor.ok_or(misused)?.mailbox, runtime)?;
        Ok(Self::__from_actor_ref(ActorRef::Mailbox(own)))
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
    fn __locate(self) -> Result<(Arc<SideRuntime>, EnclaveId)>;

    #[doc(hidden)]
    fn __link(&self) -> Option<Arc<CallerLink>> {
        None
    }

    #[doc(hidden)]
    fn __server(&self) -> Option<Arc<dyn RemoteServer>> {
        None
    }
}

/// What takes calls from other machines. As the place of a `serve`, it alone can reach the new actor from outside.
pub trait RemoteServer {
    /// Lets its clients call `actor`.
    fn expose(&self, interface: &'static Interface, actor: &ActorRef) -> Result<()>;
}

/// The side that the running handler, task or worker is on.
#[derive(Clone, Copy, Debug)]
pub struct Here;

impl Place for Here {
    fn __locate(self) -> Result<(Arc<SideRuntime>, EnclaveId)> {
        ThreadContext::worker().map(|thread| (Arc::clone(&thread.runtime), thread.runtime.id()))
    }
}

impl Place for EnclaveId {
    fn __locate(self) -> Result<(Arc<SideRuntime>, EnclaveId)> {
        Here.__locate().map(|(runtime, _)| (runtime, self))
    }
}
