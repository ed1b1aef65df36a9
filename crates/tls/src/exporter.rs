//! The value that only the two ends of one TLS session share (RFC 9266).
//!
//! Without `std`, `rustls` has no exporter. It does give the exporter's secret to a key log, and section 7.5 of RFC
//! 8446 says the rest.

use core::fmt;

use rustls::crypto::tls13::OkmBlock;
use rustls::{KeyLog, Tls13CipherSuite};
use spin::mutex::SpinMutex;

const SECRET: &str = "EXPORTER_SECRET";
const LABEL: &[u8] = b"EXPORTER-Channel-Binding";
const LABEL_PREFIX: &[u8] = b"tls13 ";

/// The key log of one session. It takes no other secret, and wipes this one.
#[derive(Default)]
pub(crate) struct Exporter(SpinMutex<Option<OkmBlock>>);

impl KeyLog for Exporter {
    fn will_log(&self, label: &str) -> bool {
        label == SECRET
    }

    fn log(&self, label: &str, _client_random: &[u8], secret: &[u8]) {
        if self.will_log(label) {
            *self.0.lock() = Some(OkmBlock::new(secret));
        }
    }
}

impl Exporter {
    /// The session's channel binding. It can be taken once, after the handshake.
    pub(crate) fn take_binding(&self, suite: &Tls13CipherSuite) -> Option<[u8; 32]> {
        let (secret, hash) = (self.0.lock().take()?, suite.common.hash_provider);
        let mut derived = zeroize::Zeroizing::new([0; OkmBlock::MAX_LEN]);
        let (derived, mut binding) = (derived.get_mut(..hash.output_len())?, [0; 32]);
        expand_label(suite, &secret, LABEL, derived)?;
        expand_label(suite, &OkmBlock::new(derived), b"exporter", &mut binding)?;
        Some(binding)
    }
}

/// `HKDF-Expand-Label`, whose context here is always the digest of nothing.
fn expand_label(
    suite: &Tls13CipherSuite,
    secret: &OkmBlock,
    label: &[u8],
    out: &mut [u8],
) -> Option<()> {
    let context = suite.common.hash_provider.hash(&[]);
    let info: [&[u8]; 6] = [
        &u16::try_from(out.len()).ok()?.to_be_bytes(),
        &[u8::try_from(LABEL_PREFIX.len() + label.len()).ok()?],
        LABEL_PREFIX,
        label,
        &[u8::try_from(context.as_ref().len()).ok()?],
        context.as_ref(),
    ];
    suite.hkdf_provider.expander_for_okm(secret).expand_slice(&info, out).ok()
}

impl fmt::Debug for Exporter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exporter").finish_non_exhaustive()
    }
}
