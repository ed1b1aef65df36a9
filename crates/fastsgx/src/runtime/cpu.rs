//! What the CPU does for an enclave. The byte arrays are SGX's structures of those names.

use super::thread::ThreadContext;
use crate::{Error, Result};

/// A `REPORT`: who an enclave is, under a code that only its target can check.
pub type Report = [u8; 432];
/// A `TARGETINFO`: whom a report is for.
pub type TargetInfo = [u8; 512];
/// A `KEYREQUEST`: what a key is to depend on.
pub type KeyRequest = [u8; 512];

/// Why the CPU gave no report or key, or would not vouch for a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuError {
    /// The SDK needs some heap for this, and there is none.
    OutOfMemory,
    /// The key is that of a later microcode version than this CPU runs.
    LaterMicrocode,
    /// The report is not this CPU's, or the key is not one that this enclave may have.
    Refused,
}

/// The instructions, or an imitation of them.
pub trait Cpu: Send + Sync {
    /// Fills `out` with bytes that the host cannot know. Returns whether it could.
    fn random(&self, out: &mut [u8]) -> bool;

    /// This enclave's report for `target`, with `data` in it.
    fn report(&self, target: &TargetInfo, data: &[u8; 64]) -> Result<Report, CpuError>;

    /// Succeeds if this CPU made `report` for this enclave.
    fn verify(&self, report: &Report) -> Result<(), CpuError>;

    /// Derives a key, unless the request is for a later version than this enclave or CPU has.
    fn key(&self, request: &KeyRequest, out: &mut [u8; 16]) -> Result<(), CpuError>;
}

/// Runs `work` on the CPU of the enclave that this thread is a worker of.
pub fn with_cpu<T>(work: impl FnOnce(&dyn Cpu) -> T) -> Result<T> {
    ThreadContext::worker()?.runtime.cpu.as_deref().map(work).ok_or(Error::NotInEnclave)
}

/// Fills `out` with random bytes that the host cannot know.
pub fn random(out: &mut [u8]) -> Result<()> {
    with_cpu(|cpu| cpu.random(out))?.then_some(()).ok_or(Error::NoRandomness)
}
