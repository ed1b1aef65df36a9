//! Embedded enclaves in a host whose own allocator commits pages in a `SIGSEGV` handler, and counts nothing.

use crashing_enclave::CrasherRef;
use fastsgx_heap::{Commit, Heap, Mmap, Policy};
use fastsgx_host::Backend;
use test_helpers::{assert_says, patient, watchdog};

#[global_allocator]
static HEAP: Heap<Mmap> = Heap::new(Mmap::new(), 1 << 30, Policy::new(Commit::OnTouch));

#[test]
#[cfg_attr(built_for_hardware, ignore = "needs the embedded back end")]
fn its_faults_are_no_crash_and_a_crash_is_still_named() {
    let (_watchdog, runtime) = (watchdog(), patient().backend(Backend::Embedded).build().unwrap());
    let load = || CrasherRef::spawn(&runtime.load(&crashing_enclave::ENCLAVE).unwrap()).unwrap();
    assert_says(load().write_to_constant().wait().unwrap_err(), &["bad address"]);
    assert_says(load().keep_blocks(1, 1 << 40).wait().unwrap_err(), &["raise `heap`"]);
    assert_eq!(load().keep_blocks(20, 100 << 10).wait(), Ok(()));
}
