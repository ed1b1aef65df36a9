//! Getting a call to its actor.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use fastsgx_queue::{ChannelId, Deadline, Fault, Source, Ticket, Wait};

use super::{Exchange, Route, Sent, Stage, MISUSED};
use crate::link::Letter;
use crate::protocol::envelope::{Errand, Path};
use crate::runtime::thread::{Role, Thread};
use crate::{Error, Failure, Result};

/// How a call is sent.
pub(super) struct Manner<'a> {
    /// Where the reply goes.
    pub(super) ticket: Option<Ticket>,
    /// The handlers that will await it. Sending adds to it.
    pub(super) path: Option<&'a mut Path>,
    pub(super) timer: &'a mut Deadline,
    /// Whether this thread may serve it itself.
    pub(super) may_visit: bool,
}

impl Exchange {
    #[inline]
    pub(super) fn start(&mut self, thread: &Thread, wait: Wait) -> Result<()> {
        match self.stage {
            Stage::Sent(_) => Ok(()),
            _ => self.unless_blocking(thread, wait, |this, timer| {
                this.send_for_reply(thread, timer, false).map(drop)
            }),
        }
    }

    #[inline(never)]
    pub(super) fn tell(&mut self, thread: &Thread, wait: Wait) -> Result<()> {
        self.unless_blocking(thread, wait, |this, timer| {
            this.send(thread, Manner { ticket: None, path: None, timer, may_visit: false })
                .map(drop)
        })
    }

