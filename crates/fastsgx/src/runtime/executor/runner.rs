//! The future that runs an actor's handlers.
//!
//! A handler's future must stay put once it has been polled, so it cannot be tried on the stack and
//! boxed only if it suspends. Instead an actor keeps one boxed future that runs handler after
//! handler, and gets another only while that one is suspended. A call then allocates nothing.

use alloc::boxed::Box;
use alloc::sync::Arc;

use core::future::{poll_fn, Future};
use core::pin::pin;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use core::task::{Context, Poll, Waker};

use super::task::TaskWaker;
use crate::heap::BoxFuture;
use crate::protocol::envelope::{CallChain, ChainEntry};
use crate::protocol::interface::Method;
use crate::runtime::actor::dispatch::{ActorValue, Request, Serve};
use crate::runtime::reply::Responder;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Result};

/// Makes the futures of one actor, and owns its value.
pub(crate) type Factory = Arc<dyn Fn(Arc<TaskWaker>) -> Result<BoxFuture<()>> + Send + Sync>;

/// What a running handler or task knows of itself.
#[derive(Default)]
pub(crate) struct HandlerContext {
    /// Its own actor. A task has none.
    pub(crate) entry: Option<ChainEntry>,
    /// The handlers that await this one.
    pub(crate) chain: CallChain,
    pub(crate) caller: Option<EnclaveId>,
    pub(crate) responder: Responder,
    /// The handler's method. A hook and a task have none.
    pub(crate) method: Option<&'static Method>,
    /// Set when the caller has been passed on, which ends the handler.
    pub(crate) forwarded: bool,
    /// Set when a nested handler has failed to forward, which ends it.
    pub(crate) abandoned: Option<Error>,
}

impl HandlerContext {
    /// Makes `chain` the handlers that would await a call made from here.
    #[inline(always)]
    pub(crate) fn trace(&self, chain: &mut CallChain) {
        self.chain.latest().iter().for_each(|&word| chain.push(word));
        self.entry.into_iter().for_each(|entry| chain.enter(entry));
    }

    /// As `trace`, for a call over a link. A `&self` step lets a call pass those sent before it, so
    /// it counts only if the host cannot have made it up.
    pub(crate) fn trace_for_link(&self, chain: &mut CallChain) {
        let trusted =
            |word: &&u64| self.responder.is_attested() || ChainEntry::from_word(**word).exclusive;
        self.chain.latest().iter().filter(trusted).for_each(|&word| chain.push(word));
        self.entry.into_iter().for_each(|entry| chain.enter(entry));
    }
}

/// How a runner and its future take turns. Whoever holds the runner is alone with it.
#[derive(Default)]
pub(crate) struct Handoff {
    state: AtomicU8,
    method: AtomicUsize,
}

const BUSY: u8 = 0;
const REQUESTED: u8 = 1;
const DONE: u8 = 2;
const FAILED: u8 = 3;

pub(crate) struct Runner {
    future: BoxFuture<()>,
    /// Absent only while it is being polled.
    pub(crate) handler: Option<Box<HandlerContext>>,
    pub(crate) task_waker: Arc<TaskWaker>,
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
    /// Takes all the memory that it will need to suspend. Nothing can fail after `make` has run.
    pub(crate) fn new(
        runtime: &Arc<SideRuntime>,
        make: impl FnOnce(Arc<TaskWaker>) -> Result<BoxFuture<()>>,
    ) -> Result<Box<Self>> {
        heap::check_room(0)?;
        let task_waker = Arc::new(TaskWaker::new(runtime));
        let mut runner = Box::new(Self {
            future: Box::pin(core::future::pending()),
            handler: Some(Box::default()),
            waker: Arc::clone(&task_waker).into(),
            task_waker,
        });
        runtime.make_room_for_runners()?;
        runner.future = make(Arc::clone(&runner.task_waker))?;
        Ok(runner)
    }

    #[inline(always)]
    pub(crate) fn handler(&mut self) -> &mut HandlerContext {
        self.handler.get_or_insert_with(Box::default)
    }

    /// Has the next poll start the method or the hook at this place.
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
                state @ (DONE | FAILED) => Progress::Handled { failed: state == FAILED },
                _ => Progress::Suspended,
            },
        }
    }
}

/// Runs the user's code. A panic ends a whole enclave, but on the host only gives `None`.
#[inline(always)]
pub(crate) fn catch_host_panic<T>(thread: &ThreadContext, work: impl FnOnce() -> T) -> Option<T> {
    match thread.runtime.platform {
        #[cfg(feature = "std")]
        Some(_) => std::panic::catch_unwind(core::panic::AssertUnwindSafe(work)).ok(),
        _ => Some(work()),
    }
}

#[inline(always)]
pub(crate) fn with_handler<T>(work: impl FnOnce(&mut HandlerContext) -> Option<T>) -> Option<T> {
    work(ThreadContext::current().ok()?.handler.borrow_mut().as_mut()?)
}

/// Gives the running handler's caller an error.
#[cold]
fn fail(error: Error) {
    let responder =
        with_handler(|handler| handler.method.map(|_| core::mem::take(&mut handler.responder)));
    if let (Some(responder), Ok(thread)) = (responder, ThreadContext::current()) {
        *thread.arguments.borrow_mut() = Encoded::empty();
        responder.answer(&thread, Err(error));
    }
}

pub(crate) async fn serve<A: Send + Sync + 'static, H: Serve<A>>(
    value: Arc<ActorValue<A>>,
    task_waker: Arc<TaskWaker>,
) {
    let (value, handoff) = (&*value, &task_waker.handoff);
    loop {
        // After a handler this finds no request, and so hands over by suspending.
        poll_fn(|_| match handoff.state.load(Relaxed) {
            REQUESTED => Poll::Ready(()),
            _ => Poll::Pending,
        })
        .await;
        handoff.state.store(BUSY, Relaxed);
        let request = Request { method: handoff.method.load(Relaxed), arguments: None };
        let mut future = pin!(H::dispatch(value, request));
        let outcome = poll_fn(|context| match future.as_mut().poll(context) {
            Poll::Ready(Ok(_)) => Poll::Ready(DONE),
            Poll::Ready(Err(error)) => {
                fail(error);
                Poll::Ready(FAILED)
            }
            Poll::Pending => {
                let forwarded =
                    with_handler(|handler| core::mem::take(&mut handler.forwarded).then_some(DONE));
                forwarded.map_or(Poll::Pending, Poll::Ready)
            }
        });
        handoff.state.store(outcome.await, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_path_leaves_room_for_the_words_that_a_spawn_adds() {
        let mut handler = HandlerContext::default();
        (0..99).for_each(|mailbox| handler.chain.push(1 << 63 | mailbox));
        handler.entry = handler.chain.entries().last();
        for trace in [HandlerContext::trace, HandlerContext::trace_for_link] {
            let mut tail = CallChain::default();
            trace(&handler, &mut tail);
            [1, 2].into_iter().for_each(|word| tail.push(word));
            assert!(tail.words().ends_with(&[1, 2]));
        }
    }
}
