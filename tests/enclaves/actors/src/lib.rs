//! The actors that the actor suite directs. They reach the host only through calls, so they behave
//! the same on every back end, and the host can serve them too.

#![no_std]

extern crate alloc;

mod gate;
mod init;
mod player;
mod route;
mod witness;

use alloc::string::{String, ToString};

use fastsgx::{EnclaveId, Filter, Worker};

pub use init::open_house;
pub use player::{Extra, Player, PlayerRef};
pub use route::Hop;
pub use witness::{Diary, Picky, PickyRef, Witness, WitnessRef};

/// A result whose error can travel in a reply.
pub type Told<T> = Result<T, String>;

fn told<T>(result: fastsgx::Result<T>) -> Told<T> {
    result.map_err(|error| error.to_string())
}

/// Adds each word to the player that the enclave numbered by the message's id serves, and answers
/// with the total.
fn prompt(worker: &mut Worker) -> fastsgx::Result<()> {
    loop {
        let message = worker.recv(Filter::ANY)?;
        let player = PlayerRef::lookup(EnclaveId::new(message.id as u32))?;
        worker.send(message.from, message.id, player.add(message.word).wait()?)?;
    }
}

fastsgx::enclave! {
    actors: [Extra as Player, Diary as Picky],
    init: open_house,
    start: prompt,
    log: Info,
}
