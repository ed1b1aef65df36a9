//! The calling side of a handshake.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::fmt;
use core::future::{poll_fn, Future, IntoFuture};
use core::pin::Pin;
use core::task::{Context, Poll};
use core::time::Duration;

use fastsgx::backend::{heap, link, SideRuntime};
use fastsgx::{Call, EnclaveId, Failure, Handle, Place};

use crate::door::FastsgxDoorRef;
use crate::exchange::{Opening, Party};
use crate::identity::field;
use crate::{Error, Identity, Objection, Policy, Result};

type Steps<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// Makes a handle on the same actor whose calls are encrypted and authenticated, if the actor's
/// enclave satisfies `policy` and [`accept`](crate::accept)s this one. It owns the actor if `handle`
/// does.
///
/// Its clones share its link. After any failure of a call the link is closed, and every later call
/// fails: attest the handle again. A copy that is sent in a message refuses all calls until its
/// receiver attests it.
///
/// The link proves what the enclave is. Which load of it, and which of its actors, is the choice of
/// whoever supplied `handle`.
pub fn attest<H: Handle>(handle: &H, policy: Policy) -> Handshake<H> {
    let plain = handle.clone();
    Handshake::new(move |manner| async move {
        let link = shake(plain.enclave(), policy, manner).await?;
        let tied: H = manner.make(plain.__actor_ref().tie(link.0)).await?;
        Ok(H::__from_actor_ref(tied.__actor_ref().owned_like(plain.__actor_ref())))
    })
}

/// Makes a link to `enclave`, if that satisfies `policy` and [`accept`](crate::accept)s this one.
/// Pass it as the place of a `spawn` or a `lookup`, whose arguments are then encrypted, and whose
/// handle is attested.
pub fn connect(enclave: EnclaveId, policy: Policy) -> Handshake<Link> {
    Handshake::new(move |manner| shake(enclave, policy, manner))
}

/// Who the actor's enclave is, if `handle` is attested.
pub fn peer(handle: &impl Handle) -> Option<Identity> {
    handle.__actor_ref().link()?.peer().copied()
}

/// A link that has no actor yet. It is the [`Place`] of one spawn or one lookup.
pub struct Link(Arc<link::Link>);

impl Place for Link {
    fn __locate(self) -> fastsgx::Result<(Arc<SideRuntime>, EnclaveId)> {
        self.0.__locate()
    }

    fn __link(&self) -> Option<Arc<link::Link>> {
        self.0.__link()
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.0.peer::<Identity>()).finish()
    }
}

/// A handshake that has yet to be made: `.await` it, or [`wait`](Self::wait) for it.
#[must_use = "a handshake does nothing until it is awaited, or given `.wait()`"]
pub struct Handshake<T> {
    start: Box<dyn FnOnce(Manner) -> Steps<T> + Send>,
    timeout: Option<Duration>,
}

impl<T> Handshake<T> {
    fn new<F>(start: impl FnOnce(Manner) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<T>> + Send + 'static,
        T: 'static,
    {
        // Neither this nor its future has any size, so their boxes need no heap.
        let no_room = |_| -> Steps<T> {
            Box::pin(poll_fn(|_| Poll::Ready(Err(fastsgx::Error::OutOfMemory.into()))))
        };
        let start =
            move |manner| heap::pinned(|| start(manner)).unwrap_or_else(|_| no_room(manner));
        match heap::boxed(start) {
            Ok(start) => Self { start, timeout: None },
            Err(_) => Self { start: Box::new(no_room), timeout: None },
        }
    }

    /// Limits how long each of its calls may take. There are four at most.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Blocks until it is done, as a worker's `start` function may and a handler may not.
    pub fn wait(self) -> Result<T> {
        struct Never;

        impl Wake for Never {
            fn wake(self: Arc<Self>) {}
        }

        let mut steps = (self.start)(Manner { blocking: true, timeout: self.timeout });
        heap::check_room(0)?;
        match steps.as_mut().poll(&mut Context::from_waker(&Arc::new(Never).into())) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("every step blocks, and so none suspends"),
        }
    }
}

impl<T> IntoFuture for Handshake<T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        (self.start)(Manner { blocking: false, timeout: self.timeout })
    }
}

impl<T> fmt::Debug for Handshake<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handshake").finish_non_exhaustive()
    }
}

/// How the calls of a handshake are made.
#[derive(Clone, Copy)]
struct Manner {
    blocking: bool,
    timeout: Option<Duration>,
}

impl Manner {
    async fn make<R>(self, mut call: Call<R>) -> fastsgx::Result<R> {
        if let Some(timeout) = self.timeout {
            call = call.timeout(timeout);
        }
        if self.blocking {
            call.wait()
        } else {
            call.await
        }
    }
}

/// Steps 1 and 3 of the exchange.
async fn shake(enclave: EnclaveId, policy: Policy, manner: Manner) -> Result<Link> {
    let refused = |code| Error::Refused(Objection::from_code(code));
    let party = Party::new()?;
    let door =
        manner.make(FastsgxDoorRef::lookup_async(enclave)).await.map_err(|error| match error {
            fastsgx::Error::Call { failure: Failure::NotFound, .. } => Error::NotAccepting,
            error => error.into(),
        })?;
    let hello = door.hello(party.opening.key, party.opening.claim);
    let (token, key, theirs) = manner.make(hello).await?.map_err(refused)?;
    let (session, mine) = party.meet(Opening { key, claim: field(&theirs, 0) }, true)?;
    let other = heap::boxed(session.verify(&theirs)?)?;
    policy.judge(&session.own, &other).map_err(Error::Untrusted)?;
    let number = manner.make(door.finish(token, mine)).await?.map_err(refused)?;
    Ok(Link(link::Link::to(enclave, number, session.cipher, other)?))
}
