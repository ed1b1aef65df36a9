//! Calls that have come from other machines.
//!
//! A task of `fastsgx-remote` reads such a call from its connection, and queues it as a local call
//! (`client/call/incoming.rs`). So its arguments and its result stay in the enclave's memory. It differs from other
//! local calls in three ways:
//!
//! - Its caller is [`EnclaveId::REMOTE`]. What is known of that caller is kept here, under the call's cell.
//! - It has a cell even if it is a tell, since the client must hear when each call has ended.
//! - Its arguments may hold no handle, which would reach an actor that was never exposed. A handle in its result
//!   exports nothing, and the client refuses it.
//! - It waits while its client is behind with earlier results (`actor/postponed.rs`).

use alloc::boxed::Box;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use fastsgx_queue::Ticket;
use spin::mutex::SpinMutex;

use super::executor::handler::{with_handler, HandlerContext};
use super::side::SideRuntime;
use super::thread::current::with_slot;
use super::thread::ThreadContext;
use crate::protocol::HAS_REMOTE;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Failure, Result};

/// A client sends no call while this many have no reply yet.
pub const WINDOW: usize = 256;
/// A server reads no more while this many have none. The steps of a client's streams go past its window, since the calls
/// that fill that may be waiting for a stream.
pub const SERVER_WINDOW: usize = 2 * WINDOW;
/// What remote clients must leave free of the heap. Every connection needs up to 1 MiB for a moment, to read a record.
pub const MIN_FREE_HEAP: usize = 3 << 19;
/// A result of no more than this is not counted, since a connection has a bounded number of calls.
pub(crate) const SMALL_RESULT: usize = 1024;
/// A client's calls are postponed while its results that have yet to be sent have more bytes than this.
const MAX_UNSENT: usize = 256 << 10;

/// The client at the other end of one connection.
pub struct RemoteCaller {
    /// Who it is, if it is an enclave that the server has verified and accepted.
    pub identity: Option<Box<dyn Any + Send + Sync>>,
    /// All that the server knows of it.
    pub peer: Box<dyn Any + Send + Sync>,
    /// The tells of this connection that have failed.
    pub failed_tells: SpinMutex<FailedTells>,
    /// The bytes of its results that are not small, from when they are made until they are sent.
    pub(crate) unsent: AtomicUsize,
    /// Whether its connection has ended, so that nobody would resume its calls.
    pub is_gone: AtomicBool,
}

impl RemoteCaller {
    /// A client that has made no call yet.
    pub fn new(
        identity: Option<Box<dyn Any + Send + Sync>>,
        peer: Box<dyn Any + Send + Sync>,
    ) -> Self {
        let (failed_tells, unsent, is_gone) = Default::default();
        Self { identity, peer, failed_tells, unsent, is_gone }
    }

    pub(crate) fn is_behind(&self) -> bool {
        self.unsent.load(Relaxed) > MAX_UNSENT && !self.is_gone.load(Relaxed)
    }
}

/// How many tells have failed, and why.
#[derive(Clone, Copy, Default)]
pub struct FailedTells {
    count: u64,
    /// How many their sender is known to have been told of.
    reported: u64,
    /// Why the first after those failed, and why the latest did.
    failures: Option<(Failure, Failure)>,
}

impl FailedTells {
    /// Counts `count` more.
    pub fn add(&mut self, count: u64, error: Error) {
        let (latest, earlier) =
            (error.of_tell(), self.failures.filter(|_| self.count > self.reported));
        self.failures = Some((earlier.map_or(latest, |(first, _)| first), latest));
        self.count += count;
    }

    /// Fails unless the sender has been told of them all. It has been told of `reported`.
    pub fn check(&mut self, reported: u64) -> Result<()> {
        self.reported = self.reported.max(reported);
        let count = u32::try_from(self.count.saturating_sub(reported)).unwrap_or(u32::MAX);
        match (count, self.failures) {
            (1, Some((_, failure))) | (2.., Some((failure, _))) => {
                Err(Error::TellFailed { count, failure })
            }
            _ => Ok(()),
        }
    }

    /// For the sender itself: fails if there are any that it has not been told of, and takes those as told.
    pub fn report(&mut self) -> Result<()> {
        let checked = self.check(self.reported);
        self.reported = self.reported.max(self.count);
        checked
    }

    /// How many the sender is known to have been told of.
    pub fn reported(&self) -> u64 {
        self.reported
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
    pub(crate) fn remote_call(&self, ticket: Ticket) -> Option<(Arc<RemoteCaller>, Wanted)> {
        self.remote_calls.lock(self.shared()).get(ticket.cell())?.clone()
    }

    /// Call this before a local call is answered, unless with a small result. If the call is a remote one, it counts a
    /// result, or replaces one that the heap cannot spare room for. After a failed tell, the next call is refused.
    #[inline(never)]
    pub(crate) fn note_remote_reply(&self, ticket: Ticket, reply: &mut Result<Encoded>) {
        let Some((caller, wanted)) = self.remote_call(ticket) else { return };
        match (reply.as_ref().map(|result| result.store.len()), wanted) {
            (Ok(_), Wanted::Acknowledgement) => *reply = Ok(Encoded::empty()),
            // The next handler may make another as large.
            (Ok(len), _) if heap::has_room(len + MIN_FREE_HEAP) => {
                caller.unsent.fetch_add(len, Relaxed);
            }
            (Ok(_), _) => *reply = Err(Error::OutOfMemory),
            (Err(error), Wanted::Acknowledgement) => caller.failed_tells.lock().add(1, *error),
            (Err(_), _) => {}
        }
    }

    /// Call this before the cell of a local call is used again.
    pub(crate) fn forget_remote_call(&self, ticket: Ticket) {
        if HAS_REMOTE {
            let _dropped_after_the_lock =
                self.remote_calls.lock(self.shared()).get_mut(ticket.cell()).and_then(Option::take);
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
