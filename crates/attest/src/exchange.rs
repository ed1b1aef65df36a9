//! The key exchange, after SIGMA: each side's report, in place of a signature, covers both ephemeral
//! keys and both identities, under a key that only those two can derive.
//!
//! 1. The caller sends its ephemeral key and its *claim*, which is a report without its data or code.
//! 2. The actor's side answers with its own ephemeral key, and a report for that claim's enclave.
//! 3. The caller checks that report and its policy, and sends a report for the other enclave.
//! 4. That one checks the report, that it matches the claim, and its own policy; and numbers the link.
//!
//! One HKDF of the shared secret, with both keys and both claims as its context, gives the data of
//! each report and the link's two keys. The caller knows that step 4 happened from the first reply.

use alloc::boxed::Box;

use fastsgx::backend::cpu::Report;
use fastsgx::backend::heap;
use fastsgx::backend::link::{Cipher, Direction};
use zeroize::Zeroizing;

use crate::crypto::{self, Key, Secret, TAG};
use crate::identity::{self, field, target_of, Claim, HANDSHAKE};
use crate::{Error, Identity, Objection, Result};

const PROTOCOL: &[u8] = b"fastsgx link 1";
const FORGED: Error = Error::Untrusted(Objection::Forged);

/// The keys of a link.  They are wiped when they are dropped.
struct Keys {
    requests: Key,
    replies: Key,
}

impl Keys {
    #[inline]
    fn of(&self, direction: Direction) -> &Key {
        match direction {
            Direction::Request => &self.requests,
            Direction::Reply => &self.replies,
        }
    }
}

impl Cipher for Keys {
    fn encrypt(
        &self,
        direction: Direction,
        nonce: u128,
        associated: &[u8],
        text: &mut [u8],
    ) -> [u8; TAG] {
        crypto::encrypt(self.of(direction), nonce.to_le_bytes(), associated, text)
    }

    fn decrypt(
        &self,
        direction: Direction,
        nonce: u128,
        associated: &[u8],
        text: &mut [u8],
        tag: &[u8; TAG],
    ) -> bool {
        crypto::decrypt(self.of(direction), nonce.to_le_bytes(), associated, text, tag)
    }
}

/// What one side shows the other.
#[derive(Clone, Copy)]
pub(crate) struct Opening {
    pub(crate) key: [u8; 32],
    pub(crate) claim: Claim,
}

/// One side, before it has heard from the other.
pub(crate) struct Party {
    secret: Secret,
    pub(crate) opening: Opening,
}

/// One side, once it has.
pub(crate) struct Session {
    pub(crate) cipher: Box<dyn Cipher>,
    pub(crate) own: Identity,
    /// What the other's report must say.
    expected: (Claim, [u8; 64]),
}

impl Party {
    pub(crate) fn new() -> Result<Self> {
        let mut secret = Secret::default();
        identity::random(&mut *secret)?;
        let opening = Opening { key: crypto::public_key(&secret), claim: identity::own_claim()? };
        Ok(Self { secret, opening })
    }

    /// Returns the session, and the report to send. Nothing of `theirs` is verified yet.
    pub(crate) fn meet(self, theirs: Opening, calling: bool) -> Result<(Session, Report)> {
        let shared = crypto::agree(&self.secret, theirs.key).ok_or(FORGED)?;
        let (caller, callee) =
            if calling { (&self.opening, &theirs) } else { (&theirs, &self.opening) };
        let context = [&caller.key[..], &caller.claim, &callee.key, &callee.claim];
        let derived = crypto::derive::<96>(PROTOCOL, &*shared, &context);
        let [mine, expected] = if calling { [0, 32] } else { [32, 0] }.map(|start| {
            let mut data = [0; 64];
            data[..32].copy_from_slice(HANDSHAKE);
            data[32..].copy_from_slice(&derived[start..start + 32]);
            data
        });
        let [requests, replies] = [64, 80].map(|start| Zeroizing::new(field(&*derived, start)));
        let session = Session {
            cipher: heap::boxed(Keys { requests, replies })?,
            own: Identity::of(&self.opening.claim),
            expected: (theirs.claim, expected),
        };
        Ok((session, identity::any_report(&target_of(&theirs.claim), &mine)?))
    }
}

impl Session {
    /// Who the other side is, if `report` is theirs for this very session. Its data is no secret
    /// from anyone who could have made it.
    pub(crate) fn verify(&self, report: &Report) -> Result<Identity> {
        let found = identity::open(report)?;
        (found == self.expected).then(|| Identity::of(&found.0)).ok_or(FORGED)
    }
}
