//! The actor that tells each enclave which loop serves it.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};

use fastsgx::{EnclaveId, Failure, Handle};
use fastsgx_host::Runtime;
use fastsgx_io::protocol::{Io, IoRef, ResolverRef};

#[derive(Default)]
struct Directory {
    loops: BTreeMap<EnclaveId, [u8; 16]>,
    resolvers: BTreeMap<EnclaveId, ResolverRef>,
}

impl Io for Directory {
    async fn find(&self) -> Option<[u8; 16]> {
        self.loops.get(&fastsgx::caller()?).copied()
    }

    async fn register(&mut self, enclave: EnclaveId, address: [u8; 16]) -> bool {
        fastsgx::caller() == Some(EnclaveId::HOST)
            && *self.loops.entry(enclave).or_insert(address) == address
    }

    async fn unregister(&mut self, enclave: EnclaveId) {
        if fastsgx::caller() == Some(EnclaveId::HOST) {
            self.loops.remove(&enclave);
            self.resolvers.remove(&enclave);
        }
    }

    async fn resolver(&self) -> Option<ResolverRef> {
        self.resolvers.get(&fastsgx::caller()?).cloned()
    }

    async fn set_resolver(&mut self, enclave: EnclaveId, resolver: ResolverRef) {
        if fastsgx::caller() == Some(EnclaveId::HOST) {
            self.resolvers.insert(enclave, resolver);
        }
    }

    async fn unix_time(&self) -> Duration {
        UNIX_EPOCH.elapsed().unwrap_or_default()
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
