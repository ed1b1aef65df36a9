//! The threads that an enclave leaves behind.

use core_suite::WorkerFixture;
use test_helpers::{in_child, os, until};
use workers_enclave::command::*;

#[test]
fn no_thread_outlives_an_enclave_that_is_unloaded_or_panics() {
    in_child("threads::no_thread_outlives_an_enclave_that_is_unloaded_or_panics", || {
        let alone = os::threads();
        let mut fixture = WorkerFixture::new(0);
        // The runtime has two threads of its own.
        let settle = || until("the enclave's threads have gone", || os::threads() == alone + 2);
        for panics in [0, 1, 3].repeat(5) {
            let enclave = fixture.runtime.load(&workers_enclave::ENCLAVE).unwrap();
            let threads = [(); 3].map(|()| enclave.new_worker().unwrap());
            assert!(os::threads() >= alone + 5);
            for thread in &threads[..panics] {
                fixture.me.send(thread.address(), PANIC, 0).ok();
            }
            match panics {
                0 => enclave.unload().unwrap(),
                _ => assert!(threads[0].join().is_err()),
            }
            settle();
        }
        fixture.enclave.new_worker().unwrap();
        drop(fixture);
        until("the runtime's threads have gone", || os::threads() == alone);
    });
}
