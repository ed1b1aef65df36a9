//! `fastsgx-suvm`, on the back end that `SGX_MODE` names.

mod budget;
mod hostile;
mod inside;
mod memory;
mod workers;

use fastsgx_host::{Builder, Enclave, Runtime};
use test_helpers::{patient, watchdog, Watchdog};

const PAGE: usize = 4096;

struct Fixture {
    enclave: Enclave,
    runtime: Runtime,
    _watchdog: Watchdog,
}

impl Fixture {
    #[track_caller]
    fn new() -> Self {
        Self::with(patient())
    }

    #[track_caller]
    fn with(settings: Builder) -> Self {
        let (_watchdog, runtime) = (watchdog(), settings.build().unwrap());
        Self { enclave: runtime.load(&suvm_enclave::ENCLAVE).unwrap(), runtime, _watchdog }
    }
}
