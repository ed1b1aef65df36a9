//! Delivering the host's I/O messages to `fastsgx-io`.

use alloc::sync::{Arc, Weak};

use fastsgx_queue::{Outgoing, Source};

use crate::once::register_once;
use crate::protocol::command::Command;
use crate::protocol::envelope::Envelope;
use crate::runtime::request::IncomingRequest;
use crate::runtime::side::SideRuntime;
use crate::{Buffer, Result};

/// One message between `fastsgx-io` and the host's I/O thread. **The host can read and forge all of it.**
#[derive(Debug, Default)]
pub struct IoMessage {
    /// What it is about.
    pub id: u64,
    /// A small value.
    pub word: u32,
    /// Its bytes, which are passed without a copy.
    pub bytes: Buffer,
}

impl IoMessage {
    /// This message, for a port to send.
    pub fn outgoing(&mut self) -> Outgoing<'_> {
        let Envelope { subject, control, .. } =
            Envelope::bare(Command::Io { id: self.id, word: self.word });
        Outgoing { id: subject, word: control.raw(), source: Source::Payload(&mut self.bytes.0) }
    }
}

/// What takes an enclave's I/O messages. Both methods run on a worker, between polls.
pub trait IoReceiver: Send + Sync {
    /// Takes a message. Several workers may be in here at once, so messages have no order.
    fn receive(self: Arc<Self>, message: IoMessage);

    /// Runs after `IoSender::remind`, or whenever the host likes.
    fn reminded(self: Arc<Self>);
}

impl SideRuntime {
    /// Sends the side's I/O messages to `receiver`. Fails if it has a receiver already.
    pub(crate) fn set_io_receiver(&self, receiver: Weak<dyn IoReceiver>) -> Result<()> {
        register_once(&self.hooks.io_receiver, receiver)
    }

    /// Sends what has been written and is still queued, as a worker leaves. It may be the last.
    pub(crate) fn flush_io(&self) {
        let receiver = self.hooks.io_receiver.get().and_then(Weak::upgrade);
        receiver.filter(|_| !self.side.is_stopped()).into_iter().for_each(IoReceiver::reminded);
    }

    /// Hands a `Command::Io` to the receiver, if there is one. One from this side itself is a reminder.
    pub(crate) fn deliver_io(&self, id: u64, word: u32, request: &mut IncomingRequest) {
        let Some(receiver) = self.hooks.io_receiver.get().and_then(Weak::upgrade) else { return };
        if request.caller == self.id() {
            return receiver.reminded();
        }
        let payload = core::mem::take(request.arguments.store.incoming()).into_payload();
        let bytes = Buffer(payload.unwrap_or_default());
        receiver.receive(IoMessage { id, word, bytes });
    }
}
