//! The keys and certificates of the test platform, in the shape of Intel's.
//!
//! ```text
//! root -> authority -> platform -> (signs the quoting enclave's report, which names) attestation key
//!      -> TCB signer
//! ```

use std::ops::Range;
use std::time::Duration;

use fastsgx_verify::__private::{issue, Draft};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{DerSignature, SigningKey};
use sha2::{Digest, Sha256};
use x509_cert::certificate::Version;
use x509_cert::crl::{CertificateList, RevokedCert, TbsCertList};
use x509_cert::der::asn1::{Any, BitString, ObjectIdentifier, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{self, DateTime, Encode, EncodePem, Tag};
use x509_cert::ext::pkix::{BasicConstraints, CrlNumber, KeyUsage, KeyUsages};
use x509_cert::ext::Extension;
use x509_cert::Certificate;

pub(super) const CPU_VERSION: [u8; 16] = [1; 16];
pub(super) const PCE_VERSION: u8 = 1;
pub(super) const FMSPC: [u8; 6] = [0; 6];

/// The extension in which a platform's certificate describes it.
const SGX_EXTENSION: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113741.1.13.1");

/// Everything here is made of constants and a date.
const ENCODES: &str = "the test platform's certificates encode";

pub struct Pki {
    pub(super) root: Certified,
    pub(super) authority: Certified,
    pub(super) platform: Certified,
    pub(super) tcb_signer: Certified,
    pub(super) attestation_key: SigningKey,
}

pub(super) struct Certified {
    pub(super) key: SigningKey,
    certificate: Certificate,
    pub(super) pem: String,
}

pub(super) fn date(time: Duration) -> DateTime {
    DateTime::from_unix_duration(time).expect(ENCODES)
}

fn derive_key(seed: &str, name: &str) -> SigningKey {
    SigningKey::from_slice(&Sha256::digest(format!("{seed}: {name}"))).expect(ENCODES)
}

fn extension(extn_id: ObjectIdentifier, critical: bool, value: impl Encode) -> Extension {
    Extension {
        extn_id,
        critical,
        extn_value: value.to_der().and_then(OctetString::new).expect(ENCODES),
    }
}

impl Pki {
    pub(super) fn new(seed: &str) -> Self {
        let certify = |name: &str, serial, issuer: Option<&Certified>, extensions| {
            let (key, subject) = (derive_key(seed, name), format!("CN=fastsgx test {name}"));
            let subject: x509_cert::name::Name = subject.parse().expect(ENCODES);
            let issuer_name =
                issuer.map_or(&subject, |it| it.certificate.tbs_certificate().subject()).clone();
            let draft = Draft { subject, issuer: issuer_name, serial, extensions };
            let certificate = issue(draft, key.verifying_key(), issuer.map_or(&key, |it| &it.key))
                .expect(ENCODES);
            Certified { key, pem: certificate.to_pem(LineEnding::LF).expect(ENCODES), certificate }
        };
        let of_authority = vec![
            extension(
                BasicConstraints::OID,
                true,
                BasicConstraints { ca: true, path_len_constraint: None },
            ),
            extension(KeyUsage::OID, true, KeyUsage(KeyUsages::KeyCertSign | KeyUsages::CRLSign)),
        ];
        let of_platform =
            vec![extension(SGX_EXTENSION, false, describe_platform().expect(ENCODES))];
        let of_signer =
            vec![extension(KeyUsage::OID, true, KeyUsage(KeyUsages::DigitalSignature.into()))];
        let root = certify("root", 1, None, of_authority.clone());
        let authority = certify("platform authority", 2, Some(&root), of_authority);
        Self {
            platform: certify("platform", 3, Some(&authority), of_platform),
            tcb_signer: certify("TCB signer", 4, Some(&root), of_signer),
            attestation_key: derive_key(seed, "attestation key"),
            root,
            authority,
        }
    }
}

/// The fields are numbered as in Intel's specification of its PCK certificates.
fn describe_platform() -> der::Result<Vec<Any>> {
    let field = |path: &[u32], value: der::Result<Any>| {
        let id = path.iter().try_fold(SGX_EXTENSION, |id, &arc| id.push_arc(arc))?;
        Any::encode_from(&vec![Any::encode_from(&id)?, value?])
    };
    let octets = |bytes: &[u8]| Any::new(Tag::OctetString, bytes);
    let mut tcb = Vec::from_iter(
        (1..).zip(CPU_VERSION).map(|(arc, svn)| field(&[2, arc], Any::encode_from(&svn))),
    );
    tcb.extend([
        field(&[2, 17], Any::encode_from(&PCE_VERSION)),
        field(&[2, 18], octets(&CPU_VERSION)),
    ]);
    let (platform_id, pce_id, standard_sgx) = ([0; 16], [0; 2], [0]);
    [
        field(&[1], octets(&platform_id)),
        field(&[2], Any::encode_from(&tcb.into_iter().collect::<der::Result<Vec<_>>>()?)),
        field(&[3], octets(&pce_id)),
        field(&[4], octets(&FMSPC)),
        field(&[5], Any::new(Tag::Enumerated, standard_sgx)),
    ]
    .into_iter()
    .collect()
}

impl Certified {
    /// Its revocation list, in DER.
    pub(super) fn revocation_list(
        &self,
        valid: &Range<Duration>,
        revoked: Option<&Self>,
    ) -> Vec<u8> {
        let (own, this_update) = (self.certificate.tbs_certificate(), date(valid.start).into());
        let revoke = |it: &Self| RevokedCert {
            serial_number: it.certificate.tbs_certificate().serial_number().clone(),
            revocation_date: this_update,
            crl_entry_extensions: None,
        };
        let tbs_cert_list = TbsCertList {
            version: Version::V2,
            signature: own.signature().clone(),
            issuer: own.subject().clone(),
            this_update,
            next_update: Some(date(valid.end).into()),
            revoked_certificates: revoked.map(|it| vec![revoke(it)]),
            crl_extensions: Some(vec![extension(CrlNumber::OID, false, 1_u8)]),
        };
        let signature: DerSignature = self.key.sign(&tbs_cert_list.to_der().expect(ENCODES));
        let signature = BitString::from_bytes(signature.as_bytes()).expect(ENCODES);
        let list = CertificateList {
            tbs_cert_list,
            signature_algorithm: own.signature().clone(),
            signature,
        };
        list.to_der().expect(ENCODES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_platform::TestPlatform;

    #[test]
    fn the_default_root_is_the_one_that_verifiers_know() {
        let root = TestPlatform::default().pki().root.certificate.to_der().unwrap();
        assert_eq!(hex::encode(root), hex::encode(fastsgx_verify::__private::TEST_ROOT));
    }
}
