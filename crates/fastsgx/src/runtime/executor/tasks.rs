//! A side's suspended runners, and the list of those that are ready to be polled.
//!
//! The protocol is drawn in `calls/tasks.rs` of `fastsgx-queue`, where loom can run it. The queue's
//! `tests/models/tasks.rs` makes the same calls as this file and `waker.rs`. Change them together.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::future::Future;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::Woken;

use super::handler::HandlerContext;
use super::runner::Runner;
use crate::runtime::actor::Actor;
use crate::runtime::deadlock;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::{Role, ThreadContext};
use crate::runtime::unfinished::Unfinished;
use crate::{heap, Error, Result};

/// The most that an entry in the table of suspended runners takes.
const ENTRY_BYTES: usize = 32;

/// A runner, and the actor whose handler it is running. A task has no actor.
pub(crate) type Job = (Box<Runner>, Option<Arc<Actor>>);

impl SideRuntime {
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
        let mut table = self.tasks.lock(self.shared());
        if runners > table.capacity() {
            let entries = 2 * runners;
            table.reserve_ready(entries).map_err(|_| Error::OutOfMemory)?;
            let _room = heap::reserve(ENTRY_BYTES * entries)?;
            table.reserve_suspended(entries);
        }
        Ok(())
    }

    /// Keeps a job until it is woken.
    fn suspend(&self, job: Job) {
        let task_waker = Arc::clone(&job.0.task_waker);
        if let Some(woken) = task_waker.state.suspend(self.tasks.lock(self.shared()), job) {
            self.make_ready(woken);
        }
    }

    pub(super) fn make_ready(&self, woken: Woken) {
        let is_worker_between_polls = || {
            ThreadContext::current().is_ok_and(|thread| {
                thread.role == Role::Handlers
                    && core::ptr::eq(&*thread.runtime, self)
                    && thread.handler.try_borrow().is_ok_and(|handler| handler.is_none())
            })
        };
        self.ready.push(&self.side, self.tasks.lock(self.shared()), woken, is_worker_between_polls);
    }

    pub(crate) fn next_ready(&self) -> Option<Job> {
        let mut table = self.tasks.lock(self.shared());
        self.ready.pop(&self.side, &mut table, |(runner, _)| &runner.task_waker.state)
    }

    /// Runs the future that `make` gives. After an error, neither closure has run.
    pub(crate) fn start_task<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        make: impl FnOnce() -> F,
        prepare: impl FnOnce(&mut HandlerContext),
    ) -> Result<()> {
        let mut runner = Runner::new(self, |_| heap::pinned(make))?;
        prepare(runner.handler());
        // Only a constructor has a caller. It is an accepted call, which a shutdown must finish.
        if runner.handler().caller.is_some() {
            runner.handler().serial = self.stop_order.next_serial();
            runner.unfinished = Some(Unfinished::new(&self.side));
        }
        runner.task_waker.wake_by_ref();
        self.suspend((runner, None));
        Ok(())
    }
}

impl ThreadContext {
    /// Keeps a job that this worker has polled until it is woken. What it now awaits may complete a cycle.
    pub(crate) fn suspend(&self, job: Job) {
        self.runtime.suspend(job);
        deadlock::note_change(self);
    }
}
