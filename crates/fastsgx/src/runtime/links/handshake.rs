//! Making a session with another enclave.
//!
//! The thread whose call needs the session waits for it, for about a millisecond. The host lets a thread into the
//! other enclave only to respond, so the wait does not depend on that enclave's workers, which may be busy or may be
//! waiting for this one. No call is ever held back, and so none can be overtaken or left over at a shutdown.
//!
//! The messages are those of the [`KeyExchange`], and then the session's id. They go through the words that
//! `calls/handshake.rs` of `fastsgx-queue` describes.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::time::Duration;

use fastsgx_queue::{ChannelId, Fault, Handshake, HandshakeState};

use super::caller::Session;
use crate::link::{Cipher, Kind, Link, Trust};
use crate::protocol::ids::LinkId;
use crate::runtime::thread::ThreadContext;
use crate::{heap, EnclaveId, Error, Failure, Result};

const MIN_PAUSE: Duration = Duration::from_micros(20);
const MAX_PAUSE: Duration = Duration::from_micros(500);
/// How long a thread waits for one message, and how long if it has been told to stop.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_WHEN_STOPPED: Duration = Duration::from_millis(200);

const FAILED: Error = Error::failed(Failure::HandshakeFailed);

/// How two enclaves agree on the keys of a session. `fastsgx-attest` has the one that back ends supply.
pub trait KeyExchange: Sync {
    /// The half of the enclave that wants to call. It fails unless the other is to be trusted.
    fn initiate(&self, peer: &mut Peer<'_>) -> Result<Box<dyn Cipher>>;

    /// The other half.
    fn respond(&self, peer: &mut Peer<'_>) -> Result<(Box<dyn Cipher>, Trust)>;
}

/// The other enclave in a handshake, or the host in its place. The two take turns, and the initiator begins.
pub struct Peer<'a> {
    thread: &'a ThreadContext,
    side: EnclaveId,
    handshake: Handshake,
    /// How many messages have passed, in both directions.
    messages: u8,
}

impl Peer<'_> {
    /// Sends a message of at most 496 bytes.
    pub fn send(&mut self, message: &[u8]) {
        self.handshake.write(self.thread.runtime.shared(), self.messages, message);
        self.messages += 1;
    }

    /// Waits for the next message.
    pub fn receive<const N: usize>(&mut self) -> Result<[u8; N]> {
        let runtime = &self.thread.runtime;
        let shared = runtime.shared();
        let (mut pause, mut waited) = (MIN_PAUSE, Duration::ZERO);
        loop {
            let state = self.handshake.state(shared);
            if state == HandshakeState::Sent(self.messages + 1) {
                break;
            } else if shared.has_ended(ChannelId::of_side(self.side.get())) {
                return Err(runtime.explain(Fault::Closed, self.side));
            } else if runtime.has_ended() || runtime.side.is_stopped() {
                return Err(Error::Stopped);
            }
            let is_stopped = self.thread.port.borrow_mut().is_stopped();
            let patience = if is_stopped { PATIENCE_WHEN_STOPPED } else { PATIENCE };
            match state {
                HandshakeState::Ended(reason) if reason == Failure::LinksOff as u8 => {
                    return Err(Error::failed(Failure::LinksOff))
                }
                HandshakeState::Sent(sent) if sent == self.messages && waited < patience => {}
                _ => return Err(FAILED),
            }
            shared.pause(pause);
            waited += pause;
            pause = MAX_PAUSE.min(pause + pause / 2);
        }
        self.messages += 1;
        let mut message = [0; N];
        self.handshake.read(shared, &mut message);
        Ok(message)
    }

    /// Tells the other enclave, which may be waiting, that no more will come.
    fn give_up(&self, error: Error) {
        self.handshake.end(self.thread.runtime.shared(), self.messages, error.of_tell() as u8);
    }
}

impl ThreadContext {
    fn key_exchange(&self) -> Result<&'static dyn KeyExchange> {
        self.runtime.program.key_exchange.ok_or(Error::failed(Failure::LinksOff))
    }

    /// This enclave's session with `side`, which is made now unless there is an open one.
    pub(super) fn session_with(&self, side: EnclaveId) -> Result<Arc<Session>> {
        let (runtime, shared) = (&self.runtime, self.runtime.shared());
        let existing = || {
            let session = runtime.links.lock(shared).outgoing.get(side).cloned();
            session.filter(|session| session.end.link.check().is_ok())
        };
        if let Some(session) = existing() {
            return Ok(session);
        }
        let _one_at_a_time = runtime.handshaking.lock(shared);
        existing().map_or_else(|| self.initiate(side), Ok)
    }

    #[cold]
    fn initiate(&self, side: EnclaveId) -> Result<Arc<Session>> {
        let (runtime, exchange) = (&self.runtime, self.key_exchange()?);
        let handshake = Handshake::begin(runtime.shared(), runtime.id().get(), side.get());
        let mut peer = Peer { thread: self, side, handshake, messages: 0 };
        let agreed = exchange.initiate(&mut peer).and_then(|cipher| Ok((cipher, peer.receive()?)));
        let (cipher, id) = agreed.map_err(|error| {
            peer.give_up(error);
            error
        })?;
        let id = LinkId::by_default(u64::from_le_bytes(id));
        let session =
            Session::new(runtime, Link::new(side, id, cipher, Kind::Session(Trust::Trusted)))?;
        let displaced =
            runtime.links.lock(runtime.shared()).outgoing.insert(side, Arc::clone(&session));
        displaced.map(|_| session)
    }

    /// The work of a thread that the host has let in to respond to `initiator`, which hears of any failure.
    pub(crate) fn respond(&self, initiator: EnclaveId) {
        let handshake = Handshake::current(self.runtime.shared(), initiator.get());
        let mut peer = Peer { thread: self, side: initiator, handshake, messages: 0 };
        match self.accept_session(&mut peer) {
            Ok(number) => peer.send(&number.to_le_bytes()),
            Err(error) => {
                peer.messages = peer.messages.max(1);
                peer.give_up(error);
            }
        }
    }

    fn accept_session(&self, peer: &mut Peer<'_>) -> Result<u64> {
        let (cipher, trust) = self.key_exchange()?.respond(peer)?;
        let mut links = self.runtime.links.lock(self.runtime.shared());
        links.sessions += 1;
        let number = links.sessions;
        let link = Link::new(peer.side, LinkId::by_default(number), cipher, Kind::Session(trust));
        let link = heap::reserve(0).map(|_room| Arc::new(link))?;
        links.incoming.insert(peer.side, link).map(|_| number)
    }
}
