//! The waker of a runner. Its states are drawn in `calls/tasks.rs` of `fastsgx-queue`.

use alloc::sync::{Arc, Weak};
use alloc::task::Wake;

use fastsgx_queue::TaskState;

use super::handoff::Handoff;
use crate::runtime::side::SideRuntime;

/// What a runner's wakers share. It does not own the runner, so that the side can drop that when it ends.
pub(crate) struct TaskWaker {
    runtime: Weak<SideRuntime>,
    pub(super) state: TaskState,
    pub(super) handoff: Handoff,
}

impl TaskWaker {
    pub(crate) fn new(runtime: &Arc<SideRuntime>) -> Self {
        let (state, handoff) = Default::default();
        Self { runtime: Arc::downgrade(runtime), state, handoff }
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if let Some(woken) = self.state.wake() {
            if let Some(runtime) = self.runtime.upgrade() {
                runtime.make_ready(woken);
            }
        }
    }
}
