//! Turning a message that has been received into a command and its arguments.

use core::mem::{replace, take};

use fastsgx_queue::ChannelId;

use super::links::incoming::IncomingLinks;
use super::reply::Responder;
use super::side::SideRuntime;
use crate::link::Trust;
use crate::privacy::Privacy;
use crate::protocol::chain::{CallChain, ChainEntry};
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::tail::Tail;
use crate::wire::Encoded;
use crate::{EnclaveId, Error, Failure, Result};

/// All of a received request but its command.
pub(crate) struct IncomingRequest {
    /// The side that sent it, as the message claims. The host can forge that.
    pub(crate) caller: EnclaveId,
    pub(crate) responder: Responder,
    pub(crate) chain: CallChain,
    pub(crate) arguments: Encoded,
}

impl IncomingRequest {
    /// Moves the request out, and leaves one that has no arguments and wants no reply.
    pub(crate) fn take(&mut self) -> Self {
        let arguments = replace(&mut self.arguments, Encoded::empty());
        Self { responder: take(&mut self.responder), arguments, ..*self }
    }
}

/// Where a message came from, as it claims, and where it was found.
pub(crate) enum Route<'a> {
    RunQueue { caller: EnclaveId },
    Mailbox { caller: EnclaveId, mailbox: ChannelId, links: &'a mut IncomingLinks },
}

/// Parses a message whose bytes are in `arguments`, decrypting it if it came over a link.
///
/// Afterwards `arguments` holds only the arguments, and `chain` the handlers that await the request. If it
/// was encrypted, `responder` encrypts the reply.
#[inline]
pub(crate) fn open_request(
    runtime: &SideRuntime,
    (route, envelope): (Route<'_>, Envelope),
    arguments: &mut Encoded,
    chain: &mut CallChain,
    responder: &mut Responder,
) -> Result<Command> {
    let link = envelope.control.link();
    let mut tail = Tail::default();
    if let Err(error) = tail.take_from(envelope.control, arguments.store.incoming()) {
        return Err(if link.is_some() { Error::failed(Failure::Altered) } else { error });
    }
    let (caller, from) = match route {
        Route::RunQueue { caller } => (caller, Destination::RunQueue),
        Route::Mailbox { caller, mailbox, .. } => (caller, Destination::Mailbox(mailbox)),
    };
    let mut trust = Trust::Untrusted;
    let command = match link {
        Some(id) => {
            let (command, permit) = match route {
                Route::Mailbox { mailbox, links, .. } if !id.is_attested() => {
                    links.decrypt(runtime, (caller, id), (mailbox, envelope), &mut tail, arguments)
                }
                _ => {
                    let link = runtime.named_link(caller, id)?;
                    link.decrypt_request(runtime.shared(), (from, envelope), &mut tail, arguments)
                }
            }?;
            trust = permit.link().trust();
            responder.privacy = match permit.link().is_attested() {
                true => Privacy::Attested(permit),
                false => Privacy::Encrypted(permit),
            };
            command
        }
        None => {
            arguments.head_len = envelope.control.head_len();
            Command::parse(from, envelope, &mut tail)?
        }
    };
    tail.read_chain(chain);
    if trust == Trust::Untrusted {
        chain.mark_unverified();
    }
    // An entry makes calls to its actor fail, or pass each other. The host must not do that to an inner actor.
    chain.filter_unverified(|ChainEntry { mailbox, .. }| {
        !mailbox.is_mailbox_of(runtime.id().get()) || runtime.exported_actor(mailbox).is_some()
    });
    Ok(command)
}
