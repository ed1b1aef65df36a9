//! Answering a call, and taking the answer.

pub(crate) mod cells;

use fastsgx_queue::{Fault, Payload, Ticket};

use super::cpu::ATTESTS;
use super::thread::ThreadContext;
use crate::error::words::{decode_result, encode_result};
use crate::link::LinkReplyPermit;
use crate::protocol::envelope::Opcode;
use crate::wire::Encoded;
use crate::{Cause, EnclaveId, Error, Result};

/// Whom to answer, and how. It cannot be copied, so a call is answered once.
#[derive(Default)]
pub(crate) struct Responder {
    /// Absent if no reply is wanted.
    pub(crate) ticket: Option<Ticket>,
    /// Present if the call came over a link.
    pub(crate) permit: Option<LinkReplyPermit>,
}

impl Responder {
    #[inline(always)]
    pub(crate) fn plain(ticket: Option<Ticket>) -> Self {
        Self { ticket, permit: None }
    }

    #[inline(always)]
    pub(crate) fn is_attested(&self) -> bool {
        ATTESTS && self.permit.is_some()
    }

    /// Answers the call. Returns whether its caller still wanted that.
    pub(crate) fn answer(mut self, thread: &ThreadContext, result: Result<Encoded>) -> bool {
        let sent = result.and_then(|mut encoded| {
            self.send_result(thread, &mut encoded).map_err(Error::of_result)
        });
        sent.unwrap_or_else(|error| thread.refuse(self.ticket, error))
    }

    /// After an error, the call can still be refused.
    #[inline(always)]
    pub(crate) fn send_result(
        &mut self,
        thread: &ThreadContext,
        result: &mut Encoded,
    ) -> Result<bool> {
        if self.is_attested() {
            return self.send_secret(thread, result);
        }
        let Some(ticket) = self.ticket else { return Ok(false) };
        let payload = thread.share(&mut result.store, &[])?;
        thread.fill(ticket, [0, result.head_len as u64], payload)
    }

    #[inline(never)]
    fn send_secret(&mut self, thread: &ThreadContext, result: &mut Encoded) -> Result<bool> {
        let (Some(permit), ticket) = (self.permit.take(), self.ticket) else { return Ok(false) };
        let Some(ticket) = ticket else {
            permit.settle();
            return Ok(false);
        };
        let mut payload = Payload::default();
        permit.encrypt_reply(thread, result, &mut payload)?;
        thread.fill(ticket, [0, result.head_len as u64], &mut payload)
    }
}

impl ThreadContext {
    /// Fails a call. Errors are never secret. Returns whether its caller still wanted a reply.
    #[cold]
    pub(crate) fn refuse(&self, ticket: Option<Ticket>, error: Error) -> bool {
        let Some(ticket) = ticket else { return false };
        let error = match error {
            // It is this side that has stopped, and not the caller's.
            Error::Stopped => {
                let cause = self.runtime.cause(self.runtime.id()).unwrap_or(Cause::Panicked);
                Error::Disconnected { from: self.runtime.id().into(), cause }
            }
            _ => error,
        };
        let ([kind, a, b, c], mut payload) = (encode_result(Err(error)), Payload::default());
        // The words that matter most need no room for bytes, however low the limit on those is.
        if [b, c] != [0; 2] {
            let _ = [b, c].map(|word| payload.push_word(word));
        }
        self.fill(ticket, [kind, a], &mut payload).unwrap_or(false)
    }

    #[inline(always)]
    fn fill(&self, ticket: Ticket, words: [u64; 2], payload: &mut Payload) -> Result<bool> {
        let answered = self.port.borrow_mut().answer(ticket, words, payload);
        match answered {
            Ok(None) => Ok(true),
            Ok(Some(side)) => {
                Ok(self.follow_up(EnclaveId::new(side), Opcode::Wake, ticket.cell() as u64))
            }
            Err(Fault::Closed) => Ok(false),
            Err(fault) => Err(self.runtime.explain(fault, self.runtime.id())),
        }
    }

    /// Takes a reply that is there, and frees its cell.
    #[inline(always)]
    pub(crate) fn take_reply(&self, ticket: Ticket, reply: &mut Encoded) -> Result<()> {
        let payload = reply.store.payload();
        let header = self.port.borrow_mut().take_reply(ticket, payload);
        self.free_cell(ticket);
        let header = header.map_err(|_| Error::Corrupt)?;
        reply.head_len = header.word as usize;
        match header.id {
            0 => Ok(()),
            kind => Err(read_error(kind, header.word, payload)),
        }
    }
}

#[cold]
fn read_error(kind: u64, a: u64, payload: &mut Payload) -> Error {
    let [c, b] = [(); 2].map(|()| payload.pop_word().unwrap_or(0));
    decode_result([kind, a, b, c]).err().unwrap_or(Error::Corrupt)
}
