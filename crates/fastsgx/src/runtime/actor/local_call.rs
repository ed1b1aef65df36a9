//! Calls that do not simply lie in the mailbox: those over a link, those passed on with an attested
//! caller, and those that come back to an actor along their own chain.

use alloc::collections::VecDeque;
use alloc::sync::Arc;

use fastsgx_queue::Source;

use super::lifecycle::Phase;
use super::{Actor, Desk, MOST_SHARED};
use crate::link::Voucher;
use crate::protocol::envelope::{Envelope, Errand, Path};
use crate::runtime::cpu::ATTESTS;
use crate::runtime::executor::runner::Frame;
use crate::runtime::reply::Asker;
use crate::runtime::thread::Thread;
use crate::wire::Encoded;
use crate::{link, EnclaveId, Error, Failure, Result};

/// A whole call, in this side's own memory.
pub(crate) struct Visitor {
    pub(crate) caller: EnclaveId,
    pub(crate) asker: Asker,
    /// The method's id.
    pub(crate) method: u64,
    pub(crate) path: Path,
    pub(crate) arguments: Encoded,
}

impl Visitor {
    fn enter(self, thread: &Thread, frame: &mut Frame) -> Result<()> {
        (frame.caller, frame.asker, frame.path) = (Some(self.caller), self.asker, self.path);
        thread.arguments.replace(self.arguments);
        frame.asker.voucher.iter().try_for_each(Voucher::check)
    }
}

impl Actor {
    /// Whether a message that is no plain call needs the actor to itself.
    #[inline]
    pub(super) fn wants_to_be_alone(
        &self,
        envelope: Envelope,
        referrals: &VecDeque<Visitor>,
    ) -> bool {
        match envelope.errand() {
            _ if envelope.is_linked() => link::is_exclusive(envelope),
            Some(Errand::Referral) => {
                referrals.front().is_some_and(|next| self.method(next.method).1)
            }
            _ => false,
        }
    }

    /// Makes a call of such a message, which was admitted as `exclusive` or not, and returns its
    /// method's place.
    #[inline(never)]
    pub(super) fn unwrap(
        &self,
        thread: &Thread,
        desk: &mut Desk,
        envelope: Envelope,
        exclusive: bool,
        frame: &mut Frame,
    ) -> Result<Option<usize>> {
        const UNDECODABLE: Error = Error::failed(Failure::Undecodable);
        let id = match envelope.errand().filter(|_| ATTESTS).ok_or(UNDECODABLE)? {
            Errand::Call if envelope.is_linked() => {
                let arguments = &mut thread.arguments.borrow_mut();
                let (id, voucher) =
                    link::open(thread, Some(self.mailbox), envelope, arguments, &frame.path)?;
                frame.asker.voucher = Some(voucher);
                id
            }
            Errand::Referral if !envelope.is_linked() => {
                let visitor = desk.referrals.pop_front().ok_or(UNDECODABLE)?;
                let id = visitor.method;
                visitor.enter(thread, frame)?;
                id
            }
            Errand::Unlink if !envelope.is_linked() => {
                thread.node.forget_link(envelope.subject());
                return Ok(None);
            }
            _ => return Err(UNDECODABLE),
        };
        match self.method(id) {
            (Some(place), alone) if alone == exclusive => Ok(Some(place)),
            _ => Err(Error::failed(Failure::Mismatch)),
        }
    }

    /// Starts a `&self` call that one of this actor's own running handlers awaits, ahead of the rest.
    pub(crate) fn reenter(self: &Arc<Self>, thread: &Thread, visitor: Visitor) {
        let (method, exclusive) = self.method(visitor.method);
        let mut desk = self.desk(thread);
        let refusal = match desk.shared_running {
            _ if desk.phase != Phase::Serving => Failure::Stopped,
            _ if exclusive || desk.exclusive_running => Failure::Deadlock,
            running if running >= 2 * MOST_SHARED => Failure::TooManyCalls,
            _ => {
                let runner = desk.begin(thread, false);
                drop(desk);
                let method = method.ok_or(Error::failed(Failure::Mismatch)).map(Some);
                let Some(mut runner) = runner else {
                    return drop(self.pass_over(thread, visitor.asker, None, false, method));
                };
                let method = visitor.enter(thread, runner.frame()).and(method);
                return drop(self.run(thread, runner, false, method));
            }
        };
        drop(desk);
        visitor.asker.answer(thread, Err(Error::failed(refusal)));
    }

    /// Queues the call that `make` gives, unless there is no room. The host sees only a marker, and
    /// whatever it does with the markers, the calls start once each and in order.
    pub(crate) fn refer(&self, thread: &Thread, make: impl FnOnce() -> Visitor) -> Result<()> {
        let (side, shared) = (thread.node.id(), thread.node.shared());
        let (mut desk, mut port) = (self.desk(thread), thread.port.borrow_mut());
        if desk.sealed || desk.phase == Phase::Gone {
            return Err(Error::failed(Failure::Stopped));
        }
        if desk.referrals.len() >= shared.layout().limits().capacity.min(MOST_REFERRALS) {
            return Err(Error::Full(side.into()));
        }
        desk.referrals.try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        let marker = [0, 0, Errand::Referral.word(0, 0)];
        let position = port.force_send(self.mailbox, marker, Source::Nothing);
        let position = position.map_err(|fault| thread.node.explain(fault, side))?;
        desk.referrals.push_back(make());
        drop((desk, port));
        thread.get_attention(side, self.mailbox, position, false);
        Ok(())
    }
}

/// The host chooses a channel's capacity, and these take trusted memory.
const MOST_REFERRALS: usize = 1024;
