//! When an actor's handler may start.
//!
//! Calls start in mailbox order, under the rules of Rust's borrows: a `&mut self` handler starts only when
//! no other handler is running, and a `&self` handler only when no `&mut self` one is. A handler counts as
//! running from its start to its end, including while it is suspended at an `.await`. The start and stop
//! hooks count as `&mut self`.
//!
//! The call at the head of the mailbox waits there until it may start, and holds up those behind it. So a
//! stream of `&self` calls cannot starve a `&mut self` one. Only a reentrant `&self` call skips the mailbox
//! (`local_call.rs`). A reentrant `&mut self` call fails with `Deadlock`.
//!
//! ```text
//!               start(Exclusive)           start(Shared)
//! exclusive ◀──────────────────── idle ──────────────────▶ shared × n ──┐ start(Shared),
//!           ────────────────────▶      ◀──────────────────      ▲       │ or finish(Shared)
//!               finish(Exclusive)       the last finish(Shared) └───────┘
//! ```

use crate::protocol::interface::Access;
use crate::{Failure, Result};

/// The most `&self` handlers of one actor that run at once. Later calls stay in the mailbox.
pub(super) const MAX_SHARED_HANDLERS: u32 = 1024;

/// The handlers of one actor that have started and not ended.
#[derive(Default)]
pub(super) struct RunningHandlers {
    shared: u32,
    exclusive: bool,
    /// How many of them have returned, and wait for room for their results.
    pub(super) unsent_results: u32,
}

impl RunningHandlers {
    /// Whether the call at the head of the mailbox may start.
    #[inline(always)]
    pub(super) fn may_start(&self, access: Access) -> bool {
        match access {
            Access::Exclusive => self.is_idle(),
            Access::Shared => !self.exclusive && !self.is_at_limit(),
        }
    }

    /// Fails unless a reentrant call may start. Those have a limit of their own, since the handlers that
    /// await them may have reached the ordinary one.
    pub(super) fn check_reentry(&self, access: Access) -> Result<(), Failure> {
        match access {
            Access::Exclusive => Err(Failure::Deadlock),
            Access::Shared if self.exclusive => Err(Failure::Deadlock),
            Access::Shared if self.shared >= 2 * MAX_SHARED_HANDLERS => Err(Failure::TooManyCalls),
            Access::Shared => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn start(&mut self, access: Access) {
        match access {
            Access::Exclusive => self.exclusive = true,
            Access::Shared => self.shared += 1,
        }
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, access: Access) {
        match access {
            Access::Exclusive => self.exclusive = false,
            Access::Shared => self.shared -= 1,
        }
    }

    pub(super) fn count(&self) -> u32 {
        self.shared + u32::from(self.exclusive)
    }

    #[inline(always)]
    pub(super) fn is_idle(&self) -> bool {
        !self.exclusive && self.shared == 0
    }

    #[inline(always)]
    pub(super) fn has_exclusive(&self) -> bool {
        self.exclusive
    }

    /// Whether no further handler may start, whatever its access, until one of these has ended.
    #[inline(always)]
    pub(super) fn is_at_limit(&self) -> bool {
        self.shared >= MAX_SHARED_HANDLERS || self.unsent_results != 0
    }
}
