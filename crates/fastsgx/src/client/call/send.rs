//! Getting a call to its actor.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx_queue::{ChannelId, Deadline, Fault, Source, Ticket, Wait};

use super::{RawCall, Route, Sent, Stage, MISUSED};
use crate::link::OutgoingRequest;
use crate::protocol::envelope::{CallChain, Opcode};
use crate::runtime::thread::{Role, ThreadContext};
use crate::{Error, Failure, Result};

/// How a call is sent.
pub(super) struct SendOptions<'a> {
    /// Where the reply goes.
    pub(super) ticket: Option<Ticket>,
    /// The handlers that will await it. Sending adds to it.
    pub(super) chain: Option<&'a mut CallChain>,
    pub(super) timer: &'a mut Deadline,
    /// Whether this thread may serve it itself.
    pub(super) may_fall_back: bool,
}

impl RawCall {
    #[inline]
    pub(super) fn start(&mut self, thread: &ThreadContext, wait: Wait) -> Result<()> {
        match self.stage {
            Stage::Sent(_) => Ok(()),
            _ => self.unless_blocking(thread, wait, |this, timer| {
                this.send_for_reply(thread, timer, false).map(drop)
            }),
        }
    }

    #[inline(never)]
    pub(super) fn tell(&mut self, thread: &ThreadContext, wait: Wait) -> Result<()> {
        self.unless_blocking(thread, wait, |this, timer| {
            this.send(
                thread,
                SendOptions { ticket: None, chain: None, timer, may_fall_back: false },
            )
            .map(drop)
        })
    }

    /// A handler may use a blocking form for as long as it need not block.
    #[inline(always)]
    fn unless_blocking(
        &mut self,
        thread: &ThreadContext,
        wait: Wait,
        send: impl FnOnce(&mut Self, &mut Deadline) -> Result<()>,
    ) -> Result<()> {
        let forbidden = thread.role == Role::Handlers && wait != Wait::Never;
        match send(self, &mut Deadline::new(if forbidden { Wait::Never } else { wait })) {
            Err(Error::Full(_)) if forbidden => Err(Error::failed(Failure::WouldBlock)),
            result => result,
        }
    }

    #[inline(always)]
    pub(super) fn send_for_reply(
        &mut self,
        thread: &ThreadContext,
        timer: &mut Deadline,
        may_fall_back: bool,
    ) -> Result<Sent> {
        let mut chain = None;
        if let Some(handler) = &*thread.handler.borrow() {
            match self.link() {
                Some(_) => handler.trace_for_link(chain.insert(CallChain::default())),
                None => handler.trace(chain.insert(CallChain::default())),
            }
        }
        let (ticket, chain) = (thread.reserve_cell()?, chain.as_mut());
        match self.send(thread, SendOptions { ticket: Some(ticket), chain, timer, may_fall_back }) {
            Ok((position, serial)) => {
                let sent = Sent { ticket, position, serial, listening: false };
                self.stage = Stage::Sent(sent);
                Ok(sent)
            }
            Err(error) => {
                thread.unreserve_cell(ticket);
                Err(error)
            }
        }
    }

