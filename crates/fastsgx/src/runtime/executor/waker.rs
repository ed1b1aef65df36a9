//! The waker of a runner.
//!
//! | From | To | When | In |
//! |---|---|---|---|
//! | `RUNNING` | `SUSPENDED` | A poll has returned `Pending`, and the runner has been stored | `suspend` |
//! | `RUNNING` | `WOKEN` | It is woken during a poll. `suspend` will see that, and make it ready. | `wake` |
//! | `SUSPENDED` | `WOKEN` | It is woken, and the waker makes it ready | `wake` |
//! | `WOKEN` | `RUNNING` | A worker has taken it from the ready queue | `resume` |
//!
//! So however many wakes there are, a runner is in the ready queue at most once, and a wake during or after
//! a poll always leads to another poll.

use alloc::sync::{Arc, Weak};
use alloc::task::Wake;
use core::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};

use super::runner::Handoff;
use crate::runtime::side::SideRuntime;

const RUNNING: u8 = 0;
const WOKEN: u8 = 1;
const SUSPENDED: u8 = 2;

/// What a runner's wakers share. It does not own the runner, so that the side can drop that when it ends.
pub(crate) struct TaskWaker {
    runtime: Weak<SideRuntime>,
    state: AtomicU8,
    /// The runner's key in the table of suspended ones. It is stored before `state` becomes `SUSPENDED`.
    key: AtomicUsize,
    pub(crate) handoff: Handoff,
}

impl TaskWaker {
    pub(crate) fn new(runtime: &Arc<SideRuntime>) -> Self {
        let (key, handoff) = Default::default();
        Self { runtime: Arc::downgrade(runtime), state: AtomicU8::new(RUNNING), key, handoff }
    }

    /// Records that the runner has been stored under `key`. Returns false if it has been woken meanwhile, and
    /// so must be made ready.
    pub(super) fn suspend(&self, key: usize) -> bool {
        self.key.store(key, SeqCst);
        self.state.compare_exchange(RUNNING, SUSPENDED, SeqCst, SeqCst).is_ok()
    }

    /// Records that the runner is about to be polled.
    pub(super) fn resume(&self) {
        self.state.swap(RUNNING, SeqCst);
    }
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, SeqCst) == SUSPENDED {
            if let Some(runtime) = self.runtime.upgrade() {
                runtime.make_ready(self.key.load(SeqCst));
            }
        }
    }
}
