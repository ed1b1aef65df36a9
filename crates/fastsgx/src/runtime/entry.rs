//! Letting a thread into a side only when the heap has room for the thread's state. Allocating that state
//! cannot fail gracefully.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx_queue::ChannelId;

use super::side::SideRuntime;
use crate::heap::{self, Reservation};
use crate::Result;

/// More than a thread and its ports allocate.
const THREAD_BYTES: usize = 8 << 10;
/// How long a worker waits before it asks the heap again.
const RETRY: Duration = Duration::from_millis(5);

/// Counts a thread as inside. It must outlive the thread's state.
pub(super) struct ThreadPermit<'a>(&'a SideRuntime);

impl Drop for ThreadPermit<'_> {
    fn drop(&mut self) {
        self.0.threads.fetch_sub(1, SeqCst);
    }
}

/// A thread's permit, and the room for its state. Drop the room once that state is built.
pub(super) type Entry<'a> = (ThreadPermit<'a>, Reservation);

impl SideRuntime {
    /// Lets a thread in if the heap has room, or if no other thread is inside. Without that exception, an
    /// enclave with a full heap could never free any of it.
    pub(super) fn try_enter(&self) -> Option<Entry<'_>> {
        let is_alone = self.threads.fetch_add(1, SeqCst) == 0;
        let permit = ThreadPermit(self);
        let room = match heap::reserve(THREAD_BYTES) {
            Ok(room) => room,
            Err(_) if is_alone => {
                // If the last thread came for a fallback call, its port was kept. Free that first.
                drop(self.fallback_port.lock(self.shared()).take());
                heap::reserve_last_resort(THREAD_BYTES)?
            }
            Err(_) => return None,
        };
        Some((permit, room))
    }

    /// Lets in a worker that runs the `start` function. Its owner gets the error if there is no room.
    pub(super) fn enter_to_start(&self) -> Result<Entry<'_>> {
        let room = heap::reserve(THREAD_BYTES)?;
        self.threads.fetch_add(1, SeqCst);
        Ok((ThreadPermit(self), room))
    }

    /// Waits until a worker for actors can be let in, or gives none if it is told to stop first. It waits
    /// because an error from such a worker would end the enclave.
    pub(super) fn enter_to_serve(&self, inbox: ChannelId) -> Option<Entry<'_>> {
        let shared = self.shared();
        loop {
            match self.try_enter() {
                None if self.side.is_stopped() || shared.is_told_to_stop(inbox.thread_record()) => {
                    return None
                }
                None => shared.pause(RETRY),
                entry => return entry,
            }
        }
    }
}
