//! Quotes and collateral in Intel's formats, under a root whose key is public. They let the whole of remote
//! attestation run with no SGX, and prove nothing: no report is checked before it is quoted.

mod pki;

use std::sync::OnceLock;
use std::time::{Duration, UNIX_EPOCH};

use fastsgx_verify::Collateral;
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use serde_json::{json, Value};
use sha2::{Digest, Sha256};

use self::pki::{date, Pki, CPU_VERSION, FMSPC, PCE_VERSION};
use crate::platform::Platform;
use crate::Error;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

// Who the quoting enclave is.
const QE_SIGNER: [u8; 32] = *b"fastsgx test quoting enclave....";
const QE_PRODUCT: u16 = 1;
const QE_VERSION: u16 = 1;
/// Initialized, 64-bit, and with the provisioning key.
const QE_FLAGS: u8 = 0x15;

// The numbers in a quote, from `sgx_quote_3.h`.
const QUOTE_VERSION: u16 = 3;
const ECDSA_P256: u16 = 2;
const PCK_CERTIFICATE_CHAIN: u16 = 5;
const REPORT_BODY_BYTES: usize = 384;

/// An imitation of a machine with SGX. The default one is up to date.
pub struct TestPlatform {
    /// Intel's word for its state.
    pub status: &'static str,
    /// The advisories that apply to it.
    pub advisories: &'static [&'static str],
    /// Whether its certificate is revoked.
    pub is_revoked: bool,
    /// How long new collateral is valid.
    pub lifetime: Duration,
    /// What its keys are derived from. Only the default gives the test root that verifiers know.
    pub seed: &'static str,
    /// Its keys and certificates, which are made when they are first needed.
    pub pki: OnceLock<Pki>,
}

impl Default for TestPlatform {
    fn default() -> Self {
        let (status, seed) = ("UpToDate", "fastsgx test root 1");
        Self {
            status,
            advisories: &[],
            is_revoked: false,
            lifetime: 30 * DAY,
            seed,
            pki: OnceLock::new(),
        }
    }
}

/// A signature as quotes and collateral have it: its two numbers side by side.
fn sign(key: &SigningKey, message: &[u8]) -> Vec<u8> {
    Signer::<Signature>::sign(key, message).to_vec()
}

impl TestPlatform {
    fn pki(&self) -> &Pki {
        self.pki.get_or_init(|| Pki::new(self.seed))
    }

    /// Collateral that is issued at `now`. It is dated a day back, for clocks that differ.
    pub fn collateral_at(&self, now: Duration) -> Collateral {
        let (pki, valid) = (self.pki(), now - DAY..now + self.lifetime);
        let (issued, expires) = (date(valid.start).to_string(), date(valid.end).to_string());
        let signed = |name: &str, mut body: Value| {
            (body["issueDate"], body["nextUpdate"]) = (json!(issued), json!(expires));
            body["tcbEvaluationDataNumber"] = json!(1);
            let signature = hex::encode(sign(&pki.tcb_signer.key, body.to_string().as_bytes()));
            json!({ name: body, "signature": signature }).to_string()
        };
        let components = CPU_VERSION.map(|svn| json!({ "svn": svn }));
        let tcb_info = json!({
            "id": "SGX", "version": 3, "fmspc": hex::encode(FMSPC), "pceId": "0000", "tcbType": 0,
            "tcbLevels": [{
                "tcb": { "sgxtcbcomponents": components, "pcesvn": PCE_VERSION },
                "tcbDate": issued, "tcbStatus": self.status, "advisoryIDs": self.advisories,
            }],
        });
        let qe_identity = json!({
            "id": "QE", "version": 2, "miscselect": "00000000", "miscselectMask": "FFFFFFFF",
            "attributes": format!("{QE_FLAGS:02x}{:030}", 0), "attributesMask": "F".repeat(32),
            "mrsigner": hex::encode(QE_SIGNER), "isvprodid": QE_PRODUCT,
            "tcbLevels": [{ "tcb": { "isvsvn": QE_VERSION }, "tcbDate": issued, "tcbStatus": "UpToDate" }],
        });
        let signer_chain = [&pki.tcb_signer.pem[..], &pki.root.pem].concat();
        Collateral {
            tcb_info: signed("tcbInfo", tcb_info),
            tcb_info_issuer_chain: signer_chain.clone(),
            pck_crl: pki
                .authority
                .revocation_list(&valid, self.is_revoked.then_some(&pki.platform)),
            root_ca_crl: pki.root.revocation_list(&valid, None),
            pck_crl_issuer_chain: [&pki.authority.pem[..], &pki.root.pem].concat(),
            qe_identity: signed("enclaveIdentity", qe_identity),
            qe_identity_issuer_chain: signer_chain,
        }
    }

    /// What follows a quote's own signature: the attestation key, and how the platform certifies that.
    fn certification(pki: &Pki) -> Vec<u8> {
        let (point, authentication) =
            (pki.attestation_key.verifying_key().to_sec1_point(false), [0; 32]);
        let key = &point.as_bytes()[1..];
        let mut report = [0; REPORT_BODY_BYTES];
        let data = Sha256::new_with_prefix(key).chain_update(authentication).finalize();
        // The offsets are those of `sgx_report.h`.
        for (offset, field) in [
            (48, &[QE_FLAGS][..]),
            (128, &QE_SIGNER),
            (256, &QE_PRODUCT.to_le_bytes()),
            (258, &QE_VERSION.to_le_bytes()),
            (320, &data),
        ] {
            report[offset..][..field.len()].copy_from_slice(field);
        }
        let chain = [&pki.platform.pem[..], &pki.authority.pem, &pki.root.pem, "\0"].concat();
        [
            key,
            &report,
            &sign(&pki.platform.key, &report),
            &(authentication.len() as u16).to_le_bytes(),
            &authentication,
            &PCK_CERTIFICATE_CHAIN.to_le_bytes(),
            &(chain.len() as u32).to_le_bytes(),
            chain.as_bytes(),
        ]
        .concat()
    }
}

impl Platform for TestPlatform {
    fn target(&self) -> Result<[u8; 512], Error> {
        Ok([0; 512])
    }

    fn quote(&self, report: &[u8; 432]) -> Result<Vec<u8>, Error> {
        let (reserved, user_data) = ([0; 4], [0; 20]);
        let signed = [
            &QUOTE_VERSION.to_le_bytes()[..],
            &ECDSA_P256.to_le_bytes(),
            &reserved,
            &QE_VERSION.to_le_bytes(),
            &u16::from(PCE_VERSION).to_le_bytes(),
            &dcap_qvl::INTEL_QE_VENDOR_ID,
            &user_data,
            &report[..REPORT_BODY_BYTES],
        ]
        .concat();
        let proof =
            [sign(&self.pki().attestation_key, &signed), Self::certification(self.pki())].concat();
        Ok([&signed[..], &(proof.len() as u32).to_le_bytes(), &proof].concat())
    }

    fn collateral(&self, _: [u8; 6], _: &str) -> Result<Collateral, Error> {
        Ok(self.collateral_at(UNIX_EPOCH.elapsed().unwrap_or_default()))
    }
}
