//! What the plain workers run.

use alloc::vec::Vec;

use fastsgx::{EnclaveId, Error, Filter, Message, Result, Worker};

/// The id of a message that makes its receiver panic.
pub const PANIC: u64 = u64::MAX;

/// Sends every message back. Takes them singly and in batches, by turns.
pub(crate) fn serve(worker: &mut Worker) -> Result<()> {
    let mut batch = Vec::new();
    loop {
        batch.push(worker.recv(Filter::ANY)?);
        batch.drain(..).try_for_each(|message| answer(worker, message))?;
        worker.recv_batch(Filter::ANY, &mut batch, 8)?;
        batch.drain(..).try_for_each(|message| answer(worker, message))?;
    }
}

/// Answers even if this worker has been told to stop, since the answer is the proof of delivery.
fn answer(worker: &mut Worker, message: Message) -> Result<()> {
    let Message { from, id, word, mut bytes, .. } = message;
    assert!(id != PANIC, "{}", crate::ON_PURPOSE);
    loop {
        match worker.send(from, id, (word, &mut bytes)) {
            // A stopped worker cannot wait for room, but it can try again.
            Err(Error::Stopped) if may_send(worker) => {}
            Err(Error::Closed { .. }) => return Ok(()),
            other => return other,
        }
    }
}

/// Whether the enclave still runs. If so, a send to nobody fails for that reason, and not as stopped.
fn may_send(worker: &mut Worker) -> bool {
    worker.try_send(EnclaveId::new(u32::MAX), 0, 0) != Err(Error::Stopped)
}