    /// Sends the call. Returns its position in the mailbox, if it went there, and its serial.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        thread: &ThreadContext,
        mut options: SendOptions<'_>,
    ) -> Result<(Option<u32>, u64)> {
        if !thread.runtime.shared().is_open(ChannelId::of_side(self.side.get())) {
            self.check_unloading(thread, options.chain.as_deref())?;
        }
        let Stage::Unsent = self.stage else { return Err(MISUSED) };
        let (position, serial) = match (self.route, &options.chain) {
            (Route::Mailbox(mailbox, method), None) if !self.secret => {
                let from = options.ticket.map_or(0, Ticket::raw);
                let words = [from, method.id, Opcode::Call.word(self.bytes.head_len, 0)];
                let source = Source::Payload(thread.share(&mut self.bytes.store, &[])?);
                let position = thread.port.borrow_mut().post(mailbox, words, source, options.timer);
                (Some(position.map_err(|fault| self.explain_send(thread, fault))?), 0)
            }
            _ => self.send_with_tail(thread, &mut options)?,
        };
        self.stage = Stage::Spent;
        if let (Route::Mailbox(mailbox, _), Some(position)) = (self.route, position) {
            thread.announce(self.side, mailbox, position, options.may_fall_back);
        }
        Ok((position, serial))
    }

    /// A side that is being unloaded takes only the calls that its own work needs.
    #[cold]
    fn check_unloading(&self, thread: &ThreadContext, chain: Option<&CallChain>) -> Result<()> {
        let begun_there = |chain: &CallChain| {
            chain.entries().any(|entry| entry.mailbox.is_mailbox_of(self.side.get()))
        };
        match self.side == thread.runtime.id() || chain.is_some_and(begun_there) {
            true => Ok(()),
            false => Err(self.explain_send(thread, Fault::Closed)),
        }
    }

    #[cold]
    fn explain_send(&self, thread: &ThreadContext, fault: Fault) -> Error {
        let to_mailbox = matches!(self.route, Route::Mailbox(..));
        match fault {
            Fault::TimedOut => Error::Full(self.side.into()),
            Fault::Closed if thread.runtime.cause(self.side).is_none() => {
                Error::failed(if to_mailbox { Failure::Stopped } else { Failure::NotFound })
            }
            _ => thread.runtime.explain(thread.unless_retired(fault), self.side),
        }
    }

    /// Sends a call from a handler or over a link, or an errand.
    #[inline(never)]
    fn send_with_tail(
        &mut self,
        thread: &ThreadContext,
        options: &mut SendOptions<'_>,
    ) -> Result<(Option<u32>, u64)> {
        let mut none = None;
        let tail =
            options.chain.as_deref_mut().unwrap_or_else(|| none.insert(CallChain::default()));
        let request = self.address(thread, options.ticket, tail)?;
        let mailbox = request.mailbox;
        let (serial, sent) = match self.link() {
            Some(link) => {
                link.check()?;
                let room =
                    mailbox.map_or(Ok(()), |mailbox| await_room(thread, mailbox, options.timer));
                room.map_err(|fault| self.explain_send(thread, fault))?;
                self.send_secret(thread, request)?
            }
            None if self.secret => return Err(Error::failed(Failure::NotAttested)),
            None => (0, self.send_in_clear(thread, request, options.timer)?),
        };
        let position = sent.map_err(|fault| self.explain_send(thread, fault))?;
        Ok((mailbox.map(|_| position), serial))
    }

    /// Decides which way the call goes, and completes its tail.
    #[inline(always)]
    fn address<'a>(
        &self,
        thread: &ThreadContext,
        ticket: Option<Ticket>,
        tail: &'a mut CallChain,
    ) -> Result<OutgoingRequest<'a>> {
        let deadlock = Err(Error::failed(Failure::Deadlock));
        let (opcode, subject, exclusive, mailbox) = match self.route {
            Route::Mailbox(mailbox, method) => match tail.find(mailbox) {
                None => (Opcode::Call, method.id, method.exclusive, Some(mailbox)),
                Some(entry) if entry.exclusive || method.exclusive => return deadlock,
                Some(_) => {
                    tail.push(mailbox.raw());
                    (Opcode::Call, method.id, false, None)
                }
            },
            Route::Opcode(Opcode::Stop, mailbox, _) if tail.find(mailbox).is_some() => {
                return deadlock
            }
            Route::Opcode(Opcode::Stop, mailbox, interface) => {
                // Its own side may stop any actor, and says so where the host cannot.
                let own = thread
                    .runtime
                    .actor(mailbox)
                    .filter(|actor| !self.secret && actor.interface.id == interface.id);
                own.iter().for_each(|actor| actor.stop_requested.store(true, SeqCst));
                (Opcode::Stop, mailbox.raw(), false, None)
            }
            Route::Opcode(opcode, subject, interface) => {
                tail.push(interface.version.into());
                tail.push(interface.constructor.id);
                (opcode, subject.raw(), false, None)
            }
        };
        Ok(OutgoingRequest { mailbox, opcode, subject, exclusive, ticket, tail })
    }

    #[inline(always)]
    fn send_secret(
        &mut self,
        thread: &ThreadContext,
        request: OutgoingRequest<'_>,
    ) -> Result<(u64, Result<u32, Fault>)> {
        // Encrypting uses the arguments up.
        self.stage = Stage::Spent;
        self.link.as_ref().ok_or(MISUSED)?.send(thread, request, &mut self.bytes)
    }

    /// The outer error means that it never could be sent.
    #[inline(always)]
    fn send_in_clear(
        &mut self,
        thread: &ThreadContext,
        request: OutgoingRequest<'_>,
        timer: &mut Deadline,
    ) -> Result<Result<u32, Fault>> {
        let OutgoingRequest { mailbox, opcode, subject, ticket, tail, .. } = request;
        let word = opcode.word(self.bytes.head_len, tail.words().len());
        let (words, len) = ([ticket.map_or(0, Ticket::raw), subject, word], self.bytes.store.len());
        let payload = thread.share(&mut self.bytes.store, tail.words())?;
        let sent = match mailbox {
            Some(mailbox) => {
                thread.port.borrow_mut().post(mailbox, words, Source::Payload(payload), timer)
            }
            None => thread.post_to_run_queue(self.side, words, Source::Payload(payload)),
        };
        // Another try may have another tail.
        if sent.is_err() {
            payload.truncate(len);
        }
        Ok(sent)
    }
}

/// Waits for room before a call is numbered, since it must not wait under its link's lock.
#[inline]
fn await_room(
    thread: &ThreadContext,
    mailbox: ChannelId,
    timer: &mut Deadline,
) -> Result<(), Fault> {
    let (shared, mut port) = (thread.runtime.shared(), thread.port.borrow_mut());
    let mut pause = Duration::from_micros(20);
    while !port.has_room(mailbox) && shared.is_open(mailbox) {
        match timer.never_waits() {
            _ if port.is_stopped() => return Err(Fault::Stopped),
            true => return Err(Fault::Full),
            false => {
                shared.pause(timer.remaining(shared.os())?.map_or(pause, |left| left.min(pause)))
            }
        }
        pause = (2 * pause).min(Duration::from_millis(10));
    }
    Ok(())
}
