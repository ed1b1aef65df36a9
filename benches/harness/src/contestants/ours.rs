//! `fastsgx`, through its public API, with default settings and blocking calls.

use std::ops::Range;

use bench_enclave::{Tally, COPY, DRIVE, END, ITEM, PING, REFERENCE, STREAM};
use fastsgx::{Address, Body, EnclaveId, Filter, Message, Worker};
use fastsgx_host::{Enclave, Runtime, WorkerThread};

use super::ping::Ping;
use crate::cpus::Cpus;
use crate::stopwatch::{Stopwatch, TransitionCounter};
use crate::{stream, Result, Runner};

const BATCH: usize = 32;

/// A runtime with one enclave, which has workers only during a run.
struct Fixture {
    cpus: Cpus,
    enclave: Enclave,
    runtime: Runtime,
}

impl Fixture {
    fn new(cpus: Cpus) -> Result<Self> {
        let runtime = Runtime::from_env()?;
        Ok(Self { cpus, enclave: runtime.load(&bench_enclave::ENCLAVE)?, runtime })
    }

    /// Runs `work` on the caller's CPUs, while the enclave has `count` workers on the peer's.
    fn staffed(
        &self,
        count: usize,
        work: impl FnOnce(&[WorkerThread]) -> Result<()>,
    ) -> Result<()> {
        let (workers, _pinned) = self.cpus.place(|| {
            (0..count).map(|_| self.enclave.new_worker()).collect::<fastsgx_host::Result<Vec<_>>>()
        })?;
        let workers = workers?;
        let outcome = work(&workers);
        workers.iter().try_for_each(WorkerThread::stop)?;
        outcome
    }

    /// A runner that times `trip`, which is given the host's worker, the enclave and its number.
    fn round_trips(
        self,
        mut trip: impl FnMut(&mut Worker, EnclaveId, u64) -> Result<bool> + 'static,
    ) -> Result<Runner> {
        let (mut me, enclave) = (self.runtime.worker()?, self.enclave.id());
        Ok(Runner::counted(TransitionCounter::of([&self.enclave]), move |watch| {
            self.staffed(1, |_| watch.each(|number| trip(&mut me, enclave, number)))
        }))
    }

    /// A runner that times a stream from `threads` senders to as many workers, which receive
    /// `batch` messages at a time.
    fn streams(
        self,
        threads: usize,
        batch: usize,
        send: impl Fn(&mut Worker, EnclaveId, Range<u64>) -> Result<()> + Sync + 'static,
    ) -> Result<Runner> {
        let senders = (0..threads).map(|_| self.runtime.worker());
        let mut senders = senders.collect::<fastsgx_host::Result<Vec<_>>>()?;
        let enclave = self.enclave.id();
        Ok(Runner::counted(TransitionCounter::of([&self.enclave]), move |watch: &mut Stopwatch| {
            self.staffed(threads, |workers| {
                for worker in workers {
                    call(&mut senders[0], worker.address(), STREAM, batch as u64)?;
                }
                let before = watch.counter.read();
                let start =
                    stream::send_shares(&mut senders, watch.iterations, |sender, words| {
                        send(sender, enclave, words)
                    })?;
                let tallies = end_stream(&mut senders[0], enclave, threads)?;
                watch.elapsed = start.elapsed();
                watch.count_since(before, watch.iterations);
                stream::check(&tallies, watch.iterations)
            })
        }))
    }
}

#[inline(always)]
fn call(me: &mut Worker, to: impl Into<Address>, id: u64, body: impl Body) -> Result<Message> {
    let to = to.into();
    me.send(to, id, body)?;
    Ok(me.recv(Filter::ANY.from(to).id(id))?)
}

/// Each worker leaves at the first end that it takes, so each takes one.
fn end_stream(me: &mut Worker, enclave: EnclaveId, workers: usize) -> Result<Vec<Tally>> {
    (0..workers).try_for_each(|_| me.send(enclave, END, 0))?;
    let collect = |_| {
        let mut tally = [0; 24];
        me.recv(Filter::ANY.from(enclave).id(END))?.bytes.read_at(0, &mut tally)?;
        Ok(Tally::from_bytes(tally))
    };
    (0..workers).map(collect).collect()
}

pub(crate) fn round_trip(cpus: Cpus) -> Result<Runner> {
    Fixture::new(cpus)?
        .round_trips(|me, enclave, number| Ok(call(me, enclave, PING, number)?.word == number + 1))
}

/// A second enclave takes the caller's CPU and makes the trips. The host sleeps meanwhile, and the
/// one message that starts the trips and the one that ends them are on the clock.
pub(crate) fn enclave_to_enclave(cpus: Cpus) -> Result<Runner> {
    let fixture = Fixture::new(cpus)?;
    let (mut me, driver) =
        (fixture.runtime.worker()?, fixture.runtime.load(&bench_enclave::ENCLAVE)?);
    let peer = Address::from(fixture.enclave.id()).to_bytes();
    Ok(Runner::counted(TransitionCounter::of([&fixture.enclave, &driver]), move |watch| {
        fixture.staffed(1, |_| {
            let worker = driver.new_worker()?;
            let outcome = watch
                .delegated(|trips| Ok(call(&mut me, driver.id(), DRIVE, (trips, &peer))?.word));
            worker.stop()?;
            outcome
        })
    }))
}

/// The bytes are copied into shared memory, and out of it in the enclave.
pub(crate) fn copy(cpus: Cpus, len: usize) -> Result<Runner> {
    let mut ping = Ping::new(len);
    Fixture::new(cpus)?.round_trips(move |me, enclave, number| {
        let (bytes, expected) = ping.stamped(number);
        Ok(call(me, enclave, COPY, bytes)?.word == expected)
    })
}

/// One buffer, filled once, goes with every ping and comes back with its pong.
pub(crate) fn reference(cpus: Cpus, len: usize) -> Result<Runner> {
    let fixture = Fixture::new(cpus)?;
    let mut buffer = fixture.runtime.worker()?.buffer(len)?;
    buffer.append(Ping::new(len).stamped(0).0)?;
    fixture.round_trips(move |me, enclave, number| {
        let pong = call(me, enclave, REFERENCE, (number, &mut buffer))?;
        buffer = pong.bytes;
        Ok(pong.word == number + 1 && buffer.len() == len)
    })
}

/// A stream with `threads` senders and as many workers.
pub(crate) fn stream(cpus: Cpus, threads: usize) -> Result<Runner> {
    Fixture::new(cpus)?.streams(threads, 1, |me, enclave, words| {
        for word in words {
            me.send(enclave, ITEM, word)?;
        }
        Ok(())
    })
}

pub(crate) fn batched_stream(cpus: Cpus) -> Result<Runner> {
    Fixture::new(cpus)?.streams(1, BATCH, |me, enclave, words| {
        for first in words.clone().step_by(BATCH) {
            let mut batch: [_; BATCH] = std::array::from_fn(|at| (ITEM, first + at as u64));
            me.send_batch(enclave, &mut batch[..BATCH.min((words.end - first) as usize)])?;
        }
        Ok(())
    })
}
