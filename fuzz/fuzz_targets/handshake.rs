//! A running enclave's side of the handshake, and its unsealing, on any bytes.
//!
//! ```text
//! cargo +nightly fuzz run --features run handshake -- -max_total_time=60 -timeout=5 -len_control=0 -max_len=600
//! ```

#![no_main]

use std::sync::LazyLock;

use attest_enclave::ClientRef;
use fastsgx::__private::testing::{call_encoded, Encoded};
use fastsgx::{Error, Failure, Handle};
use fastsgx_attest::__private::AcceptorRef;
use fastsgx_host::Runtime;

static FIXTURE: LazyLock<(AcceptorRef, ClientRef, Runtime)> = LazyLock::new(|| {
    let runtime =
        Runtime::builder().region_bytes(8 << 20).max_message_bytes(1 << 20).build().unwrap();
    let enclave = runtime.load(&attest_enclave::ENCLAVE).unwrap();
    (AcceptorRef::lookup(&enclave).unwrap(), ClientRef::spawn(&enclave).unwrap(), runtime)
});

/// `bytes`, cut or padded to `N`.
fn sized<const N: usize>(bytes: &[u8]) -> [u8; N] {
    std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0))
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let ([choice, head_len, bytes @ ..], (acceptor, client, _)) = (data, &*FIXTURE) else { return };
    match choice % 4 {
        step @ (0 | 1) => {
            let method = &AcceptorRef::INTERFACE.methods[usize::from(step)];
            let arguments = Encoded::private(bytes.into(), usize::from(*head_len));
            match call_encoded(acceptor, method, arguments).wait() {
                // A refusal starts with a one.
                Ok(reply) => assert!(step == 0 || reply.into_private().unwrap().0[0] == 1),
                Err(Error::Call { failure: Failure::Undecodable, .. }) => {}
                Err(error) => panic!("step {step} failed with: {error}"),
            }
        }
        2 => {
            let (key, rest) = bytes.split_at(bytes.len().min(32));
            if let Ok((token, ..)) = acceptor.hello(sized(key), sized(rest)).wait().unwrap() {
                assert!(
                    acceptor.finish(token, sized(rest)).wait().unwrap().is_err(),
                    "a forged link"
                );
            }
        }
        _ => assert!(client.unseal(head_len % 2 == 1, "", bytes).wait().unwrap().is_err()),
    }
});
