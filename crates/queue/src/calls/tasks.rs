//! Suspending and waking tasks: the state behind a waker, and a side's list of ready tasks.
//!
//! All of this is in the side's own memory. A task is in one of three states:
//!
//! ```text
//!              suspend                 wake: gives `Woken`
//!    Running ------------> Suspended -----------------------> Woken
//!     ^   |                                                   ^   |
//!     |   '---- wake: `suspend` will give `Woken` ------------'   |
//!     '---------------------- ReadyTasks::pop --------------------'
//! ```
//!
//! So for each suspension exactly one thread gets a [`Woken`], and that thread adds the task to the
//! ready list. Further wakes change nothing until the task is polled.
//!
//! A thread that makes a task ready (`ReadyTasks::push`):
//! 1. publishes the number of ready tasks, with a fence;
//! 2. reads whether a worker sleeps, and wakes one if so.
//!
//! A worker that is about to sleep (`Port::sleep_for_work`):
//! 1. declares that it sleeps, with a fence;
//! 2. reads the number of ready tasks, and sleeps only if it is zero.
//!
//! Each writes before it reads what the other writes, so at least one of them sees the other. The
//! loom models in `tests/models/tasks.rs` run this file.

use alloc::collections::{TryReserveError, VecDeque};
use core::ops::DerefMut;

use slab::Slab;

use crate::channel::side::Side;
use crate::sync::Word;

const RUNNING: u64 = 0;
const WOKEN: u64 = 1;
const SUSPENDED: u64 = 2;

/// What the wakers of one task share. A new one is in the state `Running`.
#[derive(Default)]
pub struct TaskState {
    state: Word,
    /// The task's key in its [`TaskTable`]. It is stored before `state` becomes `SUSPENDED`.
    key: Word,
}

/// A suspended task that has been woken. Pass it to [`ReadyTasks::push`], or it never runs again.
#[must_use]
pub struct Woken {
    key: usize,
}

impl TaskState {
    /// Asks for the task to be polled again.
    #[inline]
    #[must_use]
    pub fn wake(&self) -> Option<Woken> {
        // It writes even if the task is woken already. That pairs with the swap in `pop`, so that
        // the next poll sees whatever this thread did before the wake.
        let was_suspended = self.state.swap(WOKEN) == SUSPENDED;
        was_suspended.then(|| Woken { key: self.key.load() as usize })
    }

    /// Puts `task`, whose poll returned `Pending`, in the locked `table`, and unlocks that. Returns
    /// `Woken` if the task was woken during the poll.
    #[must_use]
    pub fn suspend<T>(
        &self,
        mut table: impl DerefMut<Target = TaskTable<T>>,
        task: T,
    ) -> Option<Woken> {
        let key = table.suspended.insert(task);
        drop(table);
        self.key.store(key as u64);
        let is_suspended = self.state.cas(RUNNING, SUSPENDED);
        (!is_suspended).then_some(Woken { key })
    }
}

/// The tasks of a side that are not being polled. The side keeps this under a lock.
pub struct TaskTable<T> {
    suspended: Slab<T>,
    /// The keys of those that have been woken, oldest first.
    ready: VecDeque<usize>,
    /// How many polls have started. The host's monitor reads this as a sign of progress.
    polled: u32,
}

impl<T> Default for TaskTable<T> {
    fn default() -> Self {
        Self { suspended: Slab::new(), ready: VecDeque::new(), polled: 0 }
    }
}

impl<T> TaskTable<T> {
    /// The tasks, whether they have been woken or not.
    pub fn suspended(&self) -> impl Iterator<Item = &T> {
        self.suspended.iter().map(|(_, task)| task)
    }

    /// How many tasks can be suspended without allocating.
    pub fn capacity(&self) -> usize {
        self.suspended.capacity()
    }

    /// Makes room for `total` tasks in the ready list. `total` must be above the capacity.
    pub fn reserve_ready(&mut self, total: usize) -> Result<(), TryReserveError> {
        self.ready.try_reserve_exact(total - self.ready.len())
    }

    /// Raises the capacity to `total`. This allocation cannot fail gracefully, so the caller checks
    /// the heap first.
    pub fn reserve_suspended(&mut self, total: usize) {
        self.suspended.reserve_exact(total - self.suspended.len());
    }
}

/// The length of a [`TaskTable`]'s ready list, which workers poll without taking its lock.
#[derive(Default)]
pub struct ReadyTasks(Word);

impl ReadyTasks {
    /// Whether a task is ready to be polled.
    #[inline(always)]
    pub fn any(&self) -> bool {
        self.0.load() != 0
    }

    /// Records that the table has been emptied.
    pub fn clear(&self) {
        self.0.swap(0);
    }

    /// Adds a task to the ready list of the locked `table`, unlocks that, and wakes a worker.
    ///
    /// `will_look` says whether this thread is a worker of `side` that is between two polls. It
    /// then wakes nobody: it is about to look at the list, and calls
    /// [`Port::pass_on_work`](crate::Port::pass_on_work) before it polls.
    pub fn push<T>(
        &self,
        side: &Side,
        mut table: impl DerefMut<Target = TaskTable<T>>,
        task: Woken,
        will_look: impl FnOnce() -> bool,
    ) {
        table.ready.push_back(task.key);
        self.publish(side, &table);
        drop(table);
        if !will_look() {
            side.shared.wake_worker(side.id);
        }
    }

    /// Takes the oldest ready task out of `table`, to be polled. `state_of` gives a task's state.
    pub fn pop<T>(
        &self,
        side: &Side,
        table: &mut TaskTable<T>,
        state_of: impl FnOnce(&T) -> &TaskState,
    ) -> Option<T> {
        let key = table.ready.pop_front()?;
        table.polled = table.polled.wrapping_add(1);
        self.publish(side, table);
        let task = table.suspended.try_remove(key)?;
        // A plain store could erase a wake whose cause the poll then fails to see.
        state_of(&task).state.swap(RUNNING);
        Some(task)
    }

    /// Tells the side's workers, and the host's monitor, how many tasks are ready.
    fn publish<T>(&self, side: &Side, table: &TaskTable<T>) {
        self.0.swap(table.ready.len() as u64);
        side.shared.set_tasks(side.id, table.polled, table.ready.len());
    }
}
