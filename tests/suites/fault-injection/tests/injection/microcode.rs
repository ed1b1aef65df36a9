//! Sealed data, across changes of the CPU's microcode.

use attest_enclave::{ClientRef, TextResult};
use fastsgx_attest::Error;

use crate::alone;

#[test]
#[cfg_attr(not(emulated), ignore = "needs the emulation")]
fn older_microcode_is_named_and_the_data_opens_again_after_an_update() {
    alone(|| {
        let runtime = test_helpers::patient().build().unwrap();
        // Microcode changes only at a restart, so each step has a new load.
        let on = |microcode, step: &dyn Fn(ClientRef) -> fastsgx::Result<TextResult<Vec<u8>>>| {
            fault_injection_suite::set_microcode(microcode);
            let enclave = runtime.load(&attest_enclave::ENCLAVE).unwrap();
            step(ClientRef::spawn(&enclave).unwrap()).unwrap()
        };
        for to_signer in [false, true] {
            let sealed = on(5, &|client| client.seal(to_signer, "key", b"secret").wait()).unwrap();
            let unseal = |client: ClientRef| client.unseal(to_signer, "key", &sealed).wait();
            assert_eq!(on(4, &unseal), Err(Error::LaterMicrocode.to_string()));
            assert_eq!(on(5, &unseal), Ok(b"secret".into()));
            assert_eq!(on(6, &unseal), Ok(b"secret".into()));
        }
    });
}
