//! Letting a thread into a side only when the heap has room for the thread's state. Allocating that state
//! cannot fail gracefully.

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
    /// Whether the heap is low, so that this thread has only what the last one freed as it left.
    has_no_room: bool,
}

impl Drop for ThreadPermit<'_> {
    fn drop(&mut self) {
        self.runtime.threads.fetch_sub(1, SeqCst);
    }
}

impl SideRuntime {
    /// Lets a thread in if the heap has room, or if no other thread is inside.
    ///
    /// Without that exception, an enclave with a full heap could never free any of it. It is safe because
    /// the last thread freed its own state as it left, and nothing has run since.
    pub(super) fn try_enter(&self) -> Option<ThreadPermit<'_>> {
        let is_alone = self.threads.fetch_add(1, SeqCst) == 0;
        let has_no_room = heap::check_room(THREAD_BYTES).is_err();
        let permit = ThreadPermit { runtime: self, has_no_room };
        (is_alone || !has_no_room).then_some(permit)
    }

    /// Lets in a worker that runs the `start` function. Its owner gets the error if there is no room.
    pub(super) fn enter_to_start(&self) -> Result<ThreadPermit<'_>> {
        self.try_enter().filter(|permit| !permit.has_no_room).ok_or(Error::OutOfMemory)
    }

    /// Waits until a worker for actors can be let in, or gives none if it is told to stop first. It waits
    /// because an error from such a worker would end the enclave.
    pub(super) fn enter_to_serve(&self, inbox: ChannelId) -> Option<ThreadPermit<'_>> {
        let shared = self.shared();
        loop {
            match self.try_enter() {
                Some(permit) if permit.has_no_room => {
                    // If the last thread came for a fallback call, its port was kept. Free that too.
                    drop(self.fallback_port.lock(shared).take());
                    return Some(permit);
                }
                Some(permit) => return Some(permit),
                None if self.side.is_stopped() || shared.is_told_to_stop(inbox.thread_record()) => {
                    return None
                }
                None => shared.pause(RETRY),
            }
        }
    }
}
