#![no_std]
use fastsgx::{Filter, Worker};

fn echo(worker: &mut Worker) -> fastsgx::Result<()> {
    loop {
        let message = worker.recv(Filter::ANY)?; // an error once this worker is told to stop
        let answer = message.word.wrapping_add(1);
        worker.send(message.from, message.id, answer).ok(); // the sender may be gone
    }
}

fastsgx::enclave! { start: echo }
