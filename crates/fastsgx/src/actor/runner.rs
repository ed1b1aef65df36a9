//! The future that runs an actor's handlers.
//!
//! A handler's future must stay put once it has been polled, so it cannot be tried on the stack and
//! boxed only if it suspends. Instead an actor keeps one boxed future that runs handler after
//! handler, and gets another only while that one is suspended. A call then allocates nothing.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::TypeId;
use core::future::{poll_fn, Future};
use core::pin::pin;
use core::task::{Context, Poll, Waker};

use fastsgx_queue::Ticket;

use super::envelope::{Path, Step};
use super::interface::BoxFuture;
use super::task::Signal;
use super::{Node, Request, Serve, State, Thread};
use crate::{EnclaveId, Error};

/// Makes the futures of one actor, and owns its value.
pub(crate) type Factory = Arc<dyn Fn() -> BoxFuture<()> + Send + Sync>;

/// What a running handler or task knows of itself.
#[derive(Default)]
pub(crate) struct Frame {
    /// Its own actor. A task has none.
    pub(crate) step: Option<Step>,
    /// The handlers that await this one.
    pub(crate) path: Path,
    pub(crate) caller: Option<EnclaveId>,
    /// Whom to answer, and with what type.
    pub(crate) ticket: Option<Ticket>,
    pub(crate) returns: Option<fn() -> TypeId>,
    /// Set when the caller has been passed on, which ends the handler.
    pub(crate) forwarded: bool,
    pub(crate) request: Option<Request>,
    /// Set when the handler is over, to whether its call failed.
    pub(crate) failed: Option<bool>,
}

impl Frame {
    /// The handlers that would await a call made from here.
    pub(crate) fn onward_path(&self) -> Path {
        let mut path = self.path;
        self.step.into_iter().for_each(|step| path.enter(step));
        path
    }
}

pub(crate) struct Runner {
    future: BoxFuture<()>,
    /// Absent only while it is being polled.
    pub(crate) frame: Option<Box<Frame>>,
    pub(crate) signal: Arc<Signal>,
    waker: Waker,
}

pub(crate) enum Progress {
    /// A handler has replied, with an error if `failed`, and the runner can take another request.
    Handled {
        failed: bool,
    },
    Suspended,
    /// A task has finished.
    Finished,
    /// On the host, it panicked.
    Panicked,
}

impl Runner {
    pub(crate) fn new(node: &Arc<Node>, future: BoxFuture<()>) -> Box<Self> {
        let signal = Arc::new(Signal::new(node));
        Box::new(Self {
            future,
            frame: Some(Box::default()),
            waker: Arc::clone(&signal).into(),
            signal,
        })
    }

    #[inline(always)]
    pub(crate) fn frame(&mut self) -> &mut Frame {
        self.frame.get_or_insert_with(Box::default)
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, thread: &Thread) -> Progress {
        let outer = thread.frame.replace(self.frame.take());
        let polled =
            contain(thread, || self.future.as_mut().poll(&mut Context::from_waker(&self.waker)));
        self.frame = thread.frame.replace(outer);
        match polled {
            None => Progress::Panicked,
            Some(Poll::Ready(())) => Progress::Finished,
            Some(Poll::Pending) => self
                .frame()
                .failed
                .take()
                .map_or(Progress::Suspended, |failed| Progress::Handled { failed }),
        }
    }
}

/// Runs the user's code. A panic ends a whole enclave, but on the host only gives `None`.
#[inline(always)]
pub(crate) fn contain<T>(thread: &Thread, work: impl FnOnce() -> T) -> Option<T> {
    match thread.node.platform {
        #[cfg(feature = "std")]
        Some(_) => std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).ok(),
        _ => Some(work()),
    }
}

#[inline(always)]
pub(crate) fn with_frame<T>(work: impl FnOnce(&mut Frame) -> Option<T>) -> Option<T> {
    work(Thread::current().ok()?.frame.borrow_mut().as_mut()?)
}

/// Gives the running handler's caller an error, and returns true.
#[cold]
fn fail(error: Error) -> bool {
    let ticket = with_frame(|frame| frame.returns.and(frame.ticket));
    Thread::current().iter().for_each(|thread| _ = thread.reply(ticket, Err(error)));
    true
}

pub(crate) async fn serve<A: Send + Sync + 'static, H: Serve<A>>(state: Arc<State<A>>) {
    loop {
        let take = || with_frame(|frame| frame.request.take());
        let request = poll_fn(|_| take().map_or(Poll::Pending, Poll::Ready)).await;
        let failed = {
            let mut handler = pin!(H::dispatch(&state, request));
            poll_fn(|context| match handler.as_mut().poll(context) {
                Poll::Pending if with_frame(|frame| frame.forwarded.then_some(())).is_some() => {
                    Poll::Ready(false)
                }
                Poll::Pending => Poll::Pending,
                Poll::Ready(Ok(_)) => Poll::Ready(false),
                Poll::Ready(Err(error)) => Poll::Ready(fail(error)),
            })
            .await
        };
        // The next round finds no request, and so hands over by suspending.
        with_frame(|frame| frame.failed.replace(failed));
    }
}
