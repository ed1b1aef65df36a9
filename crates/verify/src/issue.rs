//! Signing a certificate with a P-256 key.

use alloc::vec::Vec;

use p256::ecdsa::{DerSignature, SigningKey, VerifyingKey};
use x509_cert::builder::profile::BuilderProfile;
use x509_cert::builder::{Builder, CertificateBuilder};
use x509_cert::der::DateTime;
use x509_cert::ext::Extension;
use x509_cert::name::Name;
use x509_cert::serial_number::SerialNumber;
use x509_cert::spki::{SubjectPublicKeyInfoOwned, SubjectPublicKeyInfoRef};
use x509_cert::time::{Time, Validity};
use x509_cert::{Certificate, TbsCertificate};

/// What a certificate is to say, apart from its key.
pub struct Draft {
    /// Whose it is.
    pub subject: Name,
    /// Who signs it.
    pub issuer: Name,
    /// Its serial number.
    pub serial: u64,
    /// All its extensions.
    pub extensions: Vec<Extension>,
}

impl BuilderProfile for Draft {
    fn get_issuer(&self, _: &Name) -> Name {
        self.issuer.clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        _: SubjectPublicKeyInfoRef<'_>,
        _: SubjectPublicKeyInfoRef<'_>,
        _: &TbsCertificate,
    ) -> x509_cert::builder::Result<Vec<Extension>> {
        Ok(self.extensions.clone())
    }
}

/// A certificate for `key` that never expires. An enclave has no clock to date one by: it is the collateral that
/// expires.
pub fn issue(draft: Draft, key: &VerifyingKey, signer: &SigningKey) -> Option<Certificate> {
    let start = DateTime::new(2001, 1, 1, 0, 0, 0).ok()?;
    let validity = Validity::new(Time::from(start), Time::INFINITY);
    let (serial, key) =
        (SerialNumber::from(draft.serial), SubjectPublicKeyInfoOwned::from_key(key).ok()?);
    CertificateBuilder::new(draft, serial, validity, key)
        .ok()?
        .build::<_, DerSignature>(signer)
        .ok()
}
