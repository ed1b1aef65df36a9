//! Key exchange by X25519 and by P-256 (RFC 8446, sections 4.2.8.2 and 7.4.2).

use alloc::boxed::Box;

use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::MontgomeryPoint;
use p256::elliptic_curve::sec1::ToSec1Point;
use rustls::crypto::{ActiveKeyExchange, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};
use zeroize::Zeroizing;

use super::{random_p256, random_secret};

const INVALID_SHARE: Error = Error::PeerMisbehaved(PeerMisbehaved::InvalidKeyShare);
/// The first byte of a point with both its coordinates, which is the only form that TLS 1.3 allows.
pub(super) const UNCOMPRESSED: u8 = 4;

#[derive(Debug)]
pub(super) struct X25519;

impl SupportedKxGroup for X25519 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Ok(Box::new(X25519Key::new(random_secret()?)))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

pub(super) struct X25519Key {
    secret: Zeroizing<[u8; 32]>,
    public: MontgomeryPoint,
}

impl X25519Key {
    pub(super) fn new(secret: Zeroizing<[u8; 32]>) -> Self {
        Self { public: MontgomeryPoint::mul_base_clamped(*secret), secret }
    }
}

impl ActiveKeyExchange for X25519Key {
    fn complete(self: Box<Self>, share: &[u8]) -> Result<SharedSecret, Error> {
        let theirs = MontgomeryPoint(share.try_into().map_err(|_| INVALID_SHARE)?);
        let shared = Zeroizing::new(theirs.mul_clamped(*self.secret));
        // A point of small order gives zero, whatever our secret is.
        (!shared.is_identity()).then(|| shared.as_bytes()[..].into()).ok_or(INVALID_SHARE)
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

#[derive(Debug)]
pub(super) struct P256;

impl SupportedKxGroup for P256 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        Ok(Box::new(P256Key::new(random_p256()?)))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp256r1
    }
}

pub(super) struct P256Key {
    secret: p256::SecretKey,
    public: p256::Sec1Point,
}

impl P256Key {
    pub(super) fn new(secret: p256::SecretKey) -> Self {
        Self { public: secret.public_key().to_sec1_point(false), secret }
    }
}

impl ActiveKeyExchange for P256Key {
    fn complete(self: Box<Self>, share: &[u8]) -> Result<SharedSecret, Error> {
        if share.first() != Some(&UNCOMPRESSED) {
            return Err(INVALID_SHARE);
        }
        // This checks that the point is on the curve.
        let theirs = p256::PublicKey::from_sec1_bytes(share).map_err(|_| INVALID_SHARE)?;
        let shared =
            p256::ecdh::diffie_hellman(self.secret.to_nonzero_scalar(), theirs.as_affine());
        Ok(shared.raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp256r1
    }
}
