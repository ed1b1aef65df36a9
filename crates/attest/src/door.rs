//! The accepting side of a handshake. Its interface is public only so that tests can play the host.

use alloc::collections::VecDeque;
use alloc::vec::Vec;

use fastsgx::backend::{heap, link};
use fastsgx::{EnclaveId, Handle, Here};
use spin::mutex::SpinMutex;

use crate::exchange::{Opening, Party, Session};
use crate::{Error, Identity, Objection, Policy, Result};

/// The most handshakes that are half finished. One more crowds the oldest out.
const PENDING: usize = 256;

/// Steps 2 and 4 of the exchange. An error is the code of an objection.
#[fastsgx::interface]
pub trait FastsgxDoor {
    /// Returns a token for `finish`, an ephemeral key and a report.
    async fn hello(
        &mut self,
        key: [u8; 32],
        claim: [u8; 320],
    ) -> Result<(u64, [u8; 32], [u8; 432]), u8>;
    /// Returns the number of the link.
    async fn finish(&mut self, token: u64, report: [u8; 432]) -> Result<u32, u8>;
}

/// None until the door is served.
#[derive(Default)]
struct Policies(SpinMutex<Option<Vec<Policy>>>);

#[derive(Default)]
struct Door {
    pending: VecDeque<(u64, Session)>,
    tokens: u64,
}

/// Lets enclaves that satisfy one of `policies` make links to this one. Call it in `init`, whose
/// error type it has. It serves one actor, which counts towards `max_actors`.
///
/// Calling it again replaces the policies, for links that are made from then on.
pub fn accept(policies: &[Policy]) -> fastsgx::Result<()> {
    fastsgx::backend::cpu::with_cpu(|_| ())?;
    let held = fastsgx::local::<Policies>()?;
    heap::check_room(core::mem::size_of_val(policies))?;
    let policies = policies.to_vec();
    let mut held = held.0.lock();
    if held.is_none() {
        FastsgxDoorRef::serve(Here, Door::default())?.detach();
    }
    *held = Some(policies);
    Ok(())
}

/// In a handler or a constructor, who made the call, if it came over a link. It always has in a
/// method that is marked `#[fastsgx(attested)]`.
pub fn caller() -> Option<Identity> {
    link::peer()
}

fn code(error: Error) -> u8 {
    match error {
        Error::Untrusted(objection) => objection as u8,
        _ => Objection::Full as u8,
    }
}

impl Door {
    fn open(&mut self, theirs: Opening) -> Result<(u64, [u8; 32], [u8; 432])> {
        if self.pending.len() == PENDING {
            self.pending.pop_front();
        }
        self.pending.try_reserve(1).map_err(|_| fastsgx::Error::OutOfMemory)?;
        let party = Party::new()?;
        let key = party.opening.key;
        let (session, report) = party.meet(theirs, false)?;
        self.tokens += 1;
        self.pending.push_back((self.tokens, session));
        Ok((self.tokens, key, report))
    }

    fn admit(&mut self, token: u64, report: &[u8; 432]) -> Result<u32> {
        let place = self.pending.iter().position(|(pending, _)| *pending == token);
        let pending = place.and_then(|place| self.pending.remove(place));
        let (_, session) = pending.ok_or(Error::Untrusted(Objection::Expired))?;
        let other = session.verify(report)?;
        judge(&session.own, &other)?;
        let side = fastsgx::caller().unwrap_or(EnclaveId::HOST);
        link::accept(side, session.cipher, heap::boxed(other)?)?
            .ok_or(Error::Untrusted(Objection::Full))
    }
}

/// If no policy is satisfied, the objection is that of the one which came nearest.
fn judge(own: &Identity, other: &Identity) -> Result<()> {
    let policies = fastsgx::local::<Policies>()?;
    let policies = policies.0.lock();
    let verdicts = policies.iter().flatten().map(|policy| policy.judge(own, other));
    let best = verdicts
        .max_by_key(|verdict| verdict.map_or_else(|objection| objection as u8, |()| u8::MAX));
    best.unwrap_or(Err(Objection::Signer)).map_err(Error::Untrusted)
}

impl FastsgxDoor for Door {
    async fn hello(
        &mut self,
        key: [u8; 32],
        claim: [u8; 320],
    ) -> Result<(u64, [u8; 32], [u8; 432]), u8> {
        self.open(Opening { key, claim }).map_err(code)
    }

    async fn finish(&mut self, token: u64, report: [u8; 432]) -> Result<u32, u8> {
        self.admit(token, &report).map_err(code)
    }
}
