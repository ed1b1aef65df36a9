//! What the enclave adds to serve an actor, in place of `workers.rs`.

use tally_interface::Counter;

#[derive(Default)]
struct Total;

impl Counter for Total {
    async fn add(&self, amount: u64) -> u64 {
        crate::add(amount) // the function behind one of your ecalls
    }
}

fastsgx::enclave! { actors: [Total as Counter] }
fastsgx_enclave::entry!(self); // the module that holds `enclave!`
