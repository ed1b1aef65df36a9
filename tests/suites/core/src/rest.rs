//! Waiting until an enclave's actor workers are at rest, so that its next call is a rare one.

use std::thread;
use std::time::Duration;

use fastsgx::Place;
use fastsgx_host::Enclave;
use test_helpers::until;

/// Waits until every worker sleeps, and has made no transition for a millisecond.
pub fn await_sleep(enclave: &Enclave) {
    let (side_runtime, id) = enclave.__locate().unwrap();
    until("the workers sleep", || {
        let before = enclave.stats();
        thread::sleep(Duration::from_millis(1));
        let idle = side_runtime.shared().idle_workers(id.get());
        idle == before.workers as u64 && enclave.stats().transitions == before.transitions
    });
}

/// Waits until the enclave is down to one worker, and that sleeps.
pub fn settle(enclave: &Enclave) {
    await_sleep(enclave);
    until("one worker is left", || enclave.stats().workers == 1);
    await_sleep(enclave);
}
