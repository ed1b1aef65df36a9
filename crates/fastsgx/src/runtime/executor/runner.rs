//! A boxed future, with what is needed to poll it.
//!
//! A future must stay where it is once it has been polled, so a handler cannot be tried on the stack and
//! boxed only if it suspends. Instead an actor keeps one runner whose future, [`run_handlers`], runs handler
//! after handler. It gets another only while that one is suspended. So a call allocates nothing.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::future::Future;
use core::mem::swap;
use core::pin::{pin, Pin};

use core::task::{Context, Poll, Waker};

use fastsgx_queue::InlineBytes;

use super::handler::{with_handler, HandlerContext};
use super::handoff::Ending;
use super::waker::TaskWaker;
use crate::heap::BoxFuture;
use crate::runtime::actor::dispatch::{ActorValue, Serve};
use crate::runtime::actor::result::{LocalReply, ResultRoute, Unsent};
use crate::runtime::actor::CallOutcome;
use crate::runtime::reply::unsent::send_when_room;
use crate::runtime::reply::Responder;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::runtime::unfinished::Unfinished;
use crate::{heap, Error, Result};

/// Makes the futures of one actor's runners. It owns the actor's value.
pub(crate) type Factory = Arc<dyn Fn(Arc<TaskWaker>) -> Result<BoxFuture<()>> + Send + Sync>;

pub(crate) struct Runner {
    future: BoxFuture<()>,
    /// During a poll the thread has it, and this holds what the thread had.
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
        match &mut self.handler {
            Some(handler) => handler,
            absent => replace_lost(absent),
        }
    }

    /// The context of a runner that is not being polled.
    pub(crate) fn suspended_handler(&self) -> Option<&HandlerContext> {
        self.handler.as_deref()
    }

    /// Has the next poll start the method with this index, or a hook. Arguments that are not given wait in the thread.
    #[inline(always)]
    pub(crate) fn request(
        &self,
        method: usize,
        arguments: Option<InlineBytes>,
        route: ResultRoute,
    ) {
        self.task_waker.handoff.request(method, arguments, route);
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, thread: &ThreadContext) -> Progress {
        self.poll_with(
            thread,
            #[inline(always)]
            |responder, result| responder.send_short(thread, result),
        )
    }

    /// As `poll`. If the handler returns a short result, `deliver` must pass that on.
    #[inline(always)]
    pub(crate) fn poll_with(
        &mut self,
        thread: &ThreadContext,
        deliver: impl FnOnce(&mut Responder, InlineBytes) -> CallOutcome,
    ) -> Progress {
        swap(&mut *thread.handler.borrow_mut(), &mut self.handler);
        let polled = catch_host_panic(thread, || {
            self.future.as_mut().poll(&mut Context::from_waker(&self.waker))
        });
        swap(&mut *thread.handler.borrow_mut(), &mut self.handler);
        match polled {
            None => Progress::Panicked,
            Some(Poll::Ready(())) => Progress::Finished,
            Some(Poll::Pending) => match self.task_waker.handoff.ending() {
                Some(Ending::Returned) => {
                    let result = self.task_waker.handoff.bytes();
                    Progress::Handled(deliver(&mut self.handler().responder, result))
                }
                Some(Ending::Done) => Progress::Handled(CallOutcome::Succeeded),
                Some(Ending::Failed) => Progress::Handled(CallOutcome::Failed),
                None => Progress::Suspended,
            },
        }
    }
}

#[cold]
fn replace_lost(handler: &mut Option<Box<HandlerContext>>) -> &mut HandlerContext {
    handler.insert(Box::default())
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
fn end_if_forwarded() -> Poll<Ending> {
    let ended =
        with_handler(|handler| core::mem::take(&mut handler.has_forwarded).then_some(Ending::Done));
    ended.map_or(Poll::Pending, Poll::Ready)
}

/// As `poll_fn`, which the compiler does not always inline.
struct PollInline<F>(F);

fn poll_inline<T, F: FnMut(&mut Context<'_>) -> Poll<T> + Unpin>(poll: F) -> PollInline<F> {
    PollInline(poll)
}

impl<T, F: FnMut(&mut Context<'_>) -> Poll<T> + Unpin> Future for PollInline<F> {
    type Output = T;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        (self.0)(context)
    }
}

/// The future of an actor's runner. It never finishes.
pub(crate) async fn run_handlers<A: Send + Sync + 'static, H: Serve<A>>(
    value: Arc<ActorValue<A>>,
    task_waker: Arc<TaskWaker>,
) {
    let (value, handoff) = (&*value, &task_waker.handoff);
    loop {
        // Straight after a handler there is no request, so this suspends, and the poll returns.
        poll_inline(|_| if handoff.is_requested() { Poll::Ready(()) } else { Poll::Pending }).await;
        let mut future = pin!(H::dispatch(value, handoff.take_request()));
        let mut unsent = None;
        // The output is matched in place. Moving it would read in wide pieces what was written in narrow ones, and
        // stall the CPU.
        let ending = poll_inline(
            #[inline(always)]
            |context| match future.as_mut().poll(context) {
                Poll::Ready(Ok(LocalReply(Unsent::Short(result)))) => {
                    handoff.set_bytes(result);
                    Poll::Ready(Ending::Returned)
                }
                Poll::Ready(Ok(LocalReply(Unsent::Nothing))) => Poll::Ready(Ending::Done),
                Poll::Ready(Ok(LocalReply(Unsent::Boxed(result)))) => {
                    unsent = Some(result);
                    Poll::Ready(Ending::Done)
                }
                Poll::Ready(Err(ref error)) => {
                    fail_call(error);
                    Poll::Ready(Ending::Failed)
                }
                Poll::Pending => end_if_forwarded(),
            },
        );
        let mut ending = ending.await;
        if let Some(result) = unsent {
            if let Err(error) = send_when_room(result).await {
                fail_call(&error);
                ending = Ending::Failed;
            }
        }
        handoff.end(ending);
    }
}
