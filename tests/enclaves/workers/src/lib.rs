//! The enclave that the tests of workers command. A message's id says what to do: see [`command`].

#![no_std]

extern crate alloc;

pub mod command;
pub mod coverage;
mod endure;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::hint::spin_loop;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use core::time::Duration;

use fastsgx::{Address, Buffer, Error, Filter, Message, Result, Worker};

use command::*;
use coverage::{Coverage, Latest};

/// `len` bytes in which a shifted, repeated or missing stretch shows.
pub fn pattern(len: usize) -> Vec<u8> {
    (0..len as u32).map(|i| (i.wrapping_add(1).wrapping_mul(0x9e37_79b1) >> 24) as u8).collect()
}

#[derive(Default)]
struct Total(AtomicU64);

/// One worker's own state. The vectors are kept, so that a message needs no allocation.
#[derive(Default)]
struct Interpreter {
    polling: bool,
    coverage: Option<Arc<Coverage>>,
    latest: Latest,
    copy: Vec<u8>,
    kept: Vec<Buffer>,
    received: Vec<Message>,
    answers: Vec<(u64, (u64, Buffer))>,
}

/// What each worker runs.
pub fn serve(worker: &mut Worker) -> Result<()> {
    let mut interpreter = Interpreter::default();
    loop {
        let message = interpreter.next(worker)?;
        match message.id {
            QUIT => return Ok(()),
            ENDURE => {
                worker.send(message.from, ENDURE, 0)?;
                return endure::endure(worker);
            }
            _ => match interpreter.execute(worker, message) {
                Ok(()) | Err(Error::Closed { .. } | Error::Disconnected { .. }) => {}
                Err(error) => return Err(error),
            },
        }
    }
}

fn address_in(bytes: &Buffer) -> Result<Address> {
    let mut address = [0; 16];
    bytes.read_at(0, &mut address)?;
    Ok(Address::from_bytes(address))
}

impl Interpreter {
    fn next(&self, worker: &mut Worker) -> Result<Message> {
        if !self.polling {
            return worker.recv(Filter::ANY);
        }
        loop {
            match worker.try_recv(Filter::ANY) {
                Err(Error::Empty) => spin_loop(),
                result => return result,
            }
        }
    }

    fn execute(&mut self, worker: &mut Worker, message: Message) -> Result<()> {
        let Message { from, id, word, bytes, .. } = message;
        match id {
            COPY => {
                self.copy.clear();
                bytes.read_onto(0, bytes.len(), &mut self.copy)?;
                drop(bytes);
                worker.send(from, id, (word, &self.copy))
            }
            MAKE => {
                let mut buffer = worker.buffer(word as usize)?;
                pattern(word as usize).chunks(1001).try_for_each(|piece| buffer.append(piece))?;
                worker.send(from, id, buffer)
            }
            DISCARD => Ok(()),
            ADD => {
                let before = worker.local::<Total>().0.fetch_add(word, Relaxed);
                worker.send(from, id, before + word)
            }
            ASK => {
                let peer = address_in(&bytes)?;
                worker.send(peer, ECHO, word)?;
                let echo = worker.recv(Filter::ANY.from(peer).id(ECHO).direct())?;
                worker.send(from, id, (echo.word, &echo.from.to_bytes()))
            }
            RELAY => {
                let next = address_in(&bytes)?;
                self.copy.clear();
                bytes.read_onto(0, bytes.len(), &mut self.copy)?;
                worker.send(next, id, (word, &self.copy[16..]))
            }
            FLOOD => {
                let to = address_in(&bytes)?;
                (0..word).try_for_each(|word| worker.send(to, DISCARD, word))
            }
            SELECT => {
                worker.send(from, id, 0)?;
                match worker.recv(Filter::ANY.id(word)) {
                    Ok(found) => worker.send(found.from, found.id, (found.word, found.bytes)),
                    Err(Error::SetAsideFull) => worker.send(from, id, BLOCKED),
                    Err(error) => Err(error),
                }
            }
            SLEEP => {
                let never = Filter::ANY.from(worker.address()).direct();
                let woken = worker.recv_timeout(never, Duration::from_millis(word));
                worker.send(from, id, u64::from(matches!(woken, Err(Error::TimedOut))))
            }
            BATCH => self.echo_batch(worker, from, word as usize),
            POLL => {
                self.polling = true;
                worker.send(from, id, 0)
            }
            COUNT => {
                self.coverage.get_or_insert_with(|| worker.local()).note(word, &mut self.latest);
                Ok(())
            }
            REPORT => worker.send(from, id, worker.local::<Coverage>().report().to_bytes()),
            HANG => {
                let latch = address_in(&bytes)?;
                worker.send(from, id, 0)?;
                // A stopped worker receives nothing, but a send still shows who has ended.
                while !matches!(worker.try_send(latch, DISCARD, 0), Err(Error::Closed { .. })) {
                    spin_loop();
                }
                Ok(())
            }
            KEEP => {
                self.kept.push(bytes);
                worker.send(from, id, 0)
            }
            AWAIT_PANIC => {
                worker.send(from, id, 0)?;
                let order = worker.recv(Filter::ANY.id(PANIC))?;
                self.execute(worker, order)
            }
            PANIC => panic!("the enclave was told to panic"),
            FAIL => Err(Error::OutOfRange),
            _ => worker.send(from, id, (word, bytes)),
        }
    }

    fn echo_batch(&mut self, worker: &mut Worker, to: Address, count: usize) -> Result<()> {
        self.received.reserve(2 * count);
        while self.received.len() < count {
            let missing = count - self.received.len();
            worker.recv_batch(Filter::ANY, &mut self.received, missing)?;
        }
        self.answers.clear();
        self.answers.extend(self.received.drain(..).map(|m| (m.id, (m.word, m.bytes))));
        Ok(worker.send_batch(to, &mut self.answers)?)
    }
}

fastsgx::enclave! { start: serve }
