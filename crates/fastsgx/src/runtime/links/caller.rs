//! The end of a link that a handle holds, and how requests go out over it.

use alloc::sync::Arc;

use fastsgx_queue::{ChannelId, Fault, Payload, Shared, Source};

use crate::link::{Ciphertext, Extra, Kind, Link, OutgoingRequest, Serial};
use crate::lock::Lock;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::send::Fallback;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Failure, Result};

/// What a handle and its clones share to encrypt their calls.
///
/// An attested handle has one link for good. Any other gets one at its first call. It gives that up when its user
/// is told that some of its calls may not have run, and its next call then gets another.
pub struct CallerLink(Lock<Option<Arc<CallerEnd>>>);

/// The calling end of one link. Dropping it has the other end forget the link.
pub(crate) struct CallerEnd {
    pub(crate) link: Link,
    /// The side that holds this end.
    pub(crate) runtime: Arc<SideRuntime>,
    /// For a handle's link, the mailbox that it leads to and the session that it came from.
    origin: Option<(ChannelId, Arc<Session>)>,
}

/// The calling end of a session.
pub(crate) struct Session {
    pub(super) end: Arc<CallerEnd>,
    /// The number of the last handle's link that came from it. It is locked until that link's first call is queued.
    last_number: Lock<u64>,
}

impl Session {
    pub(super) fn new(runtime: &Arc<SideRuntime>, link: Link) -> Result<Arc<Self>> {
        let end = CallerEnd::new(runtime, link, None)?;
        heap::reserve(0).map(|_room| Arc::new(Self { end, last_number: Lock::default() }))
    }
}

/// A request that has been queued.
pub(crate) struct SentRequest {
    /// What can decrypt its reply.
    pub(crate) end: Arc<CallerEnd>,
    pub(crate) serial: Serial,
    /// Its position in its channel.
    pub(crate) position: u32,
}

/// What sending a request needs from its caller.
pub(crate) struct SendContext<'a> {
    pub(crate) thread: &'a ThreadContext,
    /// The side of the actor.
    pub(crate) side: EnclaveId,
    /// Gives room in the region. If it fails, the arguments and the link are as they were.
    pub(crate) allocate: &'a dyn Fn(usize) -> Result<Payload>,
    /// Gives the error if the request cannot be queued.
    pub(crate) explain: &'a dyn Fn(Fault) -> Error,
}

impl CallerLink {
    /// For a handle that has made no call.
    pub(crate) fn unopened() -> Result<Arc<Self>> {
        heap::reserve(0).map(|_room| Arc::new(Self(Lock::default())))
    }

    /// For an attested handle.
    #[cfg(feature = "attest")]
    pub(crate) fn attested(runtime: &Arc<SideRuntime>, link: Link) -> Result<Arc<Self>> {
        let end = CallerEnd::new(runtime, link, None)?;
        heap::reserve(0).map(|_room| Arc::new(Self(Lock::new(Some(end)))))
    }

    #[inline]
    pub(crate) fn end(&self, shared: &Shared) -> Option<Arc<CallerEnd>> {
        self.0.lock(shared).clone()
    }

    /// Whether a call that passes the mailbox could pass a tell of this handle, or break an attested link's order.
    pub(crate) fn must_keep_order(&self, shared: &Shared) -> bool {
        self.end(shared).is_some_and(|end| end.link.is_attested() || end.link.tells(shared) != 0)
    }

