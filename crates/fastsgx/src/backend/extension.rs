//! What lets an extension call an actor's methods within one of its turns. Not a stable interface.
//!
//! `#[interface(with(Name))]` adds two entries to the interface's table, one that shares the actor
//! and one that has it alone, and gives their calls to the type `Name`. It also describes the methods
//! to the macro `Name!`. An interface without that setting uses nothing here.

use core::any::TypeId;
use core::future::{poll_fn, Future};
use core::pin::Pin;
use core::sync::atomic::Ordering::SeqCst;
use core::task::Poll;

use crate::runtime::actor::dispatch::{LocalReply, Method, Request};
use crate::runtime::executor::runner::with_handler;
use crate::runtime::thread::ThreadContext;
use crate::{Error, Result};

/// Serves the two entries that it has in the table of `H`, for an actor of type `A`.
pub trait Extension<H, A> {
    /// Runs beside `&self` handlers.
    fn shared(actor: &A, request: Request) -> impl Future<Output = Result<LocalReply>> + Send;

    /// Runs alone.
    fn exclusive(
        actor: &mut A,
        request: Request,
    ) -> impl Future<Output = Result<LocalReply>> + Send;
}

/// The result type, in the table, of an entry that keeps its handlers' results to itself. Such a
/// handler cannot pass its caller on, so `forward` awaits the call for it.
pub struct Nested;

impl Method {
    pub(crate) fn nests(&self) -> bool {
        (self.returns)() == TypeId::of::<Nested>()
    }
}

/// Polls the handlers of a [`Nested`] entry. Fails if one ends in a `forward` that fails.
#[inline(always)]
pub fn nested<F: Future>(
    mut handlers: Pin<&mut F>,
) -> impl Future<Output = Result<F::Output>> + '_ {
    poll_fn(move |context| match handlers.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => with_handler(|handler| handler.abandoned.take())
            .map(Err)
            .map_or(Poll::Pending, Poll::Ready),
    })
}

/// Ends a handler that runs under [`nested`].
pub(crate) async fn abandon<R>(error: Error) -> R {
    with_handler(|handler| handler.abandoned.replace(error));
    core::future::pending().await
}

/// Whether the running handler's call came over a link.
#[inline]
pub fn is_attested() -> bool {
    ThreadContext::current().is_ok_and(|thread| thread.serves_a_link())
}

/// Whether this worker has other work waiting, or has been told to stop.
#[inline]
pub fn is_wanted() -> bool {
    ThreadContext::current().is_ok_and(|thread| {
        thread.runtime.ready.load(SeqCst) != 0 || thread.port.borrow_mut().is_wanted()
    })
}

/// Whether any handler of this side is suspended, and so may be holding memory.
#[inline]
pub fn is_crowded() -> bool {
    ThreadContext::current().is_ok_and(|thread| thread.runtime.suspended.load(SeqCst) != 0)
}
