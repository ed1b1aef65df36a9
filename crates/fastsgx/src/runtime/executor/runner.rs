//! A boxed future, with what is needed to poll it.
//!
//! A future must stay where it is once it has been polled, so a handler cannot be tried on the stack and
//! boxed only if it suspends. Instead an actor keeps one runner whose future, [`run_handlers`], runs handler
//! after handler. It gets another only while that one is suspended. So a call allocates nothing.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::{poll_fn, Future};
use core::pin::pin;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};

use super::handler::{with_handler, HandlerContext};
use super::waker::TaskWaker;
use crate::heap::BoxFuture;
use crate::runtime::actor::dispatch::{ActorValue, Request, Serve};
use crate::runtime::actor::CallOutcome;
use crate::runtime::reply::unsent::send_when_room;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::runtime::unfinished::Unfinished;
use crate::{heap, Error, Result};

/// Makes the futures of one actor's runners. It owns the actor's value.
pub(crate) type Factory = Arc<dyn Fn(Arc<TaskWaker>) -> Result<BoxFuture<()>> + Send + Sync>;

/// How a runner asks its future for a handler, and hears how that ended.
///
/// ```text
///                 Runner::request              run_handlers starts it        it ends
/// DONE or FAILED ─────────────────▶ REQUESTED ────────────────────────▶ BUSY ───────▶ DONE or FAILED
/// ```
///
/// Only the thread that holds the runner uses this. It is atomic because the future must be `Send`.
#[derive(Default)]
pub(crate) struct Handoff {
    state: AtomicU8,
    method: AtomicUsize,
}

/// A task's runner never leaves this state.
const BUSY: u8 = 0;
const REQUESTED: u8 = 1;
const DONE: u8 = 2;
const FAILED: u8 = 3;

pub(crate) struct Runner {
    future: BoxFuture<()>,
    /// Absent only while the thread has it, during a poll.
    handler: Option<Box<HandlerContext>>,
    pub(crate) task_waker: Arc<TaskWaker>,
    waker: Waker,
    /// Present while a handler, a hook or a constructor is suspended.
    pub(crate) unfinished: Option<Unfinished>,
}

/// What came of polling a runner.
pub(crate) enum Progress {
    /// A handler or a hook has ended, and the runner can take another.
    Handled(CallOutcome),
    Suspended,
    /// A task has finished.
    Finished,
    /// On the host, the user's code panicked.
    Panicked,
}

impl Runner {
    /// Makes a runner for the future that `make` gives, with all the memory that it will need to suspend.
    /// Nothing can fail after `make` has run.
    pub(crate) fn new(
        runtime: &Arc<SideRuntime>,
        make: impl FnOnce(Arc<TaskWaker>) -> Result<BoxFuture<()>>,
    ) -> Result<Box<Self>> {
        let room = heap::reserve(0)?;
        let task_waker = Arc::new(TaskWaker::new(runtime));
        let mut runner = Box::new(Self {
            future: Box::pin(core::future::pending()),
            handler: Some(Box::default()),
            waker: Arc::clone(&task_waker).into(),
            task_waker,
            unfinished: None,
        });
        drop(room);
        runtime.make_room_for_runners()?;
        runner.future = make(Arc::clone(&runner.task_waker))?;
        Ok(runner)
    }

    #[inline(always)]
    pub(crate) fn handler(&mut self) -> &mut HandlerContext {
        self.handler.get_or_insert_with(Box::default)
    }

    /// The context of a runner that is not being polled.
    pub(crate) fn suspended_handler(&self) -> Option<&HandlerContext> {
        self.handler.as_deref()
    }

    /// Has the next poll start the method with this index, or a hook.
    #[inline(always)]
    pub(crate) fn request(&self, method: usize) {
        self.task_waker.handoff.method.store(method, Relaxed);
        self.task_waker.handoff.state.store(REQUESTED, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, thread: &ThreadContext) -> Progress {
        let outer = thread.handler.replace(self.handler.take());
        let polled = catch_host_panic(thread, || {
            self.future.as_mut().poll(&mut Context::from_waker(&self.waker))
        });
        self.handler = thread.handler.replace(outer);
        match polled {
            None => Progress::Panicked,
            Some(Poll::Ready(())) => Progress::Finished,
            Some(Poll::Pending) => match self.task_waker.handoff.state.load(Relaxed) {
                DONE => Progress::Handled(CallOutcome::Succeeded),
                FAILED => Progress::Handled(CallOutcome::Failed),
                _ => Progress::Suspended,
            },
        }
    }
}

/// Runs the user's code. In an enclave a panic ends the whole enclave. On the host it only gives `None`.
#[inline(always)]
pub(crate) fn catch_host_panic<T>(thread: &ThreadContext, work: impl FnOnce() -> T) -> Option<T> {
    match thread.runtime.platform() {
        #[cfg(feature = "std")]
        Some(_) => std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).ok(),
        _ => Some(work()),
    }
}

/// Gives the running handler's caller an error.
#[cold]
#[inline(never)]
fn fail_call(&error: &Error) {
    let responder =
        with_handler(|handler| handler.method.map(|_| core::mem::take(&mut handler.responder)));
    if let (Some(responder), Ok(thread)) = (responder, ThreadContext::current()) {
        thread.arguments.borrow_mut().store.clear();
        responder.answer(&thread, Err(error));
    }
}

/// `forward` never returns. Its handler ends instead, by being dropped.
#[inline(never)]
fn end_if_forwarded() -> Poll<u8> {
    let ended = with_handler(|handler| core::mem::take(&mut handler.has_forwarded).then_some(DONE));
    ended.map_or(Poll::Pending, Poll::Ready)
}

/// The future of an actor's runner. It never finishes.
pub(crate) async fn run_handlers<A: Send + Sync + 'static, H: Serve<A>>(
    value: Arc<ActorValue<A>>,
    task_waker: Arc<TaskWaker>,
) {
    let (value, handoff) = (&*value, &task_waker.handoff);
    loop {
        // Straight after a handler there is no request, so this suspends, and the poll returns.
        poll_fn(|_| match handoff.state.load(Relaxed) {
            REQUESTED => Poll::Ready(()),
            _ => Poll::Pending,
        })
        .await;
        handoff.state.store(BUSY, Relaxed);
        let request = Request { method: handoff.method.load(Relaxed), arguments: None };
        let mut future = pin!(H::dispatch(value, request));
        let mut unsent = None;
        // The output is matched in place. Moving it would read in wide pieces what was written in narrow ones, and
        // stall the CPU.
        let outcome = poll_fn(|context| match &mut future.as_mut().poll(context) {
            Poll::Ready(Ok(reply)) => {
                unsent = reply.0.take();
                Poll::Ready(DONE)
            }
            Poll::Ready(Err(error)) => {
                fail_call(error);
                Poll::Ready(FAILED)
            }
            Poll::Pending => end_if_forwarded(),
        });
        let mut outcome = outcome.await;
        if let Some(result) = unsent {
            if let Err(error) = send_when_room(result).await {
                fail_call(&error);
                outcome = FAILED;
            }
        }
        handoff.state.store(outcome, Relaxed);
    }
}
