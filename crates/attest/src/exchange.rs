//! The key exchange. It follows SIGMA, with a report from the CPU in place of each signature. A report
//! covers both ephemeral keys and both identities, and only the enclave that it is made for can check it.
//!
//! ```text
//! initiator (connect.rs)                             responder (accept.rs)
//!
//! (start)
//!    | Ephemeral::new
//! Ephemeral ------ hello(key, report body) --------> (start)
//!    |                                                  | Ephemeral::new, Ephemeral::agree
//!    | <---------- token, key, report -------------- Session, pending
//!    | Ephemeral::agree                                 |   256 later hellos drop it: Expired
//! Session                                               |
//!    | Session::verify, Policy::evaluate                |
//! Session, verified -- finish(token, report) ---------> | Session::verify, Policy::evaluate
//!    |                                                  | accept_link
//!    | <---------- the link's number --------------- link
//!    | Link::to
//! link
//! ```
//!
//! `session.rs` makes the same exchange for the links that need no code from the user.
//!
//! Any failure drops that side's state, and a token works only once. The initiator gets `Untrusted` if
//! one of its own checks fails, and `Refused` if one of the responder's does.
//!
//! `hello` carries a bare report body, since the initiator cannot address a report to an enclave that
//! it does not know yet. Nothing proves that body until the report in `finish` repeats it.
//!
//! One HKDF of the shared secret, with both keys and both bodies as its context, gives the data of each
//! report and the link's keys. The host could forge the reply to `finish`, so only the first
//! encrypted reply proves to the initiator that it was accepted.

use alloc::boxed::Box;

use fastsgx::__private::attest::{Cipher, Direction};
use fastsgx::__private::backend::Report;
use fastsgx::__private::extension::heap;
use fastsgx::EnclaveId;
use zeroize::Zeroizing;

use crate::crypto::{self, Key, Secret, TAG};
use crate::identity::{self, field, target_of, ReportBody, HANDSHAKE};
use crate::{Error, Identity, Objection, Result};

const FORGED: Error = Error::Untrusted(Objection::Forged);

// Where each part of the HKDF's output starts.
const INITIATOR_DATA: usize = 0;
const RESPONDER_DATA: usize = 32;
const REQUEST_KEY: usize = 64;
const REPLY_KEY: usize = 80;
const DERIVATION_KEY: usize = 96;
const DERIVED_BYTES: usize = 112;

/// The keys of a link. They are wiped when they are dropped.
struct Keys {
    requests: Key,
    replies: Key,
    /// Only for the keys of other links.
    derivation: Key,
}

impl Keys {
    /// The three keys that lie side by side in `bytes`.
    fn from_bytes(bytes: &[u8]) -> Self {
        let [requests, replies, derivation] = [REQUEST_KEY, REPLY_KEY, DERIVATION_KEY]
            .map(|start| Zeroizing::new(field(bytes, start - REQUEST_KEY)));
        Self { requests, replies, derivation }
    }
    #[inline]
    fn of(&self, direction: Direction) -> &Key {
        match direction {
            Direction::Request => &self.requests,
            Direction::Reply => &self.replies,
        }
    }
}

impl Cipher for Keys {
    fn encrypt(&self, direction: Direction, nonce: u128, text: &mut [u8]) -> [u8; TAG] {
        crypto::encrypt(self.of(direction), nonce.to_le_bytes(), &[], text)
    }

    fn decrypt(&self, direction: Direction, nonce: u128, text: &mut [u8], tag: &[u8; TAG]) -> bool {
        crypto::decrypt(self.of(direction), nonce.to_le_bytes(), &[], text, tag)
    }

