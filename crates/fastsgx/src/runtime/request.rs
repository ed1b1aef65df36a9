//! Turning a message that has been received into a command and its arguments.

use core::mem::{replace, take};

use fastsgx_queue::ChannelId;

use super::reply::Responder;
use super::side::SideRuntime;
use crate::privacy::Privacy;
use crate::protocol::chain::CallChain;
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

/// Parses a message whose bytes are in `arguments`, decrypting it if it came over a link.
///
/// Afterwards `arguments` holds only the arguments, and `chain` the handlers that await the request. If it
/// was encrypted, `responder` encrypts the reply.
#[inline]
pub(crate) fn open_request(
    runtime: &SideRuntime,
    (from, envelope): (Destination, Envelope),
    arguments: &mut Encoded,
    chain: &mut CallChain,
    responder: &mut Responder,
) -> Result<Command> {
    let link = envelope.control.link();
    let mut tail = Tail::default();
    if let Err(error) = tail.take_from(envelope.control, arguments.store.incoming()) {
        return Err(if link.is_some() { Error::failed(Failure::Altered) } else { error });
    }
    let command = match link {
        Some(link) => {
            let (command, permit) =
                runtime.decrypt_request(link, (from, envelope), &mut tail, arguments)?;
            responder.privacy = Privacy::Encrypted(permit);
            command
        }
        None => {
            arguments.head_len = envelope.control.head_len();
            Command::parse(from, envelope, &mut tail)?
        }
    };
    tail.read_chain(chain);
    // An entry makes calls to its actor fail, or pass each other. The host must not do that to an inner actor.
    let is_own = |mailbox: ChannelId| mailbox.is_mailbox_of(runtime.id().get());
    if link.is_none() && chain.entries().any(|entry| is_own(entry.mailbox)) {
        chain.retain(|mailbox| !is_own(mailbox) || runtime.exported_actor(mailbox).is_some());
    }
    Ok(command)
}