    /// Encrypts and sends a request. One for a mailbox fails with `Full` if it must wait.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        context: &SendContext<'_>,
        request: OutgoingRequest<'_>,
        arguments: &mut Encoded,
    ) -> Result<SentRequest> {
        let (thread, shared) = (context.thread, context.thread.runtime.shared());
        let end = self.end(shared);
        let is_attested = end.as_ref().is_some_and(|end| end.link.is_attested());
        if let (true, Some(end)) = (is_attested, &end) {
            end.link.check()?;
        }
        // A request is numbered under its link's lock, where it must not be refused.
        let room = match request.destination {
            _ if thread.runtime.side.is_stopped() => Err(Fault::Stopped),
            Destination::Mailbox(mailbox) => thread.port.borrow_mut().check_room(mailbox),
            Destination::RunQueue if shared.is_open(ChannelId::run_queue(context.side.get())) => {
                Ok(())
            }
            Destination::RunQueue => Err(Fault::Closed),
        };
        room.map_err(context.explain)?;
        let extra = match request.command {
            Command::Stop { .. } => {
                Extra::Stops(end.as_ref().map_or(0, |end| end.link.sent_before_stop(shared)))
            }
            _ => Extra::Nothing,
        };
        match (end, request.destination) {
            (Some(end), _) if is_attested => end.send(context, (request, extra), arguments),
            (_, Destination::RunQueue) => {
                let session = thread.session_with(context.side)?;
                Arc::clone(&session.end).send(context, (request, extra), arguments)
            }
            (Some(end), Destination::Mailbox(_)) => match end.link.check() {
                Ok(()) => end.send(context, (request, extra), arguments),
                Err(error) => {
                    self.give_up(shared, Some(&end));
                    Err(error)
                }
            },
            (None, Destination::Mailbox(mailbox)) => {
                self.open(context, mailbox, request, arguments)
            }
        }
    }

    /// Sends the first call over a new link.
    #[inline(never)]
    fn open(
        &self,
        context: &SendContext<'_>,
        mailbox: ChannelId,
        request: OutgoingRequest<'_>,
        arguments: &mut Encoded,
    ) -> Result<SentRequest> {
        let runtime = &context.thread.runtime;
        let session = context.thread.session_with(context.side)?;
        let mut current = self.0.lock(runtime.shared());
        if let Some(end) = current.clone() {
            drop(current);
            return end.send(context, (request, Extra::Nothing), arguments);
        }
        let mut number = session.last_number.lock(runtime.shared());
        *number += 1;
        let link = session.end.link.derive(mailbox, *number)?;
        let end = CallerEnd::new(runtime, link, Some((mailbox, Arc::clone(&session))))?;
        let sent = end.send(context, (request, Extra::Opens(*number)), arguments)?;
        *current = Some(Arc::clone(&sent.end));
        Ok(sent)
    }

    /// Gives up the handle's link unless it is attested, or is another than `only`. Its user must be about to get an
    /// error which says that earlier calls may not have run.
    #[cold]
    pub(crate) fn give_up(&self, shared: &Shared, only: Option<&Arc<CallerEnd>>) {
        let is_meant = |end: &Arc<CallerEnd>| {
            !end.link.is_attested() && only.map_or(true, |only| Arc::ptr_eq(only, end))
        };
        let mut current = self.0.lock(shared);
        let old = current.as_ref().is_some_and(is_meant).then(|| current.take());
        drop((current, old));
    }

    /// Acts on an error that the user is about to get for the request with this serial. Anyone could have written
    /// it, unless it `is_authentic`.
    #[cold]
    pub(crate) fn note_failure(
        &self,
        (end, serial): (&Arc<CallerEnd>, Serial),
        error: Error,
        is_authentic: bool,
    ) {
        use Failure::{Altered, LinkClosed, OutOfOrder};
        let shared = end.runtime.shared();
        let is_of_link =
            matches!(error, Error::Call { failure: Altered | LinkClosed | OutOfOrder, .. });
        match (&end.link.kind, &end.origin) {
            (Kind::Attested(_), _) => end.link.close_after(error),
            (Kind::Session(_), _) if is_of_link && !is_authentic => end.link.close_after(error),
            (Kind::Handle(_), Some((_, session))) => {
                if is_of_link && serial.is_first_call() {
                    // The other end may no longer have the session.
                    session.end.link.close_after(error);
                }
                // A link with no tells has nothing to answer for, and may never have been opened at its other end.
                let is_in_doubt = !is_authentic && end.link.tells(shared) == 0;
                if is_of_link || is_in_doubt || matches!(error, Error::TellFailed { .. }) {
                    self.give_up(shared, Some(end));
                }
            }
            _ => {}
        }
    }
}

impl CallerEnd {
    fn new(
        runtime: &Arc<SideRuntime>,
        link: Link,
        origin: Option<(ChannelId, Arc<Session>)>,
    ) -> Result<Arc<Self>> {
        // If the heap is full, dropping this has the other end forget it.
        let end = Self { link, runtime: Arc::clone(runtime), origin };
        heap::reserve(0).map(|_room| Arc::new(end))
    }

    /// Encrypts and sends a request, even if its mailbox is full.
    #[inline(never)]
    fn send(
        self: Arc<Self>,
        &SendContext { thread, side, allocate, explain }: &SendContext<'_>,
        request: (OutgoingRequest<'_>, Extra),
        arguments: &mut Encoded,
    ) -> Result<SentRequest> {
        let destination = request.0.destination;
        let post = |envelope: Envelope, ciphertext: &mut Ciphertext| {
            let source = Source::Payload(ciphertext.payload());
            let posted = match destination {
                Destination::Mailbox(mailbox) => {
                    thread.port.borrow_mut().force_send(mailbox, envelope.to_words(), source)
                }
                Destination::RunQueue => thread.post_to_run_queue(side, envelope, source),
            };
            // `Full` would have the call tried again, and its arguments are used up.
            posted.map_err(|fault| match explain(fault) {
                Error::Full(_) => Error::RegionExhausted,
                error => error,
            })
        };
        let reserve = |payload: &mut Payload, capacity| thread.reserve(payload, capacity, allocate);
        let shared = thread.runtime.shared();
        let (serial, position) =
            self.link.send_request(shared, request, arguments, reserve, post)?;
        Ok(SentRequest { end: self, serial, position })
    }
}

impl Drop for CallerEnd {
    fn drop(&mut self) {
        let (link, unlink) = (&self.link, Command::Unlink { link: self.link.id });
        let _ = ThreadContext::with(&self.runtime, |thread| {
            match self.origin {
                // There is one of these for each link that has had a call, so they cannot flood the mailbox.
                Some((mailbox, _)) if link.has_calls(thread.runtime.shared()) => {
                    if let Ok(position) = thread.post_marker(mailbox, unlink) {
                        thread.announce(link.side, mailbox, position, Fallback::Never);
                    }
                }
                None if link.is_attested() => _ = thread.post(link.side, unlink),
                _ => {}
            }
            Ok(())
        });
    }
}
