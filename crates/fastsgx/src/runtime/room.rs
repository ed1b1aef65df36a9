//! Waiting for room, as a thread or as a task. Both take turns in the same lists, which are in
//! `channel/wait_list.rs` of `fastsgx-queue`.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::task::Waker;
use core::time::Duration;

use fastsgx_queue::{Deadline, Fault, Priority, Waiter, WaiterId};

use super::executor::timer::Timer;
use super::side::SideRuntime;
use super::thread::ThreadContext;
use crate::{heap, Error, Result};

/// The most tries in one poll. Only a host that keeps calling a task can use them all.
pub(crate) const TRIES_IN_A_POLL: usize = 8;

/// The wakers of a side's tasks that wait for room.
pub(crate) type RoomWakers = BTreeMap<WaiterId, Waker>;

/// One task's wait for room. Dropping it passes its turn on.
pub(crate) struct TaskWaiter {
    runtime: Arc<SideRuntime>,
    waiter: Waiter,
    /// The next try, if it is in no list: the lists are full, or it waits for private memory.
    retry: Timer,
    retries: u32,
}

impl TaskWaiter {
    /// The wait of a send that `thread` has just had refused.
    pub(crate) fn new(thread: &ThreadContext) -> Self {
        let (runtime, waiter) =
            (Arc::clone(&thread.runtime), Waiter::for_task(&thread.runtime.side));
        let mut this = Self { runtime, waiter, retry: Timer::default(), retries: 0 };
        this.note_refusal(thread);
        this
    }

    /// Call this straight after each try that fails with `Full`.
    pub(crate) fn note_refusal(&mut self, thread: &ThreadContext) {
        self.forget_waker();
        let next = thread.port.borrow_mut().note_refusal(&mut self.waiter);
        next.into_iter().for_each(|next| self.runtime.wake_waiter(next));
    }

    /// The priority to try with, if its turn has come. Otherwise `waker` is woken when it does.
    pub(crate) fn poll_turn(&mut self, waker: &Waker) -> Result<Option<Priority>> {
        let shared = self.runtime.shared();
        let Some(id) = self.waiter.id() else {
            let pause = Duration::from_micros(50 << self.retries.min(8));
            let is_due = self.retry.poll(&self.runtime, pause, waker)?;
            self.retries = self.retries.saturating_add(is_due.into());
            return Ok(is_due.then_some(Priority::Immediate));
        };
        self.runtime.set_room_waker(id, waker)?;
        Ok(self.waiter.poll(shared))
    }

    fn forget_waker(&mut self) {
        drop(self.waiter.id().and_then(|id| self.runtime.take_room_waker(id)));
    }
}

impl Drop for TaskWaiter {
    fn drop(&mut self) {
        self.retry.cancel(&self.runtime);
        self.forget_waker();
        let next = self.waiter.leave(self.runtime.shared());
        next.into_iter().for_each(|next| self.runtime.wake_waiter(next));
    }
}

/// A second name under which a task that waits for room can be woken.
pub(crate) struct RoomWaker {
    runtime: Arc<SideRuntime>,
    id: WaiterId,
}

impl RoomWaker {
    pub(crate) fn new(runtime: &Arc<SideRuntime>, id: WaiterId) -> Self {
        Self { runtime: Arc::clone(runtime), id }
    }

    pub(crate) fn register(&self, waker: &Waker) -> Result<()> {
        self.runtime.set_room_waker(self.id, waker)
    }
}

impl Drop for RoomWaker {
    fn drop(&mut self) {
        self.runtime.take_room_waker(self.id);
    }
}

impl SideRuntime {
    fn set_room_waker(&self, id: WaiterId, waker: &Waker) -> Result<()> {
        let waker = waker.clone();
        let room = heap::reserve(0)?;
        let old = self.room_wakers.lock(self.shared()).insert(id, waker);
        drop((room, old));
        Ok(())
    }
    fn take_room_waker(&self, id: WaiterId) -> Option<Waker> {
        self.room_wakers.lock(self.shared()).remove(&id)
    }

    /// Wakes the task whose turn has come. `id` may be the host's invention.
    pub(crate) fn wake_waiter(&self, id: WaiterId) {
        self.take_room_waker(id).into_iter().for_each(Waker::wake);
    }

    /// Makes every task that waits for room look again.
    pub(crate) fn wake_all_waiters(&self) {
        let wakers = core::mem::take(&mut *self.room_wakers.lock(self.shared()));
        wakers.into_values().for_each(Waker::wake);
    }
}

impl ThreadContext {
    /// Runs a task's try at sending. It does not wait, and passes no waiter that `priority` may not.
    #[inline(always)]
    pub(crate) fn with_priority<T>(&self, priority: Priority, send: impl FnOnce() -> T) -> T {
        self.port.borrow_mut().set_priority(Some(priority));
        let result = send();
        self.port.borrow_mut().set_priority(None);
        result
    }

    /// After `send` has failed with `Full`: blocks, and runs it on each of this thread's turns until it no
    /// longer does. The outer error is why the wait ended early.
    #[cold]
    pub(crate) fn retry_in_turn<T>(
        &self,
        deadline: &mut Deadline,
        mut send: impl FnMut() -> Result<T>,
    ) -> Result<Result<T>, Fault> {
        if self.port.borrow().has_priority() {
            return Err(Fault::Full);
        }
        let mut waiter = self.port.borrow().waiter();
        let result = loop {
            let turn = self.port.borrow_mut().await_turn(&mut waiter, deadline);
            match turn.map(|()| send()) {
                Ok(Err(Error::Full(_))) => {}
                result => break result,
            }
        };
        self.port.borrow_mut().end_turn(waiter);
        result
    }
}
