//! An enclave on Intel's SDK alone, reached by ecalls or by switchless calls.
//!
//! It exists only if `SGX_SDK` named an SDK when this crate was built. See [`available`].

use std::net::TcpListener;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;

#[cfg(sdk)]
#[allow(unsafe_code)]
mod enclave;
#[cfg(sdk)]
#[allow(unsafe_code)]
mod library;
#[cfg(sdk)]
#[allow(unsafe_code)]
mod workers;

/// A result whose error is only for showing.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// What a key maps to.
pub type Value = [u8; 1024];

/// Which of Intel's loaders to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The simulator.
    Simulation,
    /// SGX hardware.
    Hardware,
}

/// How a call gets into the enclave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mechanism {
    /// The calling thread enters.
    Ecall,
    /// A worker inside takes it, with Intel's default configuration.
    Switchless,
}

/// What an enclave holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Keys and values, in a hash map.
    Hash,
    /// Keys and values, in a tree map.
    Tree,
    /// The slot of each key, in a hash map.
    HashKeys,
    /// The slot of each key, in a tree map.
    TreeKeys,
    /// Values, whose keys are slots.
    Values,
}

/// Intel's own counts of the calls that were meant to be switchless.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Those that a worker took.
    pub processed: u64,
    /// Those that fell back to an ecall.
    pub missed: u64,
}

/// A loaded enclave. Dropping it destroys it.
pub trait Enclave {
    /// Returns the next word.
    fn ping(&self, word: u64) -> Result<u64>;

    /// Passes `bytes` as an `[in]` buffer, and returns their digest.
    fn digest(&self, bytes: &[u8]) -> Result<u64>;

    /// Passes `bytes` as a `[user_check]` pointer. Returns the next word, if they lie outside the enclave.
    fn lend(&self, word: u64, bytes: &[u8]) -> Result<u64>;

    /// Stores `value` under `key`.
    fn put(&self, key: u64, value: &Value) -> Result<()>;

    /// Copies the value under `key` into `value`, and returns whether there was one.
    fn get(&self, key: u64, value: &mut Value) -> Result<bool>;

    /// The slot of `key`. With `create`, a new key gets the next one.
    fn slot(&self, key: u64, create: bool) -> Result<Option<u64>>;

    /// Its ecalls so far: the plain ones, those that were meant to be switchless, and its worker's.
    fn transitions(&self) -> u64;

    /// Calls until the switchless worker answers, and returns its counters. Nothing, with no worker.
    fn wake(&self) -> Result<Option<Counters>>;

    /// Waits until the switchless worker sleeps, and returns its counters. Nothing, with no worker.
    fn rest(&self) -> Result<Option<Counters>>;
}

const NO_SDK: &str = "needs Intel's SDK; set SGX_SDK to its folder";

/// Fails, with the reason, if this crate was built with no SDK.
pub fn available() -> Result<()> {
    cfg!(sdk).then_some(()).ok_or_else(|| NO_SDK.into())
}

/// Loads an enclave. Its switchless workers inherit this thread's CPUs.
#[cfg_attr(not(sdk), allow(unused_variables))]
pub fn load(mode: Mode, mechanism: Mechanism, role: Option<Role>) -> Result<Box<dyn Enclave>> {
    #[cfg(sdk)]
    return Ok(Box::new(enclave::Loaded::new(mode, mechanism, role)?));
    #[cfg(not(sdk))]
    Err(NO_SDK.into())
}

/// Runs the cache example's protocols and store in an enclave, on this thread, with one ocall for
/// each system call. Counts those in `ocalls`, and returns when `stop` is ready to read.
#[cfg_attr(not(sdk), allow(unused_variables))]
pub fn serve_cache(
    mode: Mode,
    memory: usize,
    listener: TcpListener,
    stop: BorrowedFd<'_>,
    ocalls: &AtomicU64,
) -> Result<()> {
    // The role only chooses the largest heap.
    #[cfg(sdk)]
    return enclave::Loaded::new(mode, Mechanism::Ecall, Some(Role::Hash))?
        .serve_cache(memory, listener, stop, ocalls);
    #[cfg(not(sdk))]
    Err(NO_SDK.into())
}