    /// A handler may use a blocking form for as long as it need not block.
    #[inline(always)]
    fn unless_blocking(
        &mut self,
        thread: &Thread,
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
        thread: &Thread,
        timer: &mut Deadline,
        may_visit: bool,
    ) -> Result<Sent> {
        let mut path = None;
        if let Some(frame) = &*thread.frame.borrow() {
            match self.link() {
                Some(_) => frame.trace_for_link(path.insert(Path::default())),
                None => frame.trace(path.insert(Path::default())),
            }
        }
        let (ticket, path) = (thread.reserve_cell()?, path.as_mut());
        match self.send(thread, Manner { ticket: Some(ticket), path, timer, may_visit }) {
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
        thread: &Thread,
        mut manner: Manner<'_>,
    ) -> Result<(Option<u32>, u64)> {
        if !thread.node.shared().is_open(ChannelId::of_side(self.side.get())) {
            self.pass_seal(thread, manner.path.as_deref())?;
        }
        let Stage::Unsent = self.stage else { return Err(MISUSED) };
        let (position, serial) = match (self.route, &manner.path) {
            (Route::Mailbox(mailbox, method), None) if !self.secret => {
                let from = manner.ticket.map_or(0, Ticket::raw);
                let words = [from, method.id, Errand::Call.word(self.bytes.head_len, 0)];
                let source = Source::Payload(thread.share(&mut self.bytes.store, &[])?);
                let position = thread.port.borrow_mut().post(mailbox, words, source, manner.timer);
                (Some(position.map_err(|fault| self.explain_send(thread, fault))?), 0)
            }
            _ => self.send_with_tail(thread, &mut manner)?,
        };
        self.stage = Stage::Spent;
        if let (Route::Mailbox(mailbox, _), Some(position)) = (self.route, position) {
            thread.get_attention(self.side, mailbox, position, manner.may_visit);
        }
        Ok((position, serial))
    }

    /// A side that is being unloaded takes only the calls that its own work needs.
    #[cold]
    fn pass_seal(&self, thread: &Thread, path: Option<&Path>) -> Result<()> {
        let begun_there =
            |path: &Path| path.steps().any(|step| step.mailbox.is_mailbox_of(self.side.get()));
        match self.side == thread.node.id() || path.is_some_and(begun_there) {
            true => Ok(()),
            false => Err(self.explain_send(thread, Fault::Closed)),
        }
    }

    #[cold]
    fn explain_send(&self, thread: &Thread, fault: Fault) -> Error {
        let to_mailbox = matches!(self.route, Route::Mailbox(..));
        match fault {
            Fault::TimedOut => Error::Full(self.side.into()),
            Fault::Closed if thread.node.cause(self.side).is_none() => {
                Error::failed(if to_mailbox { Failure::Stopped } else { Failure::NotFound })
            }
            _ => thread.node.explain(thread.unless_retired(fault), self.side),
        }
    }

    /// Sends a call from a handler or over a link, or an errand.
    #[inline(never)]
    fn send_with_tail(
        &mut self,
        thread: &Thread,
        manner: &mut Manner<'_>,
    ) -> Result<(Option<u32>, u64)> {
        let mut none = None;
        let tail = manner.path.as_deref_mut().unwrap_or_else(|| none.insert(Path::default()));
        let letter = self.address(thread, manner.ticket, tail)?;
        let mailbox = letter.mailbox;
        let (serial, sent) = match self.link() {
            Some(link) => {
                link.check()?;
                let room =
                    mailbox.map_or(Ok(()), |mailbox| await_room(thread, mailbox, manner.timer));
                room.map_err(|fault| self.explain_send(thread, fault))?;
                self.send_secret(thread, letter)?
            }
            None if self.secret => return Err(Error::failed(Failure::NotAttested)),
            None => (0, self.send_in_clear(thread, letter, manner.timer)?),
        };
        let position = sent.map_err(|fault| self.explain_send(thread, fault))?;
        Ok((mailbox.map(|_| position), serial))
    }

    /// Decides which way the call goes, and completes its tail.
    #[inline(always)]
    fn address<'a>(
        &self,
        thread: &Thread,
        ticket: Option<Ticket>,
        tail: &'a mut Path,
    ) -> Result<Letter<'a>> {
        let deadlock = Err(Error::failed(Failure::Deadlock));
        let (errand, subject, exclusive, mailbox) = match self.route {
            Route::Mailbox(mailbox, method) => match tail.find(mailbox) {
                None => (Errand::Call, method.id, method.exclusive, Some(mailbox)),
                Some(step) if step.exclusive || method.exclusive => return deadlock,
                Some(_) => {
                    tail.push(mailbox.raw());
                    (Errand::Call, method.id, false, None)
                }
            },
            Route::Errand(Errand::Stop, mailbox, _) if tail.find(mailbox).is_some() => {
                return deadlock
            }
            Route::Errand(Errand::Stop, mailbox, interface) => {
                // Its own side may stop any actor, and says so where the host cannot.
                let own = thread
                    .node
                    .actor(mailbox)
                    .filter(|actor| !self.secret && actor.interface.id == interface.id);
                own.iter().for_each(|actor| actor.doomed.store(true, SeqCst));
                (Errand::Stop, mailbox.raw(), false, None)
            }
            Route::Errand(errand, subject, interface) => {
                tail.push(interface.version.into());
                tail.push(interface.constructor.id);
                (errand, subject.raw(), false, None)
            }
        };
        Ok(Letter { mailbox, errand, subject, exclusive, ticket, tail })
    }

    #[inline(always)]
    fn send_secret(
        &mut self,
        thread: &Thread,
        letter: Letter<'_>,
    ) -> Result<(u64, Result<u32, Fault>)> {
        // Encrypting uses the arguments up.
        self.stage = Stage::Spent;
        self.link.as_ref().ok_or(MISUSED)?.send(thread, letter, &mut self.bytes)
    }

    /// The outer error means that it never could be sent.
    #[inline(always)]
    fn send_in_clear(
        &mut self,
        thread: &Thread,
        letter: Letter<'_>,
        timer: &mut Deadline,
    ) -> Result<Result<u32, Fault>> {
        let Letter { mailbox, errand, subject, ticket, tail, .. } = letter;
        let word = errand.word(self.bytes.head_len, tail.words().len());
        let (words, len) = ([ticket.map_or(0, Ticket::raw), subject, word], self.bytes.store.len());
        let payload = thread.share(&mut self.bytes.store, tail.words())?;
        let sent = match mailbox {
            Some(mailbox) => {
                thread.port.borrow_mut().post(mailbox, words, Source::Payload(payload), timer)
            }
            None => thread.post_to_agenda(self.side, words, Source::Payload(payload)),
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
fn await_room(thread: &Thread, mailbox: ChannelId, timer: &mut Deadline) -> Result<(), Fault> {
    let (shared, mut port) = (thread.node.shared(), thread.port.borrow_mut());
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
