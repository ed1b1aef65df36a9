//! Turning a message that has been received into a command and its arguments.

use alloc::sync::Arc;
use core::mem::{replace, take};

use fastsgx_queue::ChannelId;

use super::links::incoming::IncomingLinks;
use super::links::LINK_CLOSED;
use super::reply::Responder;
use super::side::SideRuntime;
use crate::link::{LinkReplyPermit, Trust};
use crate::privacy::Privacy;
use crate::protocol::chain::{CallChain, ChainEntry};
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::ids::LinkId;
use crate::protocol::tail;
use crate::wire::Encoded;
use crate::{EnclaveId, Result};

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

impl Route<'_> {
    #[inline(always)]
    fn destination(&self) -> Destination {
        match *self {
            Self::RunQueue { .. } => Destination::RunQueue,
            Self::Mailbox { mailbox, .. } => Destination::Mailbox(mailbox),
        }
    }
}

/// Parses a message whose bytes are in `arguments`, decrypting it if it came over a link.
///
/// Afterwards `arguments` holds only the arguments, and `chain` the handlers that await the request. If it
/// was encrypted, `responder` encrypts the reply.
#[inline(always)]
pub(crate) fn open_request(
    runtime: &SideRuntime,
    (route, envelope): (Route<'_>, Envelope),
    arguments: &mut Encoded,
    chain: &mut CallChain,
    responder: &mut Responder,
) -> Result<Command> {
    let (command, trust) = match envelope.control.link() {
        Some(id) => {
            let (command, permit) = decrypt(runtime, (route, envelope, id), chain, arguments)?;
            let trust = permit.link().trust();
            let privacy = match permit.link().is_attested() {
                true => Privacy::Attested(permit),
                false => Privacy::Encrypted(permit),
            };
            responder.set(Responder { reply_to: responder.reply_to, privacy });
            (command, trust)
        }
        None => {
            arguments.head_len = envelope.control.head_len();
            let request = (route.destination(), envelope);
            (tail::read(request, chain, || arguments.store.pop_word())?, Trust::Untrusted)
        }
    };
    check_chain(runtime, chain, trust);
    Ok(command)
}

/// Decrypts a request that says it came over link `id`.
#[inline(always)]
fn decrypt(
    runtime: &SideRuntime,
    (route, envelope, id): (Route<'_>, Envelope, LinkId),
    chain: &mut CallChain,
    arguments: &mut Encoded,
) -> Result<(Command, LinkReplyPermit)> {
    let from = route.destination();
    let link = match route {
        Route::Mailbox { caller, mailbox, links } if !id.is_attested() => {
            if envelope.control.opens_link() {
                return links.open(runtime, (caller, id), (mailbox, envelope), chain, arguments);
            }
            Arc::clone(links.get(caller, id).ok_or(LINK_CLOSED)?)
        }
        Route::Mailbox { caller, .. } | Route::RunQueue { caller } => {
            runtime.named_link(caller, id)?
        }
    };
    link.decrypt_request(runtime.shared(), (from, envelope), chain, arguments)
}

/// Marks what the host could have forged of a chain that has been received, and forgets what it must not say.
#[inline(always)]
pub(crate) fn check_chain(runtime: &SideRuntime, chain: &mut CallChain, sender: Trust) {
    if sender == Trust::Untrusted {
        chain.mark_unverified();
    }
    // An entry makes calls to its actor fail, or pass each other. The host must not do that to an inner actor.
    chain.filter_unverified(|ChainEntry { mailbox, .. }| {
        !mailbox.is_mailbox_of(runtime.id().get()) || runtime.exported_actor(mailbox).is_some()
    });
}
