//! Whatever ends an enclave, or the process around it, the host lives or is told why.

mod callers;
mod endings;
#[allow(unsafe_code)]
mod process;

use crashing_enclave::CrasherRef;
use fastsgx_host::{Enclave, HeapLimit, Runtime};

#[global_allocator]
static ALLOCATOR: HeapLimit = HeapLimit::new(std::alloc::System);

/// An enclave with an actor that has answered a call.
fn load(runtime: &Runtime) -> (Enclave, CrasherRef) {
    let enclave = runtime.load(&crashing_enclave::ENCLAVE).unwrap();
    let actor = CrasherRef::spawn(&enclave).unwrap();
    assert_eq!(actor.echo(7).wait(), Ok(7));
    (enclave, actor)
}
