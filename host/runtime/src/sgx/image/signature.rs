//! An image's signature structure (SIGSTRUCT), from which the CPU takes the enclave's identity.

use sgx_types::SGX_FLAGS_DEBUG;
use sha2::{Digest, Sha256};

/// Where the structure starts in a record of the signer's metadata, the SDK's `metadata_t`.
const START: usize = 64;
const LEN: usize = 1808;

// Where its fields start, as in the SDK's `enclave_css_t`.
const MODULUS: usize = 128;
const BODY: usize = 900;
const FLAGS: usize = 928;
const FLAGS_MASK: usize = 944;
const ENCLAVE_HASH: usize = 960;
const PRODUCT_ID: usize = 1024;
const SECURITY_VERSION: usize = 1026;

/// What the signer states of an enclave. Only the CPU verifies it.
pub struct Signature(Box<[u8; LEN]>);

impl Signature {
    /// The signature in a record of metadata, unless that is cut short.
    pub(super) fn in_record(record: &[u8]) -> Option<Self> {
        Some(Self(Box::new(record.get(START..START + LEN)?.try_into().ok()?)))
    }

    fn field<const N: usize>(&self, start: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[start + index])
    }

    /// All that it states of the enclave, which leaves out the key and the date.
    pub fn body(&self) -> [u8; 128] {
        self.field(BODY)
    }

    /// MRENCLAVE.
    pub fn mrenclave(&self) -> [u8; 32] {
        self.field(ENCLAVE_HASH)
    }

    /// MRSIGNER: the SHA-256 of the key's modulus, which is stored in little-endian order.
    pub fn mrsigner(&self) -> [u8; 32] {
        Sha256::digest(self.field::<384>(MODULUS)).into()
    }

    /// ISVPRODID.
    pub fn product_id(&self) -> u16 {
        u16::from_le_bytes(self.field(PRODUCT_ID))
    }

    /// ISVSVN.
    pub fn security_version(&self) -> u16 {
        u16::from_le_bytes(self.field(SECURITY_VERSION))
    }

    /// Whether it forbids creating the enclave with the DEBUG attribute.
    pub fn is_production(&self) -> bool {
        let has_debug = |start| u64::from_le_bytes(self.field(start)) & SGX_FLAGS_DEBUG != 0;
        has_debug(FLAGS_MASK) && !has_debug(FLAGS)
    }
}
