//! The choice of back end, and what each must provide.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::thread;

use fastsgx::backend::queue::ChannelId;
use fastsgx::{Cause, EnclaveId};

use crate::mapping::Mapping;
use crate::meter::Meter;
use crate::trap::Trap;
use crate::{Error, Result};

/// Where trusted code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// On ordinary threads of the host. Needs nothing, and protects nothing.
    Embedded,
    /// In a signed enclave under Intel's simulator. Needs Intel's SDK, and protects nothing.
    Simulation,
    /// In a signed enclave on SGX hardware.
    Hardware,
}

impl Backend {
    /// The back end that the `SGX_MODE` variable names. If it is unset, that is
    /// [`Hardware`](Self::Hardware) in a program that `cargo fastsgx` built for hardware, and
    /// [`Embedded`](Self::Embedded) in any other.
    pub fn from_env() -> Result<Self> {
        match std::env::var_os("SGX_MODE").unwrap_or_default().to_string_lossy().parse()? {
            Self::Embedded if built_for_hardware() => Ok(Self::Hardware),
            named => Ok(named),
        }
    }

    /// Refuses a back end that protects nothing, if this program was built for hardware.
    pub(crate) fn allowed(self) -> Result<Self> {
        if built_for_hardware() && self != Self::Hardware {
            return Err(Error::HardwareOnly(self));
        }
        Ok(self)
    }
}

/// `cargo fastsgx` sets this variable for the compiler. It is not read at run time, so no service
/// manager or `sudo` can drop it.
fn built_for_hardware() -> bool {
    option_env!("FASTSGX_BUILT_FOR") == Some("HW")
}

impl FromStr for Backend {
    type Err = Error;

    /// Reads a value of `SGX_MODE`, in either case: `HW`, `SIM`, `SW`, or nothing.
    fn from_str(mode: &str) -> Result<Self> {
        match mode.trim().to_ascii_uppercase().as_str() {
            "" => Ok(Self::Embedded),
            "SIM" | "SW" => Ok(Self::Simulation),
            "HW" => Ok(Self::Hardware),
            _ => Err(Error::UnknownMode(mode.into())),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Embedded => "embedded",
            Self::Simulation => "SGX simulation",
            Self::Hardware => "SGX hardware",
        })
    }
}

/// Where an enclave is being loaded.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) id: EnclaveId,
    /// The name of its package.
    pub(crate) name: &'a str,
    pub(crate) mapping: &'a Arc<Mapping>,
    pub(crate) meter: &'a Arc<Meter>,
}

/// How a worker's stay in its enclave ended.
pub(crate) enum Exit {
    /// Its function returned.
    Returned(fastsgx::Result<()>),
    /// Another worker's panic stopped it. That worker may not have said so yet.
    Halted,
    /// It panicked, with this text.
    Panicked(String),
    /// It overflowed its stack, ran out of memory or faulted.
    Crashed(Cause),
    /// It would not come out of an enclave that had ended, and was taken out.
    Evicted,
    /// The enclave was lost under it.
    Lost,
}

impl From<Trap> for Exit {
    fn from(trap: Trap) -> Self {
        match trap {
            Trap::Crashed(cause) => Self::Crashed(cause),
            Trap::Evicted => Self::Evicted,
        }
    }
}

/// What to do when a worker has left. It may tear the enclave down.
pub(crate) type OnExit = Box<dyn FnOnce(Exit) + Send>;

/// Serves one call on this thread, given an inbox and the mailbox. The exit may be reported from
/// another thread.
pub(crate) type Visitor = Box<dyn FnOnce(ChannelId, ChannelId, OnExit)>;

/// One load of an enclave, on some back end. Dropping it destroys the enclave.
pub(crate) trait Instance: Send + Sync {
    /// How many workers can be inside at once.
    fn thread_slots(&self) -> usize;

    /// Whether it has a `start` function.
    fn has_start(&self) -> bool;

    /// Whether it has actors or an `init`.
    fn serves(&self) -> bool;

    /// Whether it runs in Intel's simulator.
    fn is_simulated(&self) -> bool;

    /// Whether nobody but this crate will destroy it.
    fn may_be_leaked(&self) -> bool;

    /// Whether a panic lets go of its thread's locks.
    fn unwinds(&self) -> bool;

    /// Takes out the threads that are in its code now, which leaks it. Each exits as
    /// [`Exit::Evicted`].
    fn evict(&self);

    /// The way for a caller to serve its own call, if there is one.
    fn visitor(&self) -> Option<Visitor>;

    /// Starts a worker, for `actors` or else for `start`, on a new thread. Only if that succeeds is `on_exit` ever called.
    fn start(
        &self,
        thread: thread::Builder,
        inbox: ChannelId,
        actors: bool,
        on_exit: OnExit,
    ) -> Result<()>;
}
