//! The actor that tells each enclave which loop serves it.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use fastsgx::{EnclaveId, Failure, Handle};
use fastsgx_host::Runtime;
use fastsgx_io::protocol::{Io, IoRef};

#[derive(Default)]
struct Directory(BTreeMap<EnclaveId, [u8; 16]>);

impl Io for Directory {
    async fn find(&self) -> Option<[u8; 16]> {
        self.0.get(&fastsgx::caller()?).copied()
    }

    async fn register(&mut self, enclave: EnclaveId, address: [u8; 16]) -> bool {
        fastsgx::caller() == Some(EnclaveId::HOST)
            && *self.0.entry(enclave).or_insert(address) == address
    }

    async fn unregister(&mut self, enclave: EnclaveId) {
        if fastsgx::caller() == Some(EnclaveId::HOST) {
            self.0.remove(&enclave);
        }
    }
}

/// The directory of `runtime`, which is made on first use and lasts as long as that does.
pub(crate) fn of(runtime: &Runtime) -> fastsgx::Result<IoRef> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    match IoRef::lookup(runtime) {
        Err(fastsgx::Error::Call { failure: Failure::NotFound, .. }) => {
            let directory = IoRef::serve(runtime, Directory::default())?;
            directory.detach();
            Ok(directory)
        }
        found => found,
    }
}
