//! The trusted side of the benchmarks. A message's id says what to do with it.

#![no_std]

extern crate alloc;

mod digest;
mod tally;

use alloc::vec::Vec;

use fastsgx::{Address, Filter, Message, Result, Worker};

pub use digest::{digest, stamp};
pub use tally::Tally;

/// Answer with the next word.
pub const PING: u64 = 1;
/// Copy the bytes into trusted memory, and answer with their [`digest`].
pub const COPY: u64 = 2;
/// Answer with the next word and the same buffer, unread.
pub const REFERENCE: u64 = 3;
/// Ping the address in the bytes as many times as the word says, and answer with how many of its
/// answers were right.
pub const DRIVE: u64 = 4;
/// Answer at once. Then tally each [`ITEM`], receiving as many at a time as the word says, until
/// [`END`]. Answer that with the [`Tally`] as bytes, and leave the enclave.
pub const STREAM: u64 = 5;
/// One word of a stream.
pub const ITEM: u64 = 6;
/// The end of a stream, for one worker.
pub const END: u64 = 7;

fastsgx::enclave! { start: serve }

fn serve(worker: &mut Worker) -> Result<()> {
    let mut private = Vec::new();
    loop {
        let Message { from, id, word, bytes, .. } = worker.recv(Filter::ANY)?;
        match id {
            PING => worker.send(from, id, word.wrapping_add(1))?,
            COPY => {
                private.clear();
                bytes.read_onto(0, bytes.len(), &mut private)?;
                worker.send(from, id, digest(&private))?;
            }
            REFERENCE => worker.send(from, id, (word.wrapping_add(1), bytes))?,
            DRIVE => {
                let mut peer = [0; 16];
                bytes.read_at(0, &mut peer)?;
                let right = drive(worker, Address::from_bytes(peer), word)?;
                worker.send(from, id, right)?;
            }
            STREAM => {
                worker.send(from, id, 0)?;
                let tally = if word > 1 { tally_batches(worker, word)? } else { tally(worker)? };
                return worker.send(from, END, &tally.to_bytes());
            }
            _ => {}
        }
    }
}

fn drive(worker: &mut Worker, peer: Address, trips: u64) -> Result<u64> {
    let reply = Filter::ANY.from(peer).id(PING);
    let mut right = 0;
    for word in 0..trips {
        worker.send(peer, PING, word)?;
        right += u64::from(worker.recv(reply)?.word == word + 1);
    }
    Ok(right)
}

fn tally(worker: &mut Worker) -> Result<Tally> {
    let mut tally = Tally::default();
    loop {
        let message = worker.recv(Filter::ANY)?;
        if message.id == END {
            return Ok(tally);
        }
        tally.add(message.word);
    }
}

fn tally_batches(worker: &mut Worker, size: u64) -> Result<Tally> {
    let (mut tally, mut batch) = (Tally::default(), Vec::new());
    loop {
        worker.recv_batch(Filter::ANY, &mut batch, size as usize)?;
        for message in batch.drain(..) {
            if message.id == END {
                return Ok(tally);
            }
            tally.add(message.word);
        }
    }
}
