//! A thread's access to every channel. The public `Worker` is a wrapper around a port.

pub(crate) mod lanes;
pub(crate) mod receive;
pub(crate) mod send;
pub(crate) mod wait;
pub(crate) mod waiter;

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use self::lanes::Lanes;
use crate::channel::admission::{Admission, Charge};
use crate::channel::entry::{Entry, ReplyTo};
use crate::channel::id::ChannelId;
use crate::channel::payload::{Payload, SecondLine};
use crate::channel::receiver::Receiver;
use crate::channel::sender::Sender;
use crate::channel::side::Side;
use crate::channel::wait_list::WaitList;
use crate::fault::Fault;
use crate::memory::cache::BlockCache;
use crate::region::access::Offset;
use crate::region::layout::LINE;
use crate::region::shared::Shared;
use crate::region::thread::{ThreadRecord, COUNTERS, PORT_HAZARDS, SENDERS};
use crate::sync::Word;
use crate::wait::backoff::Backoff;
use crate::wait::poll_delay::PollDelay;

/// One thread's means to send to any channel, and to receive from its inbox and its side's channel.
pub struct Port {
    pub(crate) shared: Arc<Shared>,
    pub(crate) state: State,
}

/// All of a port but its [`Shared`], so that a method can borrow that while it changes this.
pub(crate) struct State {
    pub(crate) side: Arc<Side>,
    pub(crate) record: ThreadRecord,
    /// Where `sent` and then `received` are published.
    counters: Offset,
    pub(crate) cache: Arc<BlockCache>,
    /// Once a stop has been seen, the host cannot take it back.
    stopped: Arc<Word>,
    /// Whether a send goes out even if the side has stopped.
    pub(crate) following_up: bool,

    senders: [Sender; SENDERS],
    /// The sender used last, and the one to give up next.
    last_sender: usize,
    spare_sender: usize,
    pub(crate) admission: Admission,
    pub(crate) room_backoff: Backoff,
    sent: u64,

    pub(crate) inbox: Receiver,
    /// Messages from the inbox that a filter rejected, oldest first.
    inbox_set_aside: VecDeque<Entry>,
    /// The channel that it shares with other threads: its side's channel, or its run queue.
    pub(crate) common: Receiver,
    /// Whether the last message came from the side's channel.
    serving: bool,
    pub(crate) message_backoff: Backoff,
    received: u64,
    pub(crate) reply_backoff: Backoff,
    /// For a future, which may hold its executor up only for a few microseconds.
    pub(crate) brief_backoff: Backoff,
    pub(crate) reply_delay: PollDelay,
    pub(crate) call_delay: PollDelay,
    /// Whether the last send was a call whose reply has not been polled for yet.
    pub(crate) sent_call: bool,
    /// The cell of the last reply sent, until the next call is first polled for.
    pub(crate) last_reply_cell: Option<Offset>,
    pub(crate) lanes: Lanes,
    /// A copy of the second line of the last offer that had one.
    pub(crate) second_line: SecondLine,
    /// The ticket of a call that is to ask for a lane, if it goes to a mailbox.
    pub(crate) asks_for_lane: ReplyTo,

    /// Sends since the last receive, and receives since the last send. A run of either is a stream.
    pub(crate) send_run: u32,
    pub(crate) receive_run: u32,
}

/// Which of a thread's two ports this is. Each has its own hazard pointers and counters.
#[derive(Clone, Copy)]
pub(crate) enum PortKind {
    Messages,
    Calls,
}

impl Port {
    /// The port of the thread that `inbox` belongs to. The host must have prepared the thread's
    /// record and opened the inbox. It clears the one and closes the other after the port is
    /// dropped.
    pub fn new(side: Arc<Side>, inbox: ChannelId) -> Result<Self, Fault> {
        let common = side.channel();
        Self::of_kind(PortKind::Messages, side, inbox, common)
    }

    /// The thread's second port, for calls. It takes from `common` with [`take`](Self::take).
    pub fn for_calls(side: Arc<Side>, inbox: ChannelId, common: ChannelId) -> Result<Self, Fault> {
        Self::of_kind(PortKind::Calls, side, inbox, common)
    }

    pub(crate) fn of_kind(
        kind: PortKind,
        side: Arc<Side>,
        inbox: ChannelId,
        common: ChannelId,
    ) -> Result<Self, Fault> {
        let (shared, record) = (Arc::clone(&side.shared), inbox.thread_record());
        let hazard = |i| record.word(kind as usize * PORT_HAZARDS + i);
        let state = State {
            record,
            counters: record.word(COUNTERS[kind as usize]),
            cache: Arc::new(BlockCache::new(Arc::clone(&shared))),
            stopped: Arc::default(),
            following_up: false,
            senders: core::array::from_fn(|i| Sender::new(hazard(i), inbox)),
            last_sender: 0,
            spare_sender: 0,
            admission: Admission { runs_handlers: common.is_run_queue(), ..Admission::default() },
            room_backoff: Backoff::new(),
            sent: 0,
            inbox: Receiver::new(&shared, hazard(SENDERS), inbox)?,
            inbox_set_aside: VecDeque::new(),
            common: Receiver::new(&shared, hazard(SENDERS + 1), common)?,
            serving: false,
            message_backoff: Backoff::new(),
            received: 0,
            reply_backoff: Backoff::new(),
            brief_backoff: Backoff::up_to(128),
            reply_delay: PollDelay::default(),
            call_delay: PollDelay::default(),
            sent_call: false,
            last_reply_cell: None,
            lanes: Lanes::default(),
            second_line: [0; 8 * LINE],
            asks_for_lane: ReplyTo::NOBODY,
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
        self.payload_within(capacity, self.shared.layout.limits().memory)
    }

    /// As [`payload`](Self::payload), for bytes that may not be sent for some time. It leaves a quarter
    /// of the region to those that are.
    pub fn spare_payload(&self, capacity: usize) -> Result<Payload, Fault> {
        self.payload_within(capacity, self.shared.layout.limits().memory / 4 * 3)
    }

    #[inline]
    fn payload_within(&self, capacity: usize, ceiling: usize) -> Result<Payload, Fault> {
        let cache = &self.state.cache;
        Payload::with_capacity(cache, capacity, Charge::default(), || cache.take(capacity, ceiling))
    }

    /// As [`payload`](Self::payload), for bytes that are about to join the backlog of `list`. Fails
    /// with `Full`, as a send does, if they must wait.
    pub fn payload_for(&mut self, list: WaitList, capacity: usize) -> Result<Payload, Fault> {
        let State { cache, admission, .. } = &mut self.state;
        let take = || admission.take_block(cache, list, capacity);
        Payload::with_capacity(cache, capacity, Charge::to(list), take)
    }
}

impl State {
    #[inline(always)]
    pub(crate) fn check_stop(&mut self, shared: &Shared) -> Result<(), Fault> {
        if self.stopped.load() != 0 || shared.is_told_to_stop(self.record) || self.side.is_stopped()
        {
            self.stopped.store(1);
            return Err(Fault::Stopped);
        }
        Ok(())
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        let state = &self.state;
        state.inbox_set_aside.iter().for_each(|entry| state.side.discard_unreceived(entry));
    }
}
