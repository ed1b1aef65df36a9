//! The emulator, in a process that has not asked for it.

use fastsgx_host::Error;
use test_helpers::{assert_passed, patient, run_child};

const SGX_ERROR_NO_DEVICE: u32 = 0x2006;

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn without_its_variable_the_emulator_loads_nothing() {
    let test = "opting_in::without_its_variable_the_emulator_loads_nothing";
    assert_passed(run_child(test, &[("FASTSGX_EMULATION", "")], || {
        let error = patient().build().unwrap().load(&workers_enclave::ENCLAVE).unwrap_err();
        // Only a machine with a device of its own gets as far as the loader.
        assert!(matches!(error, Error::NoDevice(_) | Error::Sgx(SGX_ERROR_NO_DEVICE)), "{error}");
    }));
}
