//! What can go wrong on the host.

use std::{fmt, io};

use fastsgx::backend::queue::{SEATS, SIDES};
use fastsgx::{Address, Cause, EnclaveId};

use crate::Backend;

/// The result of managing a runtime, an enclave or a worker.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why managing a runtime, an enclave or a worker failed. Its `Debug` form is its message, so that
/// `main` can return it.
#[non_exhaustive]
pub enum Error {
    /// `SGX_MODE` has this value, which names no back end.
    UnknownMode(String),
    /// The embedded back end was asked for, and this program was built without it.
    NoEmbedded,
    /// This build has no such back end.
    Unsupported(Backend),
    /// A setting is wrong, in the way that this says.
    Setting(String),
    /// The OS would not reserve the region's address space.
    Reserve {
        /// How much was asked for.
        bytes: usize,
        /// The OS's reason.
        source: io::Error,
    },
    /// The OS would not start a thread.
    Thread(io::Error),
    /// The runtime has as many enclaves as it can hold.
    TooManyEnclaves,
    /// The runtime has as many workers as it can hold.
    TooManyWorkers,
    /// Every thread slot of the enclave is in use.
    NoThreadSlot {
        /// The enclave.
        enclave: EnclaveId,
        /// How many slots it has for workers.
        limit: usize,
    },
    /// The enclave was unloaded or lost.
    Ended {
        /// The enclave.
        enclave: EnclaveId,
        /// What happened to it.
        cause: Cause,
    },
    /// The enclave panicked, and has ended.
    Panicked {
        /// The enclave.
        enclave: EnclaveId,
        /// The panic's text, if the enclave gave it out.
        text: String,
    },
    /// These workers were still inside their enclaves at the deadline.
    Stuck(Vec<Address>),
    /// A worker's function returned this error, or setting a channel up met it.
    Messaging(fastsgx::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::UnknownMode(mode) => write!(
                f,
                "SGX_MODE is {mode:?}; set it to HW or SIM, or unset it for the embedded back end"
            ),
            Self::NoEmbedded => f.write_str(
                "this program was built without the embedded back end; set SGX_MODE to HW or SIM, \
                 or enable the `embedded` feature of fastsgx-host",
            ),
            Self::Unsupported(backend) => {
                write!(f, "there is no {backend} back end in this build; unset SGX_MODE")
            }
            Self::Setting(problem) => f.write_str(problem),
            Self::Reserve { bytes, source } => write!(
                f,
                "could not reserve {} MiB of address space for the region ({source}); lower \
                 `region_bytes`, or lift the limit on virtual memory",
                bytes >> 20
            ),
            Self::Thread(source) => {
                write!(f, "could not start a thread ({source}); raise the limit on processes")
            }
            Self::TooManyEnclaves => write!(
                f,
                "a runtime holds {} enclaves at once, and 2^32 in its life; unload one, or start \
                 another runtime",
                SIDES - 1
            ),
            Self::TooManyWorkers => {
                write!(f, "a runtime holds {} workers at once; drop or stop one", SEATS - 1)
            }
            Self::NoThreadSlot { enclave, limit } => write!(
                f,
                "all {limit} thread slots of {enclave} are in use; stop a worker, or raise \
                 `thread-slots` under [package.metadata.fastsgx] in its Cargo.toml"
            ),
            Self::Ended { enclave, cause } => write!(f, "{enclave} {cause}"),
            Self::Panicked { enclave, text } => {
                write!(f, "{enclave} panicked, and must be loaded again: {text}")
            }
            Self::Stuck(workers) => {
                let names: Vec<_> = workers.iter().map(Address::to_string).collect();
                write!(
                    f,
                    "still running at the deadline: {}; allow more time, or have long work check \
                     `Worker::is_stopped`",
                    names.join(", ")
                )
            }
            Self::Messaging(error) => error.fmt(f),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<fastsgx::Error> for Error {
    fn from(error: fastsgx::Error) -> Self {
        Self::Messaging(error)
    }
}
