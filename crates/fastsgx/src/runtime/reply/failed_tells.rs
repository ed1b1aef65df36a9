//! Telling a sender that a tell which returned `Ok` has failed.
//!
//! The failure is noted for the handle that sent it (`calls/tells.rs` of `fastsgx-queue`). That handle's next
//! call fails with [`Error::TellFailed`] and does not run, since it may rely on the tell:
//!
//! | If the next call is made | It is refused by |
//! |---|---|
//! | After the tell has failed | Its sender, in `client/call/send.rs` |
//! | Before that, and wants a reply | The actor, in `runtime/actor/receive.rs` |
//!
//! Only the sender takes the note, when it gives the error to the user. So a call that is dropped hides
//! nothing, and a shutdown reports the failures that no handle has taken.

use alloc::collections::VecDeque;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use fastsgx_queue::{FailedTells, Shared, TellId};

use crate::lock::Lock;
use crate::{EnclaveId, Error, Failure, Result};

/// The most handles of an enclave whose local tells have failures to report.
const MAX_LOCAL_NOTES: usize = 1024;

#[cold]
pub(super) fn note(shared: &Shared, side: EnclaveId, tell: TellId, error: Error) {
    shared.note_failed_tell(tell, side.get(), error.of_tell() as u8);
}

/// Fails if a tell of this handle has failed, and leaves the note for its sender.
#[cold]
pub(crate) fn check(shared: &Shared, handle: TellId) -> Result<()> {
    to_result(shared.failed_tells(handle))
}

/// As [`check`], and takes the note.
#[cold]
pub(crate) fn take(shared: &Shared, handle: TellId) -> Result<()> {
    to_result(shared.take_failed_tells(handle))
}

fn to_result(failures: Option<FailedTells>) -> Result<()> {
    let Some(FailedTells { count, reason }) = failures else { return Ok(()) };
    let failure = Failure::ALL.get(usize::from(reason)).ok_or(Error::Corrupt)?;
    Err(Error::TellFailed { count, failure: *failure })
}

/// The notes of an enclave's tells to itself, where the host can neither forge nor erase them. Each is in the
/// region as well, but only so that a shutdown counts it.
pub(crate) struct LocalTells {
    any: AtomicBool,
    /// The oldest is first.
    notes: Lock<VecDeque<(TellId, FailedTells)>>,
}

impl LocalTells {
    pub(crate) fn new() -> Self {
        // A tell often fails because the heap is full, and its note must then need none.
        Self { any: AtomicBool::new(false), notes: Lock::new(VecDeque::with_capacity(4)) }
    }

    #[cold]
    pub(super) fn note(&self, shared: &Shared, side: EnclaveId, tell: TellId, error: Error) {
        shared.note_failed_tell(tell, side.get(), Failure::Undelivered as u8);
        let mut notes = self.notes.lock(shared);
        if let Some((_, failures)) = notes.iter_mut().find(|(id, _)| *id == tell) {
            failures.count = failures.count.saturating_add(1);
            return;
        }
        if notes.len() == MAX_LOCAL_NOTES || notes.try_reserve(1).is_err() {
            notes.pop_front();
        }
        notes.push_back((tell, FailedTells { count: 1, reason: error.of_tell() as u8 }));
        self.any.store(true, SeqCst);
    }

    /// As [`check`].
    #[inline]
    pub(crate) fn check(&self, shared: &Shared, handle: TellId) -> Result<()> {
        if !self.any.load(SeqCst) {
            return Ok(());
        }
        let notes = self.notes.lock(shared);
        to_result(notes.iter().find(|(id, _)| *id == handle).map(|&(_, failures)| failures))
    }

    /// As [`take`].
    #[inline]
    pub(crate) fn take(&self, shared: &Shared, handle: TellId) -> Result<()> {
        if !self.any.load(SeqCst) {
            return Ok(());
        }
        let mut notes = self.notes.lock(shared);
        let Some(index) = notes.iter().position(|(id, _)| *id == handle) else { return Ok(()) };
        let taken = notes.remove(index);
        self.any.store(!notes.is_empty(), SeqCst);
        shared.take_failed_tells(handle);
        to_result(taken.map(|(_, failures)| failures))
    }
}
