//! Whether one end of a link is open.
//!
//! ```text
//!          a message fails its tag, or reaches the wrong actor
//!        ┌─────────────────────────────────────────────────────▶ Altered
//!        │ a request has the wrong count
//! Open ──┼─────────────────────────────────────────────────────▶ OutOfOrder
//!        │ a numbered request cannot be queued, or a call over an attested link fails
//!        └─────────────────────────────────────────────────────▶ Other
//! ```
//!
//! `decrypt_request`, `decrypt_reply` and `check_actor` find the first two, and `close_after` passes them
//! on to the caller's end. `send_request`, `close_after` and dropping a `LinkReplyPermit` cause the third.
//! The first reason stays, and nothing opens a link again.

use core::sync::atomic::{AtomicU32, AtomicU8, Ordering::SeqCst};

use crate::{Error, Failure, Result};

const OPEN: u8 = 0;

/// Why a link closed.
#[derive(Clone, Copy)]
pub(super) enum CloseReason {
    Altered = 1,
    OutOfOrder,
    Other,
}

#[derive(Default)]
pub(super) struct LinkState(AtomicU8);

impl LinkState {
    /// Fails in every state but the open one.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        match self.0.load(SeqCst) {
            OPEN => Ok(()),
            closed => Err(error_of(closed)),
        }
    }

    /// Closes the link, and returns the error for a call that finds it closed.
    #[cold]
    pub(super) fn close(&self, reason: CloseReason) -> Error {
        let earlier = self.0.compare_exchange(OPEN, reason as u8, SeqCst, SeqCst).err();
        error_of(earlier.unwrap_or(reason as u8))
    }
}

#[cold]
fn error_of(closed: u8) -> Error {
    Error::failed(match closed {
        _ if closed == CloseReason::Altered as u8 => Failure::Altered,
        _ if closed == CloseReason::OutOfOrder as u8 => Failure::OutOfOrder,
        _ => Failure::LinkClosed,
    })
}

/// The tells that have failed at the actor's end of a handle's link. The region has a note of them too, but the
/// host can erase that.
#[derive(Default)]
pub(super) struct TellFailures {
    count: AtomicU32,
    /// One more than the number of the first one's `Failure`.
    first: AtomicU8,
}

impl TellFailures {
    pub(super) fn note(&self, error: Error) {
        let _ = self.first.compare_exchange(0, error.of_tell() as u8 + 1, SeqCst, SeqCst);
        let _ = self.count.fetch_update(SeqCst, SeqCst, |count| count.checked_add(1));
    }

    /// Fails if there are any.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        match self.count.load(SeqCst) {
            0 => Ok(()),
            count => {
                let failure = Failure::ALL[usize::from(self.first.load(SeqCst)) - 1];
                Err(Error::TellFailed { count, failure })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_in_any_unknown_state_is_closed() {
        let open = (0..=u8::MAX).filter(|&state| LinkState(state.into()).check().is_ok());
        assert!(open.eq([OPEN]));
    }

    #[test]
    fn the_first_reason_stays() {
        let (state, altered) = (LinkState::default(), Error::failed(Failure::Altered));
        assert_eq!(state.close(CloseReason::Altered), altered);
        assert_eq!(state.close(CloseReason::Other), altered);
        assert_eq!(state.check(), Err(altered));
    }
}
