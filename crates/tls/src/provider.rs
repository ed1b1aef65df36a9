//! The algorithms that `rustls` uses. Each comes from a RustCrypto or a dalek crate, and this only connects them.
//!
//! The providers that come with `rustls` probe the CPU, which an enclave may not.

mod aead;
mod exchange;
mod hash;
mod signatures;
#[cfg(test)]
mod vectors;

use alloc::sync::Arc;
use alloc::vec;

use aes_gcm::{Aes128Gcm, Aes256Gcm};
use rustls::crypto::tls13::HkdfUsingHmac;
use rustls::crypto::{
    CipherSuiteCommon, CryptoProvider, GetRandomFailed, KeyProvider, SecureRandom,
};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::SigningKey;
use rustls::{CipherSuite, SupportedCipherSuite, Tls13CipherSuite};
use zeroize::Zeroizing;

use self::aead::Gcm;
use self::hash::{SHA_256, SHA_384};
pub(crate) use self::signatures::{Signer, ALGORITHMS};

/// How many full records AES-GCM may encrypt under one key (RFC 8446, section 5.5). `rustls` then changes keys.
const RECORDS_PER_KEY: u64 = 1 << 24;

static AES_128: Tls13CipherSuite = Tls13CipherSuite {
    common: CipherSuiteCommon {
        suite: CipherSuite::TLS13_AES_128_GCM_SHA256,
        hash_provider: &SHA_256,
        confidentiality_limit: RECORDS_PER_KEY,
    },
    hkdf_provider: &HkdfUsingHmac(&SHA_256),
    aead_alg: &Gcm::<Aes128Gcm>::NEW,
    quic: None,
};

static AES_256: Tls13CipherSuite = Tls13CipherSuite {
    common: CipherSuiteCommon {
        suite: CipherSuite::TLS13_AES_256_GCM_SHA384,
        hash_provider: &SHA_384,
        confidentiality_limit: RECORDS_PER_KEY,
    },
    hkdf_provider: &HkdfUsingHmac(&SHA_384),
    aead_alg: &Gcm::<Aes256Gcm>::NEW,
    quic: None,
};

/// TLS 1.3 with AES-GCM, X25519 or P-256, and signatures by ECDSA or RSA.
pub fn provider() -> CryptoProvider {
    CryptoProvider {
        cipher_suites: [&AES_128, &AES_256].map(SupportedCipherSuite::Tls13).into(),
        kx_groups: vec![&exchange::X25519, &exchange::P256],
        signature_verification_algorithms: ALGORITHMS,
        secure_random: &Randomness,
        key_provider: &Keys,
    }
}

#[derive(Debug)]
struct Randomness;

impl SecureRandom for Randomness {
    /// An enclave's come from the CPU. Only a build with `std` can be running in none.
    fn fill(&self, out: &mut [u8]) -> Result<(), GetRandomFailed> {
        match fastsgx_attest::random(out) {
            #[cfg(any(feature = "std", test))]
            Err(fastsgx::Error::NotAWorker | fastsgx::Error::NotInEnclave) => {
                getrandom::fill(out).map_err(|_| GetRandomFailed)
            }
            filled => filled.map_err(|_| GetRandomFailed),
        }
    }
}

fn random_secret() -> Result<Zeroizing<[u8; 32]>, GetRandomFailed> {
    let mut secret = Zeroizing::new([0; 32]);
    Randomness.fill(&mut *secret).map(|()| secret)
}

/// A new private key. About one in 2³² random numbers is too large to be one, so a few tries are enough.
pub(crate) fn random_p256() -> Result<p256::SecretKey, GetRandomFailed> {
    for _ in 0..4 {
        if let Ok(key) = p256::SecretKey::from_slice(&*random_secret()?) {
            return Ok(key);
        }
    }
    Err(GetRandomFailed)
}

#[derive(Debug)]
struct Keys;

impl KeyProvider for Keys {
    fn load_private_key(
        &self,
        der: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        let key = parse_private_key(&Zeroizing::new(der));
        let key = key.ok_or_else(|| rustls::Error::General("the key is not a P-256 key".into()))?;
        Ok(Arc::new(Signer(key.into())))
    }
}

pub(crate) fn parse_private_key(der: &PrivateKeyDer<'_>) -> Option<p256::SecretKey> {
    match der {
        PrivateKeyDer::Pkcs8(der) => {
            p256::pkcs8::DecodePrivateKey::from_pkcs8_der(der.secret_pkcs8_der()).ok()
        }
        PrivateKeyDer::Sec1(der) => p256::SecretKey::from_sec1_der(der.secret_sec1_der()).ok(),
        _ => None,
    }
}
