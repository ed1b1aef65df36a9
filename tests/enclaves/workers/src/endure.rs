//! Trusted code under a hostile host. No message can make it panic or linger on purpose.

use alloc::vec::Vec;
use core::time::Duration;

use fastsgx::{Error, Filter, Message, Result, Worker};

const BRIEFLY: Duration = Duration::from_micros(200);

pub(crate) fn endure(worker: &mut Worker) -> Result<()> {
    let (mut outcome, mut turn) = (Ok(()), 0);
    while !worker.is_stopped() {
        turn += 1;
        if step(worker, turn) == Err(Error::Corrupt) {
            outcome = Err(Error::Corrupt);
        }
    }
    outcome
}

fn step(worker: &mut Worker, turn: u64) -> Result<()> {
    let mut messages = Vec::new();
    match turn % 7 {
        0 => messages.push(worker.try_recv(Filter::ANY)?),
        1 => messages.push(worker.recv_timeout(Filter::ANY.id(turn % 4), BRIEFLY)?),
        2 => messages.push(worker.try_recv(Filter::ANY.direct())?),
        3 => drop(worker.recv_batch(Filter::ANY, &mut messages, 16)?),
        _ => messages.push(worker.recv(Filter::ANY)?),
    }
    messages.into_iter().try_for_each(|message| answer(worker, message, turn))
}

fn answer(worker: &mut Worker, message: Message, turn: u64) -> Result<()> {
    let Message { from, id, word, mut bytes, .. } = message;
    let copy = bytes.to_vec()?;
    match turn % 5 {
        0 => worker.send(from, id, (word, bytes)),
        1 => worker.try_send(from, id, &copy),
        2 => {
            let mut fresh = worker.buffer(copy.len())?;
            fresh.append(&copy)?;
            worker.send_timeout(from, id, fresh, BRIEFLY)
        }
        3 => Ok(worker.try_send_batch(from, &mut [(id, &copy), (word, &copy)])?),
        _ => {
            bytes.write_at(word as usize, &[1, 2, 3]).ok();
            worker.try_send(worker.address().enclave(), id, bytes)
        }
    }
}
