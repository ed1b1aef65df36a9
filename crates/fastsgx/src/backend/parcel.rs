//! Parcels: messages between an extension in an enclave and a host thread that serves it. Not a
//! stable interface.
//!
//! They go out to that thread's inbox, and come in through the enclave's run queue. So no other thread
//! handles them on the way, and unlike calls they still arrive while the enclave is being unloaded.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::ops::DerefMut;
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Deadline, Fault, Source, Wait};

use crate::lock::Lock;
use crate::protocol::envelope::Opcode;
use crate::runtime::io::Registered;
pub use crate::runtime::io::{IoMessage, IoReceiver};
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::{Role, ThreadContext};
use crate::runtime::worker::{Message, Worker};
use crate::{Address, BatchError, EnclaveId, Filter, Result};

/// An enclave's end, with the state that its threads share.
pub struct IoSender<T> {
    runtime: Arc<SideRuntime>,
    registered: Arc<Registered>,
    state: Lock<T>,
}

impl<T> IoSender<T> {
    /// The end of the side that this thread is a worker of.
    pub fn new(state: T) -> Result<Self> {
        let runtime = Arc::clone(&ThreadContext::worker()?.runtime);
        Ok(Self { registered: runtime.locals.try_get()?, runtime, state: Lock::new(state) })
    }

    /// Sends the side's parcels to `receiver`, unless it has one already.
    pub fn register(&self, receiver: Weak<dyn IoReceiver>) {
        self.registered.0.call_once(|| receiver);
    }

    /// The state, under a lock that suits only short work.
    #[inline]
    pub fn lock(&self) -> impl DerefMut<Target = T> + '_ {
        self.state.lock(self.runtime.shared())
    }

    /// The most bytes in one parcel.
    pub fn most_bytes(&self) -> usize {
        self.runtime.shared().layout().limits().payload
    }

    /// Whether this thread can send.
    #[inline]
    pub fn is_at_hand(&self) -> bool {
        ThreadContext::with(&self.runtime, |_| Ok(())).is_ok()
    }

    /// Makes an unload wait, up to its deadline, for as long as the result lives.
    pub fn unfinished(&self) -> Unfinished {
        self.runtime.suspended.fetch_add(1, SeqCst);
        Unfinished(Arc::downgrade(&self.runtime))
    }

    /// Has the addressee [`reminded`](Addressee::reminded) after what is now in the run queue. If that
    /// is nothing, this worker does so when the running handler or task next suspends.
    pub fn remind(&self) -> Result<()> {
        let side = self.runtime.id();
        ThreadContext::with(&self.runtime, |thread| {
            let mut port = thread.port.borrow_mut();
            if thread.role == Role::Handlers {
                port.answer_for_next();
            }
            let (words, timer) =
                ([0, 0, Opcode::IoMessage.word(0, 0)], &mut Deadline::new(Wait::Never));
            let posted = port.post(ChannelId::run_queue(side.get()), words, Source::Nothing, timer);
            posted.map(drop).map_err(|fault| self.runtime.explain(fault, side))
        })
    }

    /// Sends as many of `messages` to a [`IoEndpoint`] as fit, in order.
    pub fn send(&self, to: Address, messages: &mut [IoMessage]) -> Result<(), BatchError> {
        let sent = ThreadContext::with(&self.runtime, |thread| {
            let mut port = thread.port.borrow_mut();
            let sent = port.send_batch(to.channel, messages, IoMessage::outgoing, Wait::Never);
            Ok(sent.map_err(|(sent, fault)| (sent, thread.unless_retired(fault))))
        });
        sent.map_err(|error| BatchError { sent: 0, error })?.map_err(|(sent, fault)| BatchError {
            sent,
            error: self.runtime.explain(fault, to.enclave),
        })
    }
}

/// Counts as a suspended handler.
pub struct Unfinished(Weak<SideRuntime>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.upgrade().map(|runtime| runtime.suspended.fetch_sub(1, SeqCst));
    }
}

/// The host's end, for one enclave.
pub struct IoEndpoint {
    worker: Worker,
    enclave: EnclaveId,
    taken: Vec<Message>,
}

impl IoEndpoint {
    /// Makes `worker`, which is the host's, the courier of `enclave`.
    pub fn new(worker: Worker, enclave: EnclaveId) -> Self {
        Self { worker, enclave, taken: Vec::new() }
    }

    /// The worker, for its address and for buffers.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// The most bytes in one parcel.
    pub fn most_bytes(&self) -> usize {
        self.worker.runtime.shared().layout().limits().payload
    }

    /// Whether the enclave has ended. Whatever it sent can still be taken.
    pub fn has_ended(&self) -> bool {
        self.worker.runtime.shared().has_ended(ChannelId::of_side(self.enclave.get()))
    }

    /// Makes every later send to this courier fail.
    pub fn refuse_more(&self) {
        self.worker.runtime.shared().end(self.worker.port.inbox());
    }

    /// Appends up to `limit` waiting parcels to `out`, and drops any message from another side.
    /// Returns whether there was any of either.
    pub fn take(&mut self, out: &mut Vec<IoMessage>, limit: usize) -> bool {
        let any = self.worker.try_recv_batch(Filter::ANY.direct(), &mut self.taken, limit).is_ok();
        let ours = self.taken.drain(..).filter(|message| message.from.enclave == self.enclave);
        out.extend(ours.map(|Message { id, word, bytes, .. }| IoMessage {
            id,
            word: word as u32,
            bytes,
        }));
        any
    }

    /// Sends `messages` in order, with one wake for many. Those that were not sent stay.
    pub fn send(&mut self, messages: &mut Vec<IoMessage>) -> Result<()> {
        let (port, run_queue) = (&mut self.worker.port, ChannelId::run_queue(self.enclave.get()));
        let sent = port.send_batch(run_queue, messages, IoMessage::outgoing, Wait::Never);
        messages.drain(..sent.map_or_else(|(sent, _)| sent, |()| messages.len()));
        let runtime = &self.worker.runtime;
        if runtime.shared().idle_workers(self.enclave.get()) == 0 {
            runtime.shared().call_monitor();
        }
        sent.map_err(|(_, fault): (_, Fault)| runtime.explain(fault, self.enclave))
    }

    /// After a [`take`](Self::take) that found nothing: waits for a parcel, for the enclave's end,
    /// or until `elsewhere` has found something. It is told whether it should block, and must then
    /// return when the worker's bell is rung.
    pub fn wait(&mut self, elsewhere: impl FnMut(bool) -> bool) {
        self.worker.port.wait_here_or(ChannelId::of_side(self.enclave.get()), elsewhere);
    }

    /// The number of the word that is woken to end a sleep of the worker.
    pub fn bell(&self) -> usize {
        self.worker.port.inbox().seat().bell()
    }
}
