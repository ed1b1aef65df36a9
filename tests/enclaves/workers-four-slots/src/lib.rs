//! An enclave with four thread slots, which answers each word with the next.

#![no_std]

use fastsgx::{Filter, Result, Worker};

fn serve(worker: &mut Worker) -> Result<()> {
    loop {
        let message = worker.recv(Filter::ANY)?;
        worker.send(message.from, message.id, message.word.wrapping_add(1)).ok();
    }
}

fastsgx::enclave! { start: serve }
