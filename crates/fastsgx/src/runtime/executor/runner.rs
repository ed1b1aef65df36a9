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

use super::task::Signal;
use crate::heap::BoxFuture;
use crate::protocol::envelope::{Path, Step};
use crate::runtime::actor::dispatch::{Method, Request, Serve, State};
use crate::runtime::reply::Asker;
use crate::runtime::side::Node;
use crate::runtime::thread::Thread;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Result};

/// Makes the futures of one actor, and owns its value.
pub(crate) type Factory = Arc<dyn Fn(Arc<Signal>) -> Result<BoxFuture<()>> + Send + Sync>;

/// What a running handler or task knows of itself.
#[derive(Default)]
pub(crate) struct Frame {
    /// Its own actor. A task has none.
    pub(crate) step: Option<Step>,
    /// The handlers that await this one.
    pub(crate) path: Path,
    pub(crate) caller: Option<EnclaveId>,
    pub(crate) asker: Asker,
    /// The handler's method. A hook and a task have none.
    pub(crate) method: Option<&'static Method>,
    /// Set when the caller has been passed on, which ends the handler.
    pub(crate) forwarded: bool,
    /// Set when a nested handler has failed to forward, which ends it.
    pub(crate) abandoned: Option<Error>,
}

impl Frame {
    /// Makes `path` the handlers that would await a call made from here.
    #[inline(always)]
    pub(crate) fn trace(&self, path: &mut Path) {
        self.path.latest().iter().for_each(|&word| path.push(word));
        self.step.into_iter().for_each(|step| path.enter(step));
    }

    /// As `trace`, for a call over a link. A `&self` step lets a call pass those sent before it, so
    /// it counts only if the host cannot have made it up.
    pub(crate) fn trace_for_link(&self, path: &mut Path) {
        let trusted = |word: &&u64| self.asker.is_attested() || Step::from_word(**word).exclusive;
        self.path.latest().iter().filter(trusted).for_each(|&word| path.push(word));
        self.step.into_iter().for_each(|step| path.enter(step));
    }
}

/// How a runner and its future take turns. Whoever holds the runner is alone with it.
#[derive(Default)]
pub(crate) struct Baton {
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
    /// Takes all the memory that it will need to suspend. Nothing can fail after `make` has run.
    pub(crate) fn new(
        node: &Arc<Node>,
        make: impl FnOnce(Arc<Signal>) -> Result<BoxFuture<()>>,
    ) -> Result<Box<Self>> {
        heap::check_room(0)?;
        let signal = Arc::new(Signal::new(node));
        let mut runner = Box::new(Self {
            future: Box::pin(core::future::pending()),
            frame: Some(Box::default()),
            waker: Arc::clone(&signal).into(),
            signal,
        });
        node.make_room_for_runners()?;
        runner.future = make(Arc::clone(&runner.signal))?;
        Ok(runner)
    }

    #[inline(always)]
    pub(crate) fn frame(&mut self) -> &mut Frame {
        self.frame.get_or_insert_with(Box::default)
    }

    /// Has the next poll start the method or the hook at this place.
    #[inline(always)]
    pub(crate) fn request(&self, method: usize) {
        self.signal.baton.method.store(method, Relaxed);
        self.signal.baton.state.store(REQUESTED, Relaxed);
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
            Some(Poll::Pending) => match self.signal.baton.state.load(Relaxed) {
                state @ (DONE | FAILED) => Progress::Handled { failed: state == FAILED },
                _ => Progress::Suspended,
            },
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

/// Gives the running handler's caller an error.
#[cold]
fn fail(error: Error) {
    let asker = with_frame(|frame| frame.method.map(|_| core::mem::take(&mut frame.asker)));
    if let (Some(asker), Ok(thread)) = (asker, Thread::current()) {
        *thread.arguments.borrow_mut() = Encoded::empty();
        asker.answer(&thread, Err(error));
    }
}

pub(crate) async fn serve<A: Send + Sync + 'static, H: Serve<A>>(
    state: Arc<State<A>>,
    signal: Arc<Signal>,
) {
    let (state, baton) = (&*state, &signal.baton);
    loop {
        // After a handler this finds no request, and so hands over by suspending.
        poll_fn(|_| match baton.state.load(Relaxed) {
            REQUESTED => Poll::Ready(()),
            _ => Poll::Pending,
        })
        .await;
        baton.state.store(BUSY, Relaxed);
        let request = Request { method: baton.method.load(Relaxed), arguments: None };
        let mut handler = pin!(H::dispatch(state, request));
        let outcome = poll_fn(|context| match handler.as_mut().poll(context) {
            Poll::Ready(Ok(_)) => Poll::Ready(DONE),
            Poll::Ready(Err(error)) => {
                fail(error);
                Poll::Ready(FAILED)
            }
            Poll::Pending => {
                let forwarded =
                    with_frame(|frame| core::mem::take(&mut frame.forwarded).then_some(DONE));
                forwarded.map_or(Poll::Pending, Poll::Ready)
            }
        });
        baton.state.store(outcome.await, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forged_path_leaves_room_for_the_words_that_a_spawn_adds() {
        let mut frame = Frame::default();
        (0..99).for_each(|mailbox| frame.path.push(1 << 63 | mailbox));
        frame.step = frame.path.steps().last();
        for trace in [Frame::trace, Frame::trace_for_link] {
            let mut tail = Path::default();
            trace(&frame, &mut tail);
            [1, 2].into_iter().for_each(|word| tail.push(word));
            assert!(tail.words().ends_with(&[1, 2]));
        }
    }
}
