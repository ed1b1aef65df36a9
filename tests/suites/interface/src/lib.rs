//! What the tests of interfaces share. `SGX_MODE` picks the back end.

use fastsgx::__private::codegen::{Encode, Method, Serde};
use fastsgx::__private::testing::{call_encoded, encode, Encoded};
use fastsgx::{Error, Failure, Handle, Result};
use fastsgx_host::{Enclave, Runtime};
use test_helpers::{patient, PATIENCE};

/// A runtime with the `interface-enclave`.
pub fn load() -> (Runtime, Enclave) {
    let runtime = patient().build().unwrap();
    let enclave = runtime.load(&interface_enclave::ENCLAVE).unwrap();
    (runtime, enclave)
}

/// The place of a method in its interface's table.
pub fn place<H: Handle>(name: &str) -> usize {
    H::INTERFACE.methods.iter().position(|method| method.name == name).unwrap()
}

/// A method's entry in its interface's table.
pub fn method<H: Handle>(name: &str) -> &'static Method {
    &H::INTERFACE.methods[place::<H>(name)]
}

/// Calls a method with `bytes`, of which it claims that the last `head_len` are the head.
pub fn call_raw<H: Handle>(to: &H, name: &str, bytes: &[u8], head_len: usize) -> Result<Vec<u8>> {
    let arguments = Encoded::private(bytes.into(), head_len);
    let reply = call_encoded(to, method::<H>(name), arguments).timeout(PATIENCE).wait()?;
    Ok(reply.into_private()?.0)
}

/// The bytes of `value` as an argument.
pub fn encoded<T>(value: &T) -> Vec<u8>
where
    Serde: Encode<T>,
{
    encode(|writer| Serde::encode(value, writer)).and_then(Encoded::into_private).unwrap().0
}

/// The error of a call that failed.
pub fn failed(interface: &'static str, method: &'static str, failure: Failure) -> Error {
    Error::Call { interface, method, failure }
}
