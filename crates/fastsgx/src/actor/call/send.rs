//! Getting a call to its actor.

use fastsgx_queue::{ChannelId, Fault, Source, Ticket, Timer, Wait};

use super::{Exchange, Route, Sent, Stage, MISUSED};
use crate::actor::envelope::{Errand, Path};
use crate::actor::thread::Role;
use crate::actor::Thread;
use crate::wire::Encoded;
use crate::{Error, Failure, Result};

/// How a call is sent.
pub(super) struct Manner<'a> {
    /// Where the reply goes.
    pub(super) ticket: Option<Ticket>,
    /// The handlers that will await it.
    pub(super) path: Option<&'a Path>,
    pub(super) timer: &'a mut Timer,
    /// Whether this thread may serve it itself.
    pub(super) may_visit: bool,
}

impl Exchange {
    #[inline(always)]
    pub(super) fn start(&mut self, thread: &Thread, wait: Wait) -> Result<()> {
        match self.stage {
            Stage::Sent(_) => Ok(()),
            Stage::Carried(_) => self.launch(thread),
            _ => self.unless_blocking(thread, wait, |this, timer| {
                this.send_for_reply(thread, timer, false).map(drop)
            }),
        }
    }

    #[inline(always)]
    pub(super) fn tell(&mut self, thread: &Thread, wait: Wait) -> Result<()> {
        if let Stage::Carried(_) = self.stage {
            return self.hand_off(thread);
        }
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
        send: impl FnOnce(&mut Self, &mut Timer) -> Result<()>,
    ) -> Result<()> {
        let forbidden = thread.role == Role::Handlers && wait != Wait::Never;
        match send(self, &mut Timer::new(if forbidden { Wait::Never } else { wait })) {
            Err(Error::Full(_)) if forbidden => Err(Error::failed(Failure::WouldBlock)),
            result => result,
        }
    }

    #[inline(always)]
    pub(super) fn send_for_reply(
        &mut self,
        thread: &Thread,
        timer: &mut Timer,
        may_visit: bool,
    ) -> Result<Sent> {
        let spawns = matches!(self.stage, Stage::Unsent(Route::Errand(Errand::Spawn, ..), _));
        let onward;
        let path = match &*thread.frame.borrow() {
            Some(frame) => {
                onward = frame.onward_path();
                Some(&onward)
            }
            None => None,
        };
        let ticket = thread.reserve_cell()?;
        match self.send(thread, Manner { ticket: Some(ticket), path, timer, may_visit }) {
            Ok(queued) => {
                let sent = Sent { ticket, queued, listening: false, spawns };
                self.stage = Stage::Sent(sent);
                Ok(sent)
            }
            Err(error) => {
                thread.unreserve_cell(ticket);
                Err(error)
            }
        }
    }

    /// Sends the call. Returns its place in the mailbox, if it went there.
    #[inline(always)]
    pub(super) fn send(
        &mut self,
        thread: &Thread,
        manner: Manner<'_>,
    ) -> Result<Option<(ChannelId, u32)>> {
        if !thread.node.shared().is_open(ChannelId::of_side(self.side.get())) {
            self.pass_seal(thread, manner.path)?;
        }
        let Stage::Unsent(route, arguments) = &mut self.stage else { return Err(MISUSED) };
        let from = manner.ticket.map_or(0, Ticket::raw);
        let sent = match (*route, manner.path) {
            (Route::Mailbox(mailbox, method), None) => {
                let words = [from, method.id, Errand::Call.word(arguments.head_len, 0)];
                let source = Source::Payload(thread.share(&mut arguments.store, &[])?);
                let position = thread.port.borrow_mut().post(mailbox, words, source, manner.timer);
                position.map(|position| Some((mailbox, position)))
            }
            (route, path) => send_with_tail(
                thread,
                self.side,
                route,
                arguments,
                from,
                path.copied().unwrap_or_default(),
                manner.timer,
            )?,
        };
        let queued = sent.map_err(|fault| self.explain_send(thread, fault))?;
        self.stage = Stage::Spent;
        if let Some((mailbox, position)) = queued {
            if !thread.node.shared().cover(mailbox).covers(position) {
                self.get_attention(thread, mailbox, position, manner.may_visit);
            }
        }
        Ok(queued)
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

    /// Sees that a message which no worker covers is looked at.
    #[inline(never)]
    fn get_attention(&self, thread: &Thread, mailbox: ChannelId, position: u32, may_visit: bool) {
        let (shared, platform) = (thread.node.shared(), thread.node.platform.as_ref());
        let cover = shared.cover(mailbox);
        if cover.covers(position)
            || (may_visit && platform.is_some_and(|host| host.visit(self.side, mailbox, false)))
        {
            return;
        }
        if thread.post(self.side, Errand::Serve, mailbox.raw()).is_ok() {
            shared.note_scheduled(mailbox, cover);
        }
    }

    #[cold]
    fn explain_send(&self, thread: &Thread, fault: Fault) -> Error {
        let to_mailbox = matches!(self.stage, Stage::Unsent(Route::Mailbox(..), _));
        match fault {
            Fault::TimedOut => Error::Full(self.side.into()),
            Fault::Closed if thread.node.cause(self.side).is_none() => {
                Error::failed(if to_mailbox { Failure::Stopped } else { Failure::NotFound })
            }
            _ => thread.node.explain(fault, self.side),
        }
    }
}

/// Sends a call from a handler, or an errand. The outer error means that it never could be sent.
#[inline(never)]
fn send_with_tail(
    thread: &Thread,
    side: crate::EnclaveId,
    route: Route,
    arguments: &mut Encoded,
    from: u64,
    mut tail: Path,
    timer: &mut Timer,
) -> Result<Result<Option<(ChannelId, u32)>, Fault>> {
    let deadlock = Err(Error::failed(Failure::Deadlock));
    let (errand, subject, mailbox) = match route {
        Route::Mailbox(mailbox, method) => match tail.find(mailbox) {
            None => (Errand::Call, method.id, Some(mailbox)),
            Some(step) if step.exclusive || method.exclusive => return deadlock,
            Some(_) => {
                tail.push(mailbox.raw());
                (Errand::Call, method.id, None)
            }
        },
        Route::Errand(_, mailbox, None) if tail.find(mailbox).is_some() => return deadlock,
        Route::Errand(errand, subject, interface) => {
            let words =
                interface.map(|interface| [interface.version.into(), interface.constructor.id]);
            words.into_iter().flatten().for_each(|word| tail.push(word));
            (errand, subject.raw(), None)
        }
    };
    let (words, len) = (
        [from, subject, errand.word(arguments.head_len, tail.words().len())],
        arguments.store.len(),
    );
    let payload = thread.share(&mut arguments.store, tail.words())?;
    let sent = match mailbox {
        Some(mailbox) => {
            thread.port.borrow_mut().post(mailbox, words, Source::Payload(payload), timer)
        }
        None => thread.post_to_agenda(side, words, Source::Payload(payload)),
    };
    // Another try may have another tail.
    payload.truncate(len);
    Ok(sent.map(|position| mailbox.map(|mailbox| (mailbox, position))))
}
