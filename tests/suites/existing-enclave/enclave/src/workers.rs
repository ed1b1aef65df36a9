//! All that the enclave adds for `fastsgx`, apart from a line in its panic handler.

use fastsgx::{Filter, Worker};

fn serve(worker: &mut Worker) -> fastsgx::Result<()> {
    loop {
        let message = worker.recv(Filter::ANY)?;
        let total = crate::add(message.word); // the function behind one of your ecalls
        worker.send(message.from, message.id, total).ok();
    }
}

fastsgx::enclave! { start: serve }
fastsgx_enclave::entry!(self); // the module that holds `enclave!`
