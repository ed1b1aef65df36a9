//! The enclave that `cargo fastsgx doctor` calls. It answers each number with the next.

#![no_std]

fn serve(worker: &mut fastsgx::Worker) -> fastsgx::Result<()> {
    loop {
        let message = worker.recv(fastsgx::Filter::ANY)?;
        worker.send(message.from, message.id, message.word.wrapping_add(1))?;
    }
}

fastsgx::enclave! { start: serve }
