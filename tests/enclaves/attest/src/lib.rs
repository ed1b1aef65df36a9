//! The two ends of a link, for a test that plays the host to direct.

#![no_std]

extern crate alloc;

mod agent;
mod keeper;

use alloc::string::{String, ToString};
use core::fmt::Display;

use fastsgx::{EnclaveId, Filter, Handle, Here, Worker};
use fastsgx_attest::Policy;

pub use agent::{Agent, AgentRef, Mole, Step, Who, Wish};
pub use keeper::{secret, Keeper, KeeperRef, Safe, MARKER};

/// A result whose error can travel in a reply.
pub type Told<T> = Result<T, String>;

fn told<T>(result: Result<T, impl Display>) -> Told<T> {
    result.map_err(|error| error.to_string())
}

const FAMILY: Policy = Policy::own_signer().allow_debug_if_debug();

/// Serves a keeper, and accepts its signer's enclaves.
pub fn init() -> fastsgx::Result<()> {
    KeeperRef::serve(Here, Safe::default())?.detach();
    fastsgx_attest::accept(&[FAMILY])
}

/// Tells the keeper of the enclave that a message's id numbers to note the words below its word,
/// with blocking calls, and answers with how many notes it then has.
fn courier(worker: &mut Worker) -> fastsgx::Result<()> {
    loop {
        let message = worker.recv(Filter::ANY)?;
        let link = fastsgx_attest::connect(EnclaveId::new(message.id as u32), FAMILY).wait();
        let keeper = KeeperRef::lookup(link.unwrap())?;
        (0..message.word).try_for_each(|word| keeper.note(word).tell())?;
        worker.send(message.from, message.id, keeper.notes().wait()?.len() as u64)?;
    }
}

fastsgx::enclave! { actors: [Mole as Agent, Safe as Keeper], init: init, start: courier }
