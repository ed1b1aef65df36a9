//! Asking another side for its facts.

use alloc::sync::Arc;
use core::future::poll_fn;
use core::task::{Poll, Waker};
use core::time::Duration;

use fastsgx_queue::{Listener, Source, Ticket};

use super::facts::{self, Facts};
use crate::protocol::command::{Command, DeadlockStep};
use crate::protocol::envelope::Envelope;
use crate::runtime::executor::timer::Timer;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{EnclaveId, Error, Result};

/// A side whose workers are all busy for this long is asked again later.
const TIMEOUT: Duration = Duration::from_secs(1);

struct Question {
    runtime: Arc<SideRuntime>,
    side: EnclaveId,
    /// Absent once the reply has been taken.
    ticket: Option<Ticket>,
    timer: Timer,
}

/// Adds the facts of `side` to `facts`.
pub(super) async fn add_facts_of(side: EnclaveId, facts: &mut Facts) -> Result<()> {
    let mut question = Question::send(&*ThreadContext::current()?, side)?;
    let reply = poll_fn(|context| {
        question.poll(context.waker()).transpose().map_or(Poll::Pending, Poll::Ready)
    });
    facts::decode(side, &reply.await?.store, facts)
}

impl Question {
    fn send(thread: &ThreadContext, side: EnclaveId) -> Result<Self> {
        let ticket = thread.reserve_cell()?;
        let request = Envelope {
            reply_to: Some(ticket).into(),
            ..Envelope::bare(Command::Deadlock(DeadlockStep::Report))
        };
        if let Err(fault) = thread.post_to_run_queue(side, request, Source::Nothing) {
            thread.unreserve_cell(ticket);
            return Err(thread.runtime.explain(fault, side));
        }
        Ok(Self {
            runtime: Arc::clone(&thread.runtime),
            side,
            ticket: Some(ticket),
            timer: Timer::default(),
        })
    }

    fn poll(&mut self, waker: &Waker) -> Result<Option<Encoded>> {
        let (shared, ticket) = (self.runtime.shared(), self.ticket.ok_or(Error::Corrupt)?);
        self.runtime.swap_waker(ticket.cell(), Some(waker.clone()));
        let listening = shared.listen(ticket, Listener::Task, self.side.get());
        if shared.is_answered(ticket) {
            let thread = ThreadContext::current()?;
            self.runtime.swap_waker(ticket.cell(), None);
            self.ticket = None;
            let mut reply = Encoded::empty();
            return thread.take_reply(ticket, reply.store.incoming()).map(|_| Some(reply));
        }
        listening.map_err(|fault| self.runtime.explain(fault, self.side))?;
        match self.timer.poll(&self.runtime, TIMEOUT, waker)? {
            true => Err(Error::TimedOut),
            false => Ok(None),
        }
    }
}

impl Drop for Question {
    fn drop(&mut self) {
        self.timer.cancel(&self.runtime);
        let Some(ticket) = self.ticket else { return };
        self.runtime.swap_waker(ticket.cell(), None);
        match self.runtime.shared().abandon(ticket) {
            true => self.runtime.return_cell(ticket.next()),
            false => self.runtime.quarantine_cell(ticket),
        }
    }
}
