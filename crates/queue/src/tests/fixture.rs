//! A region with one open side, and shorthands for using it.

use std::cell::Cell;
use std::sync::Arc;

use super::machine::Machine;
use crate::channel::segment::Segment;
use crate::channel::state::TAIL;
use crate::region::layout::{scaled, SEGMENT_CLASSES};
use crate::{
    ChannelId, Fault, Layout, Limits, Outgoing, Port, Select, Shared, Side, Source, ThreadRecord,
    Wait,
};

/// The channel of the fixture's side.
pub(super) const COMMON: ChannelId = ChannelId::of_side(0);

pub(super) struct Fixture {
    pub(super) side: Arc<Side>,
    pub(super) machine: Machine,
    records: Cell<usize>,
}

fn view(machine: &Machine, layout: &Layout) -> Shared {
    Shared::new(machine.region(), layout.clone(), Box::new(machine.clone())).unwrap()
}

impl Fixture {
    pub(super) fn new(capacity: usize) -> Self {
        Self::with_memory(capacity, scaled(16 << 20, 1536))
    }

    pub(super) fn with_memory(capacity: usize, memory: usize) -> Self {
        let payload = scaled(1 << 16, 64);
        let layout = Layout::new(Limits { memory, payload, capacity }).unwrap();
        let machine = Machine::new(layout.words());
        let side = Arc::new(Side::new(view(&machine, &layout), 0));
        side.shared().open(COMMON).unwrap();
        Self { side, machine, records: Cell::new(0) }
    }

    pub(super) fn shared(&self) -> &Shared {
        self.side.shared()
    }

    /// Opens another side, which records the blocks that it holds.
    #[cfg(not(loom))]
    pub(super) fn enclave(&self, id: u32) -> Arc<Side> {
        self.shared().open(ChannelId::of_side(id)).unwrap();
        Arc::new(Side::new(
            view(&self.machine, self.shared().layout()).tracking_held_blocks(id),
            id,
        ))
    }

    pub(super) fn record(&self) -> ThreadRecord {
        let record = ThreadRecord::new(self.records.replace(self.records.get() + 1));
        self.shared().prepare_record(record);
        record
    }

    pub(super) fn port_of(&self, side: &Arc<Side>) -> Port {
        let inbox = ChannelId::of_thread(self.record(), 1);
        self.shared().open(inbox).unwrap();
        Port::new(Arc::clone(side), inbox).unwrap()
    }

    pub(super) fn port(&self) -> Port {
        self.port_of(&self.side)
    }

    /// The segment at the tail of `channel`, as of its last lap.
    pub(super) fn tail(&self, channel: ChannelId) -> Segment {
        let shared = self.shared();
        let mut segment = shared.segment(shared.at(channel.word(TAIL)).load()).unwrap();
        shared.successor(&mut segment).unwrap();
        segment
    }

    /// Which lap that segment is in, counting from one.
    pub(super) fn lap(&self, channel: ChannelId) -> u32 {
        let segment = self.tail(channel);
        segment.limit() / segment.slots
    }

    /// The bytes of payload blocks that are not in a pool.
    pub(super) fn payload_bytes(&self) -> usize {
        self.shared().bytes_in_classes(SEGMENT_CLASSES)
    }
}

pub(super) fn with_id(id: u64) -> Select {
    Select { id: Some(id), ..Select::ANY }
}

/// A message's id, word and bytes.
pub(super) type Message = (u64, u64, Vec<u8>);

pub(super) fn outgoing((id, word, bytes): &mut Message) -> Outgoing<'_> {
    Outgoing { id: *id, word: *word, source: Source::Bytes(bytes) }
}

pub(super) trait Shorthand {
    fn try_send(&mut self, to: ChannelId, id: u64, word: u64) -> Result<(), Fault>;
    /// Receives a message, and returns its word.
    fn word(&mut self, select: Select, wait: Wait) -> Result<u64, Fault>;

    /// The words of all the messages that are ready.
    fn drain(&mut self) -> Vec<u64> {
        let next = || match self.word(Select::ANY, Wait::Never) {
            Err(Fault::Empty) => None,
            word => Some(word.unwrap()),
        };
        std::iter::from_fn(next).collect()
    }
}

impl Shorthand for Port {
    fn try_send(&mut self, to: ChannelId, id: u64, word: u64) -> Result<(), Fault> {
        self.send(to, Outgoing { id, word, source: Source::Nothing }, Wait::Never)
    }

    fn word(&mut self, select: Select, wait: Wait) -> Result<u64, Fault> {
        self.recv(&select, wait).map(|(header, _)| header.word)
    }
}
