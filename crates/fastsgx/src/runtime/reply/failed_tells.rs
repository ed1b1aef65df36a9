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

use fastsgx_queue::{FailedTells, Shared, TellId};

use crate::{EnclaveId, Error, Failure, Result};

#[cold]
pub(super) fn note(shared: &Shared, side: EnclaveId, tell: TellId, error: Error) {
    let failure = match error {
        Error::Call { failure, .. } => failure,
        Error::OutOfMemory => Failure::OutOfMemory,
        _ => Failure::Undelivered,
    };
    shared.note_failed_tell(tell, side.get(), failure as u8);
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
