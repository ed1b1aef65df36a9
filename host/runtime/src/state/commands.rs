//! What the host tells a side's workers: the time, to shut down, and that another side has ended.

use std::sync::Arc;

use fastsgx::__private::backend::queue::{WaiterId, SIDES};

use fastsgx::__private::host::{Command, StopGroup, ThreadContext};
use fastsgx::{Cause, EnclaveId};

use crate::lock;
use crate::state::inner::RuntimeInner;

// A shutdown and an end use a context of their own, which is dropped at once. They may run on a thread of the
// user's that never makes a call, and that must not be left holding a thread record.
impl RuntimeInner {
    /// Tells `side` that the time is `now`, in nanoseconds.
    pub(crate) fn send_alarm(&self, side: EnclaveId, now: u64) {
        let _ = ThreadContext::with(&self.side_runtime, |thread| {
            Ok(thread.post(side, Command::Alarm { now }))
        });
    }

    /// Tells `side` that the turn of a task which waits for room has come.
    pub(crate) fn send_turn(&self, side: EnclaveId, waiter: WaiterId) {
        let _ = ThreadContext::with(&self.side_runtime, |thread| {
            Ok(thread.post(side, Command::Turn { waiter }))
        });
    }

    /// Asks `side` to stop the actors of `group`.
    pub(crate) fn send_shutdown(self: &Arc<Self>, side: EnclaveId, group: StopGroup) {
        if let Ok(thread) = self.new_caller() {
            let _ = thread.post(side, Command::Shutdown { group });
        }
    }

    /// Fails every call that `ended` has not answered, and tells `others` that it has ended.
    pub(crate) fn send_ended(
        self: &Arc<Self>,
        ended: EnclaveId,
        cause: Cause,
        others: &[EnclaveId],
    ) {
        let Ok(thread) = self.new_caller() else { return };
        let error = fastsgx::Error::Disconnected { from: ended.into(), cause };
        for side in 0..SIDES as u32 {
            for ticket in self.shared().unanswered_calls(side, ended.get()) {
                lock(&self.unreported).note_caller_told(ended);
                thread.refuse(Some(ticket).into(), error);
            }
        }
        for &side in others {
            let _ = thread.post(side, Command::Ended { side: ended });
        }
    }
}
