//! The [exchange](crate::exchange) as the runtime makes it by default, before one enclave's first call to another.

use alloc::boxed::Box;

use fastsgx::__private::attest::{Cipher, KeyExchange, Peer, Trust};
use fastsgx::__private::backend::Report;
use fastsgx::Failure;

use crate::exchange::{Ephemeral, Hello, Purpose, Role};
use crate::identity::{field, ReportBody};
use crate::{Error, Objection, Policy, Result};

/// Whom an enclave calls when its code names no policy.
const POLICY: Policy = Policy::own_signer().allow_debug_if_debug();

// The first two messages start with a key, which is followed by a report's body or a whole report.
const KEY: usize = 32;
const HELLO: usize = KEY + core::mem::size_of::<ReportBody>();
const ANSWER: usize = KEY + core::mem::size_of::<Report>();

/// What a back end gives an enclave, unless that turns links off.
pub const KEY_EXCHANGE: &dyn KeyExchange = &DefaultExchange;

struct DefaultExchange;

impl KeyExchange for DefaultExchange {
    fn initiate(&self, peer: &mut Peer<'_>) -> fastsgx::Result<Box<dyn Cipher>> {
        initiate(peer).map_err(to_call_error)
    }

    fn respond(&self, peer: &mut Peer<'_>) -> fastsgx::Result<(Box<dyn Cipher>, Trust)> {
        respond(peer).map_err(to_call_error)
    }
}

fn initiate(peer: &mut Peer<'_>) -> Result<Box<dyn Cipher>> {
    let ephemeral = Ephemeral::new()?;
    peer.send(&with_key::<HELLO>(&ephemeral.hello.key, &ephemeral.hello.body));
    let answer: [u8; ANSWER] = peer.receive()?;
    let (session, report) =
        ephemeral.agree(hello_in(&answer), Role::Initiator, Purpose::Session(peer.initiator()))?;
    let other = session.verify(&field(&answer, KEY))?;
    POLICY.evaluate(&session.own, &other).map_err(Error::Untrusted)?;
    peer.send(&report);
    Ok(session.cipher)
}

fn respond(peer: &mut Peer<'_>) -> Result<(Box<dyn Cipher>, Trust)> {
    let theirs = hello_in(&peer.receive::<HELLO>()?);
    let ephemeral = Ephemeral::new()?;
    let key = ephemeral.hello.key;
    let (session, report) =
        ephemeral.agree(theirs, Role::Responder, Purpose::Session(peer.initiator()))?;
    peer.send(&with_key::<ANSWER>(&key, &report));
    let other = session.verify(&peer.receive()?)?;
    let trust = POLICY.evaluate(&session.own, &other).map_or(Trust::Untrusted, |()| Trust::Trusted);
    Ok((session.cipher, trust))
}

fn with_key<const N: usize>(key: &[u8; KEY], rest: &[u8]) -> [u8; N] {
    let mut message = [0; N];
    message[..KEY].copy_from_slice(key);
    message[KEY..].copy_from_slice(rest);
    message
}

fn hello_in(message: &[u8]) -> Hello {
    Hello { key: field(message, 0), body: field(message, KEY) }
}

fn to_call_error(error: Error) -> fastsgx::Error {
    let failure = match error {
        Error::Core(error) => return error,
        Error::Untrusted(objection) if objection != Objection::Forged => Failure::Untrusted,
        _ => Failure::HandshakeFailed,
    };
    fastsgx::Error::Call { interface: "", method: "", failure }
}
