//! SGX's reports and keys, imitated so that trusted code runs unchanged on the embedded back end.
//!
//! Everything is derived from public values, so it protects nothing. A real CPU checks a report
//! with a key of its own, so none made here passes there. Sealed data depends on how keys are
//! derived: that must never change.

use std::ops::Range;

use fastsgx::__private::backend::{Cpu, CpuError, KeyRequest, Report, TargetInfo};
use fastsgx::Image;
use rustix::rand::{getrandom, GetRandomFlags};
use sgx_types::{
    SGX_FLAGS_DEBUG, SGX_FLAGS_INITTED, SGX_FLAGS_MODE64BIT, SGX_KEYPOLICY_MRENCLAVE,
    SGX_KEYPOLICY_MRSIGNER,
};
use sha2::{Digest, Sha256};

use crate::settings::Settings;

// The fields of a report.
const FLAGS: Range<usize> = 48..56;
const MEASUREMENT: Range<usize> = 64..96;
const SIGNER: Range<usize> = 128..160;
const PRODUCT: Range<usize> = 256..258;
const VERSION: Range<usize> = 258..260;
const DATA: Range<usize> = 320..384;
const MAC: Range<usize> = 416..432;

/// Holds the enclave's report, without its data or its code.
pub(super) struct Imitation(Report);

/// Every part but the last has a fixed length, or ends in a zero.
fn digest(parts: &[&[u8]]) -> [u8; 32] {
    let start = Sha256::new_with_prefix(b"fastsgx embedded\0");
    parts.iter().fold(start, Digest::chain_update).finalize().into()
}

fn mac(target: &[u8], report: &Report) -> [u8; 32] {
    digest(&[b"report\0", target, &report[..MAC.start]])
}

impl Imitation {
    /// A debug enclave whose measurement covers its manifest, and whose signer is everyone's.
    pub(super) fn of(image: &Image, manifest: &str, settings: &Settings) -> Self {
        let mut report = [0; 432];
        let flags = SGX_FLAGS_INITTED | SGX_FLAGS_DEBUG | SGX_FLAGS_MODE64BIT;
        let package = format!("{} {}\0", image.name(), image.version());
        report[FLAGS].copy_from_slice(&flags.to_le_bytes());
        report[MEASUREMENT].copy_from_slice(&digest(&[package.as_bytes(), manifest.as_bytes()]));
        report[SIGNER].copy_from_slice(&digest(&[b"signer"]));
        report[PRODUCT].copy_from_slice(&settings.product_id.unwrap_or(0).to_le_bytes());
        report[VERSION].copy_from_slice(&settings.security_version.to_le_bytes());
        Self(report)
    }
}

impl Cpu for Imitation {
    fn random(&self, out: &mut [u8]) -> bool {
        // The kernel never cuts a request of this size short.
        out.chunks_mut(256).all(|chunk| getrandom(&mut *chunk, GetRandomFlags::empty()).is_ok())
    }

    fn report(&self, target: &TargetInfo, data: &[u8; 64]) -> Result<Report, CpuError> {
        let mut report = self.0;
        report[DATA].copy_from_slice(data);
        let mac = mac(&target[..32], &report);
        report[MAC].copy_from_slice(&mac[..16]);
        Ok(report)
    }

    fn verify(&self, report: &Report) -> Result<(), CpuError> {
        let genuine = mac(&self.0[MEASUREMENT], report)[..16] == report[MAC];
        genuine.then_some(()).ok_or(CpuError::Refused)
    }

    fn key(&self, request: &KeyRequest, out: &mut [u8; 16]) -> Result<(), CpuError> {
        let half = |bytes: &[u8], at: usize| u16::from_le_bytes([bytes[at], bytes[at + 1]]);
        let (policy, version) = (half(request, 2), half(request, 4));
        let bound = |bit, field| if policy & bit == 0 { &[0; 32][..] } else { &self.0[field] };
        let measurement = bound(SGX_KEYPOLICY_MRENCLAVE, MEASUREMENT);
        let signer = bound(SGX_KEYPOLICY_MRSIGNER, SIGNER);
        if version > half(&self.0, VERSION.start) {
            return Err(CpuError::Refused);
        }
        let key = digest(&[b"key\0", request, measurement, signer, &self.0[PRODUCT]]);
        out.copy_from_slice(&key[..16]);
        Ok(())
    }
}
