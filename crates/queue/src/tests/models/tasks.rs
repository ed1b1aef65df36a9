//! Models of suspending and waking tasks. A wake that is lost leaves a worker asleep, which loom
//! reports as a deadlock.
//!
//! Each change to a task's state and to the ready list is the shipped code's. [`Executor`] supplies
//! what `fastsgx` does around them: the table's lock, and the worker's loop.

use std::sync::Arc;

use loom::sync::atomic::{AtomicU64, Ordering::Relaxed};
use loom::sync::Mutex;

use super::{model, spawn, workers, ROOMY};
use crate::tests::fixture::Fixture;
use crate::{
    Look, Port, ReadyTasks, ReplyTo, RequestWords, Side, Source, TaskState, TaskTable, Woken,
};

/// A task that is pending until `events` has reached `awaited`.
struct Task {
    state: TaskState,
    /// Relaxed, so that only the wake makes an event visible to the poll.
    events: AtomicU64,
    awaited: u64,
}

impl Task {
    fn awaiting(awaited: u64) -> Arc<Self> {
        Arc::new(Self { state: TaskState::default(), events: AtomicU64::new(0), awaited })
    }
}

struct Executor {
    side: Arc<Side>,
    table: Mutex<TaskTable<Arc<Task>>>,
    ready: ReadyTasks,
}

/// Which thread makes a task ready.
#[derive(Clone, Copy, PartialEq, Eq)]
enum By {
    WorkerBetweenPolls,
    AnotherThread,
}

impl Executor {
    fn new(fixture: &Fixture) -> Arc<Self> {
        let (side, table) = (Arc::clone(&fixture.side), Mutex::default());
        let executor = Arc::new(Self { side, table, ready: ReadyTasks::default() });
        // This one is never woken. It takes key zero, so that a key which is read too early is
        // wrong.
        executor.suspend(Task::awaiting(u64::MAX));
        executor
    }

    fn make_ready(&self, woken: Option<Woken>, by: By) {
        if let Some(task) = woken {
            self.ready.push(&self.side, self.table.lock().unwrap(), task, || {
                by == By::WorkerBetweenPolls
            });
        }
    }

    fn suspend(&self, task: Arc<Task>) {
        let woken = task.state.suspend(self.table.lock().unwrap(), Arc::clone(&task));
        self.make_ready(woken, By::WorkerBetweenPolls);
    }

    /// Gives `task` an event, and wakes it.
    fn signal(&self, task: &Task, by: By) {
        task.events.fetch_add(1, Relaxed);
        self.make_ready(task.state.wake(), by);
    }

    /// Polls a task, and returns whether it has finished.
    fn poll(&self, task: Arc<Task>) -> bool {
        let is_finished = task.events.load(Relaxed) == task.awaited;
        if !is_finished {
            self.suspend(task);
        }
        is_finished
    }

    fn pop(&self) -> Option<Arc<Task>> {
        self.ready.pop(&self.side, &mut self.table.lock().unwrap(), |task| &task.state)
    }

    /// Spins and sleeps as a worker does, until it has taken a ready task.
    fn next_task(&self, port: &mut Port) -> Arc<Task> {
        loop {
            assert!(port.take(Look::HeadOnly, |_| ()).unwrap().is_none());
            if let Some(task) = self.ready.any().then(|| self.pop()).flatten() {
                port.pass_on_work(&self.ready);
                return task;
            }
            if port.spin_for_work(None, &self.ready).is_none() {
                port.sleep_for_work(&self.ready, || true);
            }
        }
    }
}

#[test]
fn a_wake_is_not_lost_to_a_poll_or_a_suspend() {
    model(4, ROOMY, |fixture| {
        let (executor, task) = (Executor::new(fixture), Task::awaiting(2));
        let wakers = [(); 2].map(|()| {
            let (executor, task) = (Arc::clone(&executor), Arc::clone(&task));
            spawn(move || executor.signal(&task, By::AnotherThread))
        });
        let poll_ready = || {
            let mut is_finished = false;
            while executor.ready.any() {
                is_finished = executor.poll(executor.pop().expect("a task was made ready twice"));
            }
            is_finished
        };
        let is_finished = executor.poll(task) || poll_ready();
        wakers.into_iter().for_each(|waker| waker.join().unwrap());
        assert!(is_finished || poll_ready(), "the task will never see its last event");
    });
}

#[test]
fn a_ready_task_wakes_a_worker_or_is_seen_before_it_sleeps() {
    model(4, ROOMY, |fixture| {
        let (executor, task, [mut port]) =
            (Executor::new(fixture), Task::awaiting(1), workers(fixture));
        executor.suspend(Arc::clone(&task));
        let theirs = Arc::clone(&executor);
        let worker = spawn(move || theirs.poll(theirs.next_task(&mut port)));
        executor.signal(&task, By::AnotherThread);
        assert!(worker.join().unwrap());
    });
}

/// The last model with the roles exchanged, since loom explores them differently.
#[test]
fn a_worker_that_goes_to_sleep_misses_no_ready_task() {
    model(4, ROOMY, |fixture| {
        let (executor, task, [mut port]) =
            (Executor::new(fixture), Task::awaiting(1), workers(fixture));
        executor.suspend(Arc::clone(&task));
        let theirs = Arc::clone(&executor);
        let waker = spawn(move || theirs.signal(&task, By::AnotherThread));
        assert!(executor.poll(executor.next_task(&mut port)));
        waker.join().unwrap();
    });
}

#[test]
fn a_worker_that_starts_a_long_poll_wakes_another_for_the_next_task() {
    model(3, ROOMY, |fixture| {
        let (executor, [mut mine, mut port]) = (Executor::new(fixture), workers(fixture));
        let tasks = [(); 2].map(|()| Task::awaiting(1));
        tasks.iter().for_each(|task| executor.suspend(Arc::clone(task)));
        let theirs = Arc::clone(&executor);
        let other = spawn(move || theirs.poll(theirs.next_task(&mut port)));
        tasks.iter().for_each(|task| executor.signal(task, By::WorkerBetweenPolls));
        let task = executor.next_task(&mut mine);
        // This poll lasts until the other task has run.
        assert!(other.join().unwrap());
        assert!(executor.poll(task));
    });
}

#[test]
fn a_worker_that_starts_a_long_poll_wakes_another_for_the_run_queue() {
    model(3, ROOMY, |fixture| {
        let [mut mine, mut port] = workers(fixture);
        let other = spawn(move || {
            while port.take(Look::Thorough, |_| ()).unwrap().is_none() {
                port.sleep_for_work(&ReadyTasks::default(), || true);
            }
        });
        // While this worker watches the run queue, a sender wakes nobody.
        mine.watch_next();
        let words = RequestWords { reply_to: ReplyTo::NOBODY, id: 0, word: 0 };
        mine.post_to_run_queue(0, words, Source::Nothing).unwrap();
        mine.pass_on_work(&ReadyTasks::default());
        other.join().unwrap();
    });
}
