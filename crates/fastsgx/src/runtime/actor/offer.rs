//! Running a call that is offered in a lane, and so is in no mailbox.
//!
//! The protocol is in `calls/lane.rs` of `fastsgx-queue`. The queue's `tests/models/scheduling.rs` imitates
//! this file. Change the two together.

use alloc::sync::Arc;

use fastsgx_queue::Offer;

use super::receive::TakenMessage;
use super::Actor;
use crate::protocol::command::Command;
use crate::protocol::envelope::Envelope;
use crate::runtime::thread::ThreadContext;

impl Actor {
    /// Runs the offered call until it ends or suspends, if it may start now and would overtake no other.
    /// `is_current` says whether this worker is serving the actor's mailbox. Returns whether it must serve
    /// that, or `leave` it, even if not.
    #[inline(always)]
    pub(crate) fn run_offer(
        self: &Arc<Self>,
        thread: &ThreadContext,
        offer: &Offer,
        is_current: bool,
    ) -> bool {
        let header = offer.header();
        let envelope = Envelope::from_header(&header);
        let (method, access) = match Command::plain_call(envelope) {
            Some(method) => self.find_method(method),
            None => (None, envelope.control.access()),
        };
        let is_call = method.is_some() || envelope.control.link().is_some();
        let mut state = self.state(thread);
        if !is_call || !state.is_free(thread, access) {
            drop(state);
            thread.port.borrow_mut().decline(offer);
            return false;
        }
        let Some(taken) = thread.port.borrow_mut().accept(offer) else { return false };
        let needs_worker = is_current && state.before_handler(thread, access);
        let message = TakenMessage { taken, method, access };
        match self.start_message(thread, state, message, needs_worker) {
            Some(mut state) if is_current => {
                state.mailbox.cover_next(thread.runtime.shared());
                true
            }
            Some(mut state) => state.needs_look(thread),
            None => true,
        }
    }
}
