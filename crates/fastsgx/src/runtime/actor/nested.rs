//! Handlers that run inside another entry of the method table, which keeps their results.

use core::any::TypeId;
use core::future::{poll_fn, Future};
use core::pin::Pin;
use core::task::Poll;

use crate::protocol::interface::Method;
use crate::runtime::executor::handler::with_handler;
use crate::{Error, Result};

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
        Poll::Pending => with_handler(|handler| handler.nested_error.take())
            .map(Err)
            .map_or(Poll::Pending, Poll::Ready),
    })
}

/// Ends a handler that runs under [`nested`].
pub(crate) async fn abandon<R>(error: Error) -> R {
    with_handler(|handler| handler.nested_error.replace(error));
    core::future::pending().await
}
