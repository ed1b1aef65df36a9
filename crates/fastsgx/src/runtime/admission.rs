//! Letting a thread in only when the heap has room for its state, which cannot fail gracefully.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx_queue::ChannelId;

use super::side::SideRuntime;
use crate::{heap, Error, Result};

/// More than a thread and its ports allocate.
const THREAD_BYTES: usize = 8 << 10;
/// How long a worker waits before it asks the heap again.
const RETRY: Duration = Duration::from_millis(5);

/// Counts a thread as inside. It must outlive the thread's state.
pub(super) struct ThreadPermit<'a> {
    runtime: &'a SideRuntime,
    /// Whether the heap is low, and this thread has only what the last one freed as it left.
    has_no_room: bool,
}

impl Drop for ThreadPermit<'_> {
    fn drop(&mut self) {
        self.runtime.threads.fetch_sub(1, SeqCst);
    }
}

impl SideRuntime {
    /// Lets a thread in, if there is room or it is the only one. An enclave with a full heap could
    /// otherwise never free any, and nothing has run since the last thread gave its own state back.
    pub(super) fn try_enter(&self) -> Option<ThreadPermit<'_>> {
        let alone = self.threads.fetch_add(1, SeqCst) == 0;
        let inside =
            ThreadPermit { runtime: self, has_no_room: heap::check_room(THREAD_BYTES).is_err() };
        (alone || !inside.has_no_room).then_some(inside)
    }

    /// Lets in a worker that runs the `start` function, whose owner hears of a refusal.
    pub(super) fn enter_to_start(&self) -> Result<ThreadPermit<'_>> {
        self.try_enter().filter(|inside| !inside.has_no_room).ok_or(Error::OutOfMemory)
    }

    /// Waits until a worker for actors can be let in, unless it is told to stop first. An error from
    /// such a worker would end the enclave.
    pub(super) fn enter_to_serve(&self, inbox: ChannelId) -> Option<ThreadPermit<'_>> {
        let shared = self.shared();
        loop {
            match self.try_enter() {
                Some(inside) if inside.has_no_room => {
                    // The last thread may have been a visitor, whose port is kept.
                    drop(self.fallback_port.lock(shared).take());
                    return Some(inside);
                }
                Some(inside) => return Some(inside),
                None if self.side.is_stopped() || shared.is_told_to_stop(inbox.seat()) => {
                    return None
                }
                None => shared.pause(RETRY),
            }
        }
    }
}
