//! Suspended handlers and spawned tasks, and waking them.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::{Arc, Weak};
use alloc::task::Wake;
use core::fmt;
use core::future::{poll_fn, Future};
use core::pin::Pin;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use core::task::{Context, Poll, Waker};

use slab::Slab;
use spin::mutex::SpinMutex;

use super::runner::{with_handler, HandlerContext, Handoff, Runner};
use crate::runtime::actor::Actor;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::{Role, ThreadContext};
use crate::{heap, EnclaveId, Error, Failure, Result};

const RUNNING: u8 = 0;
const WOKEN: u8 = 1;
const SUSPENDED: u8 = 2;

/// The most that a place in the table of suspended jobs takes.
const PLACE_BYTES: usize = 32;

/// What a runner's wakers hold. The runner itself stays with the node, which can so drop it.
pub(crate) struct TaskWaker {
    runtime: Weak<SideRuntime>,
    state: AtomicU8,
    /// The runner's place among the suspended, stored before `state` says that it is.
    key: AtomicUsize,
    pub(crate) handoff: Handoff,
}

impl TaskWaker {
    pub(crate) fn new(runtime: &Arc<SideRuntime>) -> Self {
        let (key, handoff) = Default::default();
        Self { runtime: Arc::downgrade(runtime), state: AtomicU8::new(RUNNING), key, handoff }
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == SUSPENDED {
            self.runtime
                .upgrade()
                .into_iter()
                .for_each(|runtime| runtime.make_ready(self.key.load(SeqCst)));
        }
    }
}

/// A runner, and the actor whose handler it is running.
pub(crate) type Job = (Box<Runner>, Option<Arc<Actor>>);

#[derive(Default)]
pub(crate) struct Tasks {
    suspended: Slab<Job>,
    ready: VecDeque<usize>,
    polled: u32,
}

impl SideRuntime {
    fn publish_tasks(&self, tasks: &Tasks) {
        self.ready.store(tasks.ready.len(), SeqCst);
        self.shared().set_tasks(self.id().get(), tasks.polled, tasks.ready.len());
    }

    /// Whether the heap has room for one more handler that may wait. It remembers a refusal.
    #[inline(never)]
    pub(crate) fn check_heap(&self) -> bool {
        let room = heap::has_room(0);
        self.heap_is_low.store(!room, SeqCst);
        room
    }

    /// Gives the tables a place for every runner, so that neither suspending nor waking allocates.
    pub(crate) fn make_room_for_runners(self: &Arc<Self>) -> Result<()> {
        // Each runner's signal has a weak reference to the node.
        let runners = Arc::weak_count(self);
        let Tasks { suspended, ready, .. } = &mut *self.tasks.lock(self.shared());
        if runners > suspended.capacity() {
            let places = 2 * runners;
            ready.try_reserve_exact(places - ready.len()).map_err(|_| Error::OutOfMemory)?;
            heap::check_room(PLACE_BYTES * places)?;
            suspended.reserve_exact(places - suspended.len());
        }
        Ok(())
    }

    /// Keeps a job until it is woken.
    pub(crate) fn suspend(&self, job: Job) {
        let task_waker = Arc::clone(&job.0.task_waker);
        let key = self.tasks.lock(self.shared()).suspended.insert(job);
        task_waker.key.store(key, SeqCst);
        if task_waker.state.compare_exchange(RUNNING, SUSPENDED, SeqCst, SeqCst).is_err() {
            self.make_ready(key);
        }
    }

    fn make_ready(&self, key: usize) {
        let mut tasks = self.tasks.lock(self.shared());
        tasks.ready.push_back(key);
        self.publish_tasks(&tasks);
        drop(tasks);
        // A worker between two polls is about to look, and summons help if it finds more than one.
        let will_look = ThreadContext::current().is_ok_and(|thread| {
            thread.role == Role::Handlers
                && core::ptr::eq(&*thread.runtime, self)
                && thread.handler.borrow().is_none()
        });
        if !will_look {
            self.shared().wake_worker(self.id().get());
        }
    }

    pub(crate) fn next_ready(&self) -> Option<Job> {
        let mut tasks = self.tasks.lock(self.shared());
        let key = tasks.ready.pop_front()?;
        tasks.polled = tasks.polled.wrapping_add(1);
        self.publish_tasks(&tasks);
        let job = tasks.suspended.try_remove(key)?;
        job.0.task_waker.state.swap(RUNNING, SeqCst);
        Some(job)
    }

    /// Runs the future that `make` gives. After an error, neither closure has run.
    pub(crate) fn start_task<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        make: impl FnOnce() -> F,
        prepare: impl FnOnce(&mut HandlerContext),
    ) -> Result<()> {
        let mut runner = Runner::new(self, |_| heap::pinned(make))?;
        prepare(runner.handler());
        runner.task_waker.state.store(WOKEN, SeqCst);
        self.suspend((runner, None));
        Ok(())
    }
}

/// Runs `future` on this side's workers, beside its actors, until it finishes or the side ends.
///
/// Call it from a handler, a task or a worker. Dropping the [`Task`] lets it run on. If the heap has
/// no room for the task, this fails with [`Error::OutOfMemory`].
pub fn spawn<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> Result<Task<T>> {
    let runtime = Arc::clone(&ThreadContext::worker()?.runtime);
    if !runtime.program.serves {
        return Err(Error::NotAWorker);
    }
    heap::check_room(core::mem::size_of::<Outcome<T>>())?;
    let outcome = Arc::new(SpinMutex::new(Outcome { value: None, over: false, waker: None }));
    let finish = Finish(Arc::clone(&outcome));
    let task = || async move {
        let (value, finish) = (future.await, finish);
        finish.0.lock().value = Some(value);
    };
    runtime.start_task(task, |_| {})?;
    Ok(Task(outcome))
}

/// A future for the result of a spawned task. It fails if the task panicked, which only a task on
/// the host survives, or was dropped with its side.
pub struct Task<T>(Arc<SpinMutex<Outcome<T>>>);

struct Outcome<T> {
    value: Option<T>,
    over: bool,
    waker: Option<Waker>,
}

struct Finish<T>(Arc<SpinMutex<Outcome<T>>>);

impl<T> Drop for Finish<T> {
    fn drop(&mut self) {
        let mut outcome = self.0.lock();
        let waker = outcome.waker.take();
        outcome.over = true;
        drop(outcome);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Future for Task<T> {
    type Output = Result<T>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        let mut waker = Some(context.waker().clone());
        let mut outcome = self.0.lock();
        if outcome.over {
            let lost =
                Error::Call { interface: "fastsgx", method: "spawn", failure: Failure::Panicked };
            return Poll::Ready(outcome.value.take().ok_or(lost));
        }
        core::mem::swap(&mut outcome.waker, &mut waker);
        Poll::Pending
    }
}

impl<T> fmt::Debug for Task<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Task").finish_non_exhaustive()
    }
}

/// Lets this worker serve others, and notice a stop, in the middle of long work.
pub async fn yield_now() {
    let mut yielded = false;
    poll_fn(|context| {
        if core::mem::replace(&mut yielded, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// In a handler or a constructor, the side that made the call. **The host can forge it.**
pub fn caller() -> Option<EnclaveId> {
    with_handler(|handler| handler.caller)
}
