//! What `fastsgx-io` needs to exchange messages with the host thread that serves it.
//!
//! Requests go straight to that thread's inbox, and answers come back through the enclave's run queue. So no
//! other thread handles them on the way. Unlike calls, they still arrive while the enclave is being unloaded.

use alloc::sync::{Arc, Weak};
use core::ops::DerefMut;

use fastsgx_queue::{ChannelId, Deadline, Source, Wait};

use crate::lock::Lock;
use crate::protocol::command::Command;
use crate::protocol::envelope::Envelope;
pub use crate::runtime::hooks::io::{IoMessage, IoReceiver};
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::{Role, ThreadContext};
pub use crate::runtime::unfinished::Unfinished;
use crate::{Address, BatchError, Result};

/// An enclave's end, with the state that its threads share.
pub struct IoSender<T> {
    runtime: Arc<SideRuntime>,

    state: Lock<T>,
}

impl<T> IoSender<T> {
    /// The end of the side that this thread is a worker of.
    pub fn new(state: T) -> Result<Self> {
        let runtime = Arc::clone(&ThreadContext::worker()?.runtime);
        Ok(Self { runtime, state: Lock::new(state) })
    }

    /// Sends the side's I/O messages to `receiver`. Fails if it has one already.
    pub fn register(&self, receiver: Weak<dyn IoReceiver>) -> Result<()> {
        self.runtime.set_io_receiver(receiver)
    }

    /// The state, under a lock that suits only short work.
    #[inline]
    pub fn lock(&self) -> impl DerefMut<Target = T> + '_ {
        self.state.lock(self.runtime.shared())
    }

    /// The most bytes in one message.
    pub fn max_bytes(&self) -> usize {
        self.runtime.shared().layout().limits().payload
    }

    /// Whether this thread can send.
    #[inline]
    pub fn can_send(&self) -> bool {
        ThreadContext::with(&self.runtime, |_| Ok(())).is_ok()
    }

    /// Makes an unload wait for as long as the result lives.
    pub fn unfinished(&self) -> Unfinished {
        Unfinished::new(&self.runtime.side)
    }

    /// Has [`IoReceiver::reminded`] run after what is now in the run queue. If that
    /// is nothing, this worker does so when the running handler or task next suspends.
    pub fn remind(&self) -> Result<()> {
        let side = self.runtime.id();
        ThreadContext::with(&self.runtime, |thread| {
            let mut port = thread.port.borrow_mut();
            if thread.role == Role::Handlers {
                port.watch_next();
            }
            let words = Envelope::bare(Command::Io { id: 0, word: 0 }).to_words();
            let deadline = &mut Deadline::new(Wait::Never);
            let posted =
                port.post(ChannelId::run_queue(side.get()), words, Source::Nothing, deadline);
            posted.map(drop).map_err(|fault| self.runtime.explain(fault, side))
        })
    }

    /// Sends as many of `messages` to the host's thread as fit, in order.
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
