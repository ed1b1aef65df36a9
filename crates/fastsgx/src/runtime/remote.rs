//! Calls that have come from other machines.
//!
//! A task of `fastsgx-remote` reads such a call from its connection, and queues it as a local call
//! (`client/call/incoming.rs`). So its arguments and its result stay in the enclave's memory. It differs from other
//! local calls in three ways:
//!
//! - Its caller is [`EnclaveId::REMOTE`]. What is known of that caller is kept here, under the call's cell.
//! - It has a cell even if it is a tell, since the client must hear when each call has ended.
//! - Its values may hold no handle. One that came in would reach an actor that was never exposed.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;

use fastsgx_queue::Ticket;
use spin::mutex::SpinMutex;

use super::executor::handler::{with_handler, HandlerContext};
use super::side::SideRuntime;
use super::thread::current::with_slot;
use super::thread::ThreadContext;
use crate::protocol::HAS_REMOTE;
use crate::{EnclaveId, Error, Failure, Result};

/// The client at the other end of one connection.
pub struct RemoteCaller {
    /// Who it is, if it is an enclave that the server has verified and accepted.
    pub identity: Option<Box<dyn Any + Send + Sync>>,
    /// All that the server knows of it.
    pub peer: Box<dyn Any + Send + Sync>,
    /// The tells of this connection that have failed.
    pub failed_tells: SpinMutex<FailedTells>,
}

/// How many tells have failed, and why the latest did.
#[derive(Clone, Copy, Default)]
pub struct FailedTells(Option<(u64, Failure)>);

impl FailedTells {
    /// Counts `count` more.
    pub fn add(&mut self, count: u64, error: Error) {
        self.0 = Some((self.count() + count, error.of_tell()));
    }

    /// How many there are.
    pub fn count(self) -> u64 {
        self.0.map_or(0, |(count, _)| count)
    }

    /// Fails unless the sender has been told of them all. It has been told of `reported`.
    pub fn check(self, reported: u64) -> Result<()> {
        match self.0 {
            Some((count, failure)) if count > reported => {
                let count = u32::try_from(count - reported).unwrap_or(u32::MAX);
                Err(Error::TellFailed { count, failure })
            }
            _ => Ok(()),
        }
    }
}

/// What a client wants of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Its result. The call must not run after a failed tell that its sender had not been told of.
    Result {
        /// How many failed tells it had been told of.
        reported_tells: u64,
    },
    /// Only to hear that it has ended.
    Acknowledgement,
}

/// The remote calls that a side is serving, by the numbers of their cells.
pub(crate) type RemoteCalls = Vec<Option<(Arc<RemoteCaller>, Wanted)>>;

impl SideRuntime {
    fn remote_call(&self, ticket: Ticket) -> Option<(Arc<RemoteCaller>, Wanted)> {
        self.remote_calls.lock(self.shared()).get(ticket.cell())?.clone()
    }

    /// Call this before a local call is answered with `error`. If it is a remote tell, the next call is refused.
    #[cold]
    pub(crate) fn note_remote_failure(&self, ticket: Ticket, error: Error) {
        if let Some((caller, Wanted::Acknowledgement)) = self.remote_call(ticket) {
            caller.failed_tells.lock().add(1, error);
        }
    }

    /// Fails if a remote call must not start.
    #[inline(never)]
    pub(crate) fn check_remote_tells(&self, ticket: Ticket) -> Result<()> {
        match self.remote_call(ticket) {
            Some((caller, Wanted::Result { reported_tells })) => {
                caller.failed_tells.lock().check(reported_tells)
            }
            _ => Ok(()),
        }
    }
}

impl HandlerContext {
    /// The ticket of its call, if that is a remote one. The host can claim to be any caller, but cannot make a
    /// local call.
    #[inline(always)]
    pub(crate) fn remote_ticket(&self) -> Option<Ticket> {
        let is_remote = HAS_REMOTE
            && self.caller == Some(EnclaveId::REMOTE)
            && self.responder.privacy.is_local();
        self.responder.ticket().filter(|_| is_remote)
    }
}

impl ThreadContext {
    /// The running handler's caller, if that is on another machine.
    #[inline]
    pub(crate) fn remote_caller(&self) -> Option<Arc<RemoteCaller>> {
        let ticket = self.handler.borrow().as_ref()?.remote_ticket()?;
        self.runtime.remote_call(ticket).map(|(caller, _)| caller)
    }
}

/// Call this when a handle is serialized or deserialized. Returns whether it is in a remote call, which then fails.
#[inline]
pub(crate) fn note_handle() -> bool {
    HAS_REMOTE
        && with_slot(|slot| {
            slot.remote_handle.set(slot.remote_handle.get().map(|_| true));
            slot.remote_handle.get().is_some()
        }) == Some(true)
}

/// Runs `work`, which encodes or decodes the values of a remote call. Also returns whether they held a handle.
pub(crate) fn watch_handles<T>(work: impl FnOnce() -> T) -> (T, bool) {
    /// On the host, the user's serde code may unwind.
    struct Restore(Option<bool>);

    impl Drop for Restore {
        fn drop(&mut self) {
            with_slot(|slot| slot.remote_handle.set(self.0));
        }
    }

    let _restore = Restore(with_slot(|slot| slot.remote_handle.replace(Some(false))).flatten());
    (work(), with_slot(|slot| slot.remote_handle.get()).flatten() == Some(true))
}

/// As [`watch_handles`], and fails if they held one.
pub(crate) fn refuse_handles<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    match watch_handles(work) {
        (_, true) => Err(Error::failed(Failure::RemoteHandle)),
        (result, false) => result,
    }
}

/// Runs `work`, which encodes or decodes values that the running handler exchanges with its caller.
#[inline(always)]
pub(crate) fn for_caller<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    match HAS_REMOTE && with_handler(|handler| handler.remote_ticket()).is_some() {
        true => refuse_handles(work),
        false => work(),
    }
}
