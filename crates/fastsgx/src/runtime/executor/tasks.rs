//! A side's suspended runners, and the queue of those that are ready to be polled.

use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::future::Future;
use core::sync::atomic::Ordering::SeqCst;

use slab::Slab;

use super::handler::HandlerContext;
use super::runner::Runner;
use crate::runtime::actor::Actor;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::{Role, ThreadContext};
use crate::{heap, Error, Result};

/// The most that an entry in the table of suspended runners takes.
const ENTRY_BYTES: usize = 32;

/// A runner, and the actor whose handler it is running. A task has no actor.
pub(crate) type Job = (Box<Runner>, Option<Arc<Actor>>);

#[derive(Default)]
pub(crate) struct Tasks {
    suspended: Slab<Job>,
    ready: VecDeque<usize>,
    polled: u32,
}

impl SideRuntime {
    /// Tells spinning workers, and the host's monitor, how many jobs are ready.
    fn publish_tasks(&self, tasks: &Tasks) {
        self.ready.store(tasks.ready.len(), SeqCst);
        self.shared().set_tasks(self.id().get(), tasks.polled, tasks.ready.len());
    }

    /// Whether the heap has room for one more handler that may suspend. This also sets `heap_is_low`.
    #[inline(never)]
    pub(crate) fn check_heap(&self) -> bool {
        let room = heap::has_room(0);
        self.heap_is_low.store(!room, SeqCst);
        room
    }

    /// Gives the tables an entry for every runner, so that neither suspending nor waking allocates.
    pub(crate) fn make_room_for_runners(self: &Arc<Self>) -> Result<()> {
        // Each runner's waker holds a weak reference to the side.
        let runners = Arc::weak_count(self);
        let Tasks { suspended, ready, .. } = &mut *self.tasks.lock(self.shared());
        if runners > suspended.capacity() {
            let entries = 2 * runners;
            ready.try_reserve_exact(entries - ready.len()).map_err(|_| Error::OutOfMemory)?;
            heap::check_room(ENTRY_BYTES * entries)?;
            suspended.reserve_exact(entries - suspended.len());
        }
        Ok(())
    }

    /// Keeps a job until it is woken.
    pub(crate) fn suspend(&self, job: Job) {
        let task_waker = Arc::clone(&job.0.task_waker);
        let key = self.tasks.lock(self.shared()).suspended.insert(job);
        if !task_waker.suspend(key) {
            self.make_ready(key);
        }
    }

    pub(super) fn make_ready(&self, key: usize) {
        let mut tasks = self.tasks.lock(self.shared());
        tasks.ready.push_back(key);
        self.publish_tasks(&tasks);
        drop(tasks);
        // A worker that is between two polls is about to look at the queue, and wakes another worker if it
        // finds more than one job there.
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
        job.0.task_waker.resume();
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
        runner.task_waker.wake_by_ref();
        self.suspend((runner, None));
        Ok(())
    }
}
