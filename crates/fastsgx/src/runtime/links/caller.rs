//! The end of a link that a handle holds, and how requests go out over it.

use alloc::sync::Arc;

use fastsgx_queue::{Fault, Payload, Source};

use crate::link::{Ciphertext, Link, OutgoingRequest, Serial};
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{Error, Result};

/// The calling end of a link. Dropping it has the other end forget the link.
pub struct CallerLink {
    pub(crate) link: Link,
    /// The side that holds this end.
    pub(crate) runtime: Arc<SideRuntime>,
}

impl CallerLink {
    /// Encrypts and sends a request, even if its mailbox is full. Returns its serial, and its position in
    /// its channel. If it cannot be queued, `explain` gives the error. `allocate` gives room in the region.
    /// If that fails, the arguments and the link are as they were.
    #[inline(always)]
    pub(crate) fn send(
        &self,
        thread: &ThreadContext,
        request: OutgoingRequest<'_>,
        arguments: &mut Encoded,
        allocate: impl FnOnce(usize) -> Result<Payload>,
        explain: impl FnOnce(Fault) -> Error,
    ) -> Result<(Serial, u32)> {
        let destination = request.destination;
        let post = |envelope: Envelope, ciphertext: &mut Ciphertext| {
            let source = Source::Payload(ciphertext.payload());
            let posted = match destination {
                Destination::Mailbox(mailbox) => {
                    thread.port.borrow_mut().force_send(mailbox, envelope.to_words(), source)
                }
                Destination::RunQueue => thread.post_to_run_queue(self.link.side, envelope, source),
            };
            posted.map_err(explain)
        };
        let reserve = |payload: &mut Payload, capacity| thread.reserve(payload, capacity, allocate);
        self.link.send_request(thread.runtime.shared(), request, arguments, reserve, post)
    }
}

impl Drop for CallerLink {
    fn drop(&mut self) {
        let unlink = Command::Unlink { link: self.link.id };
        let _ =
            ThreadContext::with(&self.runtime, |thread| Ok(thread.post(self.link.side, unlink)));
    }
}
