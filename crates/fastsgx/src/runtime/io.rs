//! Delivering the host's I/O messages to the extension that asked for them.

use alloc::sync::{Arc, Weak};

use fastsgx_queue::{Header, Outgoing, Payload, Source};

use super::side::SideRuntime;
use crate::protocol::envelope::Opcode;
use crate::Buffer;

/// One message. **The host can read all of it, and can forge all of it.**
#[derive(Debug, Default)]
pub struct IoMessage {
    /// What it is about.
    pub id: u64,
    /// A small value.
    pub word: u32,
    /// Its bytes, which are passed where they lie.
    pub bytes: Buffer,
}

impl IoMessage {
    pub(crate) fn outgoing(&mut self) -> Outgoing<'_> {
        let word = Opcode::IoMessage.word(self.word as usize, 0);
        Outgoing { id: self.id, word, source: Source::Payload(&mut self.bytes.0) }
    }
}

/// The one extension of an enclave that takes parcels. Both hooks run on a worker, between polls.
pub trait IoReceiver: Send + Sync {
    /// Takes a parcel. Several workers may be in here at once, so parcels have no order.
    fn receive(self: Arc<Self>, parcel: IoMessage);

    /// Runs after [`IoSender::remind`], or whenever the host likes.
    fn reminded(self: Arc<Self>);
}

#[derive(Default)]
pub(crate) struct Registered(pub(crate) spin::Once<Weak<dyn IoReceiver>>);

/// Hands a message from the run queue to the addressee, if there is one.
pub(crate) fn deliver(runtime: &SideRuntime, header: Header, bytes: Payload) {
    let registered = runtime.locals.find::<Registered>();
    let Some(receiver) = registered.and_then(|it| it.0.get()?.upgrade()) else { return };
    match header.side == runtime.id().get() {
        true => receiver.reminded(),
        false => receiver.receive(IoMessage {
            id: header.id,
            word: header.word as u32,
            bytes: Buffer(bytes),
        }),
    }
}
