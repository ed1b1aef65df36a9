//! The runtimes that a test starts: ours and tokio's.

use std::future::Future;

use fastsgx_host::{Builder, Runtime};

use crate::PATIENCE;

/// Settings under which a busy machine cannot make a shutdown miss its deadline.
pub fn patient() -> Builder {
    Runtime::builder().shutdown_timeout(PATIENCE)
}

/// Runs `future` under tokio, on this thread.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// Has one thread run all of an enclave's handlers, for a test that rations the heap with `Counting`. That
/// allocator reserves nothing, would refuse a new worker's thread its start, and does not ration a caller.
pub fn use_one_worker(enclave: &fastsgx_host::Enclave) {
    enclave.set_fallback(false);
    enclave.set_workers(1..=1).unwrap();
}