    /// The cipher's key stream, with the first label as its nonce, gives a key. That key's stream, with the second label,
    /// gives the new keys. Nothing else is ever encrypted under either, and no stream leaves the two enclaves.
    fn derive(&self, [first, second]: [u128; 2]) -> fastsgx::Result<Box<dyn Cipher>> {
        let (mut key, mut stream) =
            (Zeroizing::new([0; 16]), Zeroizing::new([0; DERIVED_BYTES - REQUEST_KEY]));
        crypto::encrypt(&self.derivation, first.to_le_bytes(), &[], &mut *key);
        crypto::encrypt(&key, second.to_le_bytes(), &[], &mut *stream);
        Ok(heap::boxed(Self::from_bytes(&*stream))?)
    }
}

/// What a handshake is for. Its keys and its reports depend on that, so the host cannot pass a session off as
/// an attested link, which has more rights.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Attested,
    /// A session of the enclave with this id.
    Session(EnclaveId),
}

impl Purpose {
    /// The HKDF's salt, and the start of its context.
    fn parts(self) -> (&'static [u8], [u8; 4]) {
        match self {
            Self::Attested => (b"fastsgx link 1", [0; 4]),
            Self::Session(initiator) => (b"fastsgx session 1", initiator.get().to_le_bytes()),
        }
    }
}

/// Which side of the exchange this is.
#[derive(Clone, Copy)]
pub(crate) enum Role {
    Initiator,
    Responder,
}

/// One side's ephemeral public key, and the identity that it claims.
#[derive(Clone, Copy)]
pub(crate) struct Hello {
    pub(crate) key: [u8; 32],
    pub(crate) body: ReportBody,
}

/// One side's ephemeral key pair, before it has the other side's [`Hello`].
pub(crate) struct Ephemeral {
    secret: Secret,
    pub(crate) hello: Hello,
}

/// The agreed keys. They must not be used until [`verify`](Self::verify) has succeeded.
pub(crate) struct Session {
    pub(crate) cipher: Box<dyn Cipher>,
    pub(crate) own: Identity,
    /// What the other's report must say.
    expected: (ReportBody, [u8; 64]),
}

impl Ephemeral {
    pub(crate) fn new() -> Result<Self> {
        let mut secret = Secret::default();
        identity::random(&mut *secret)?;
        let hello = Hello { key: crypto::public_key(&secret), body: identity::own_body()? };
        Ok(Self { secret, hello })
    }

    /// Returns the session, and the report to send. Nothing of `theirs` is verified yet.
    pub(crate) fn agree(
        self,
        theirs: Hello,
        role: Role,
        purpose: Purpose,
    ) -> Result<(Session, Report)> {
        let shared = crypto::agree(&self.secret, theirs.key).ok_or(FORGED)?;
        let (initiator, responder) = match role {
            Role::Initiator => (&self.hello, &theirs),
            Role::Responder => (&theirs, &self.hello),
        };
        let (salt, side) = purpose.parts();
        let context = [&side[..], &initiator.key, &initiator.body, &responder.key, &responder.body];
        let derived = crypto::derive::<DERIVED_BYTES>(salt, &*shared, &context);
        let starts = match role {
            Role::Initiator => [INITIATOR_DATA, RESPONDER_DATA],
            Role::Responder => [RESPONDER_DATA, INITIATOR_DATA],
        };
        let [mine, expected] = starts.map(|start| {
            let mut data = [0; 64];
            data[..32].copy_from_slice(HANDSHAKE);
            data[32..].copy_from_slice(&derived[start..start + 32]);
            data
        });
        let session = Session {
            cipher: heap::boxed(Keys::from_bytes(&derived[REQUEST_KEY..]))?,
            own: Identity::of(&self.hello.body),
            expected: (theirs.body, expected),
        };
        Ok((session, identity::any_report(&target_of(&theirs.body), &mine)?))
    }
}

impl Session {
    /// The other side's identity, if `report` is the one that it made for this session.
    ///
    /// The comparison need not take constant time: whoever can make a valid report with this body
    /// already knows the expected data.
    pub(crate) fn verify(&self, report: &Report) -> Result<Identity> {
        let found = identity::open(report)?;
        (found == self.expected).then(|| Identity::of(&found.0)).ok_or(FORGED)
    }
}
