//! A thread's access to every channel: what a worker is, underneath.

pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod wait;

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use crate::channel::entry::Entry;
use crate::channel::id::ChannelId;
use crate::channel::payload::Payload;
use crate::channel::receiver::Receiver;
use crate::channel::sender::Sender;
use crate::channel::side::Side;
use crate::fault::Fault;
use crate::memory::cache::Stock;
use crate::region::access::Offset;
use crate::region::shared::Shared;
use crate::region::thread::{Seat, COUNTERS, PORT_HAZARDS, SENDERS};
use crate::sync::Word;
use crate::wait::backoff::Spin;
use crate::wait::poll_delay::Lead;

/// One thread's means to send to any channel, and to receive from its inbox and its side's channel.
pub struct Port {
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: State,
}

/// Apart from the [`Shared`], so that a method can hold that as a plain reference throughout.
pub(crate) struct State {
    pub(crate) side: Arc<Side>,
    pub(crate) seat: Seat,
    /// Where `sent` and then `received` are published.
    counters: Offset,
    pub(crate) stock: Arc<Stock>,
    /// Once a stop has been seen, the host cannot take it back.
    stopped: Arc<Word>,
    /// Whether a send goes out even if the side has stopped.
    pub(crate) following_up: bool,

    senders: [Sender; SENDERS],
    /// The sender used last, and the one to give up next.
    last_sender: usize,
    spare_sender: usize,
    room_spin: Spin,
    sent: u64,

    pub(crate) inbox: Receiver,
    /// Messages from the inbox that a filter rejected, oldest first.
    inbox_aside: VecDeque<Entry>,
    pub(crate) common: Receiver,
    /// Whether the last message came from the side's channel.
    serving: bool,
    pub(crate) message_spin: Spin,
    received: u64,
    pub(crate) reply_spin: Spin,
    /// For a future, which may hold its executor up only for a few microseconds.
    pub(crate) brief_spin: Spin,
    pub(crate) reply_lead: Lead,
    pub(crate) call_lead: Lead,
    /// Whether the last thing sent was a call that wants a reply, or else the cell of a reply; until
    /// its sequel is first looked for.
    pub(crate) asked: bool,
    pub(crate) answered: Option<Offset>,

    /// Sends since the last receive, and receives since the last send. A run of either is a stream.
    pub(crate) send_run: u32,
    pub(crate) receive_run: u32,
}

impl Port {
    /// Takes the seat that `inbox` belongs to. The host has prepared it and opened the inbox, and
    /// vacates and closes them after the port is dropped.
    pub fn new(side: Arc<Side>, inbox: ChannelId) -> Result<Self, Fault> {
        let common = side.channel();
        Self::numbered(0, side, inbox, common)
    }

    /// The seat's second port, for calls. It takes from `common` with [`take`](Self::take).
    pub fn for_calls(side: Arc<Side>, inbox: ChannelId, common: ChannelId) -> Result<Self, Fault> {
        Self::numbered(1, side, inbox, common)
    }

    fn numbered(
        number: usize,
        side: Arc<Side>,
        inbox: ChannelId,
        common: ChannelId,
    ) -> Result<Self, Fault> {
        let (shared, seat) = (Arc::clone(&side.shared), inbox.seat());
        let hazard = |i| seat.word(number * PORT_HAZARDS + i);
        let state = State {
            seat,
            counters: seat.word(COUNTERS[number]),
            stock: Arc::new(Stock::new(Arc::clone(&shared))),
            stopped: Arc::default(),
            following_up: false,
            senders: core::array::from_fn(|i| Sender::new(hazard(i), inbox)),
            last_sender: 0,
            spare_sender: 0,
            room_spin: Spin::new(),
            sent: 0,
            inbox: Receiver::new(&shared, hazard(SENDERS), inbox)?,
            inbox_aside: VecDeque::new(),
            common: Receiver::new(&shared, hazard(SENDERS + 1), common)?,
            serving: false,
            message_spin: Spin::new(),
            received: 0,
            reply_spin: Spin::new(),
            brief_spin: Spin::up_to(128),
            reply_lead: Lead::default(),
            call_lead: Lead::default(),
            asked: false,
            answered: None,
            send_run: 0,
            receive_run: 0,
            side,
        };
        Ok(Self { shared, state })
    }

    /// Makes a stop that either of a thread's two ports sees hold for both.
    pub fn share_stop(&mut self, other: &Self) {
        self.state.stopped = Arc::clone(&other.state.stopped);
    }

    /// The side that this thread belongs to.
    pub fn side(&self) -> &Side {
        &self.state.side
    }

    /// The channel that reaches this thread alone.
    pub fn inbox(&self) -> ChannelId {
        self.state.inbox.channel
    }

    /// Whether this thread or its side has been told to stop.
    pub fn is_stopped(&mut self) -> bool {
        self.state.check_stop(&self.shared).is_err()
    }

    /// An empty payload with room for at least `capacity` bytes.
    pub fn payload(&self, capacity: usize) -> Result<Payload, Fault> {
        Payload::with_capacity(&self.state.stock, capacity)
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn check_stop(&mut self, shared: &Shared) -> Result<(), Fault> {
        if self.stopped.load() != 0 || shared.is_told_to_stop(self.seat) || self.side.is_stopped() {
            self.stopped.store(1);
            return Err(Fault::Stopped);
        }
        Ok(())
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        self.state.inbox_aside.iter().for_each(|entry| self.shared.discard(entry));
    }
}
