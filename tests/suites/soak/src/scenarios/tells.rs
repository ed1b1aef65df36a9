//! Every `tell` that is accepted runs once and in order, whatever happens to its actor or its runtime.
//!
//! Each scenario has a runtime of its own, with a small region and the default way of shutting down.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use fastsgx::{Error, Handle};
use fastsgx_host::Runtime;
use soak_enclave::TallyRef;

use super::record::Record;
use super::{is_ending, Job};
use crate::counters::Work;
use crate::world::CAPACITY;
use crate::Result;

const REGION: usize = 8 << 20;
/// The largest argument.
const LARGE: usize = 32 << 10;
/// The threads that tell. Each has actors of its own.
const SENDERS: usize = 2;

/// A few actors.
pub fn to_a_few(job: &mut Job) -> Result {
    count_tells(&mut job.random, 8)
}

/// A thousand actors, which all have a backlog at once.
pub fn to_a_thousand(job: &mut Job) -> Result {
    count_tells(&mut job.random, 1000)?;
    Work::Crowds.add(1);
    Ok(())
}

/// An actor, and how many tells it has accepted.
struct Account {
    tally: TallyRef,
    accepted: u32,
}

impl Account {
    /// Sends the next call with `send`, and counts it if that succeeds.
    fn add(
        &mut self,
        len: usize,
        send: fn(fastsgx::Call<()>) -> fastsgx::Result<()>,
    ) -> fastsgx::Result<()> {
        send(self.tally.add(self.accepted, &vec![self.accepted as u8; len]))?;
        self.accepted += 1;
        Ok(())
    }
}

/// Backs `count` actors up, fills the region, and then stops some and ends the rest, all while
/// threads are telling them.
fn count_tells(random: &mut Rng, count: u32) -> Result {
    let runtime = Runtime::builder().region_bytes(REGION).channel_capacity(CAPACITY).build()?;
    let (enclave, record) = (runtime.load(&soak_enclave::ENCLAVE)?, Record::new(&runtime)?);
    let spawn = |index| TallyRef::spawn(&enclave, record.observer.clone(), index);
    let tallies = (0..count).map(spawn).collect::<fastsgx::Result<Vec<_>>>()?;
    let mut accounts =
        Vec::from_iter(tallies.iter().map(|tally| Account { tally: tally.clone(), accepted: 0 }));
    enclave.set_workers(0..=0)?;
    test_helpers::until("the workers have left", || enclave.stats().workers == 0);
    for account in &mut accounts {
        // Past its first, a mailbox gets a segment only if the region can spare one.
        match (0..16).try_for_each(|_| account.add(0, |mut call| call.try_tell())) {
            Err(Error::Full(_)) if account.accepted != 0 => {}
            other => other?,
        }
    }
    enclave.set_workers(1..=3)?;
    tell_into_a_full_region(&runtime, &mut accounts[0])?;

    let started = Barrier::new(SENDERS + 1);
    thread::scope(|scope| -> Result {
        for theirs in accounts.chunks_mut(count as usize / SENDERS) {
            let (mut random, started) = (random.fork(), &started);
            scope.spawn(move || {
                started.wait();
                tell_until_refused(theirs, &mut random);
            });
        }
        started.wait();
        let stops = (0..4).map(|_| tallies[random.usize(..tallies.len())].stop().start());
        Vec::from_iter(stops).into_iter().try_for_each(|stop| stop?.wait())?;
        if random.bool() {
            enclave.unload()?;
        }
        Ok(runtime.shutdown()?)
    })?;

    let mut ran = record.into_seen();
    ran.sort_unstable();
    let word = |(index, account): (u64, &Account)| index << 32 | u64::from(account.accepted);
    let accepted = Vec::from_iter((0..).zip(&accounts).map(word));
    assert!(ran == accepted, "by actor, these were accepted: {accepted:x?}; these ran: {ran:x?}");
    Work::Tallied.add(accounts.iter().map(|account| account.accepted as usize).sum());
    Ok(())
}

/// A `try_tell` is refused, and a `tell` waits until there is room.
fn tell_into_a_full_region(runtime: &Runtime, account: &mut Account) -> Result {
    let worker = runtime.worker()?;
    let buffers = Vec::from_iter(std::iter::from_fn(|| worker.buffer(LARGE).ok()));
    match account.add(LARGE, |mut call| call.try_tell()) {
        Err(Error::Full(_)) => Work::FullRegions.add(1),
        // The actors have freed some memory meanwhile.
        other => other?,
    }
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(1));
            drop((buffers, worker));
        });
        Ok(account.add(LARGE, |call| call.tell())?)
    })
}

/// Tells each actor in turn, in every form, until all have refused.
fn tell_until_refused(accounts: &mut [Account], random: &mut Rng) {
    let mut open = Vec::from_iter(accounts);
    while !open.is_empty() {
        open.retain_mut(|account| {
            let len = if random.u8(..16) == 0 { random.usize(..=LARGE) } else { 0 };
            let result = match random.u8(..8) {
                0 => account.add(len, |call| test_helpers::block_on(call.tell_async())),
                1 => account.add(len, |mut call| call.try_tell()),
                _ => account.add(len, |call| call.tell()),
            };
            match result {
                Ok(()) | Err(Error::Full(_)) => true,
                Err(error) if is_ending(error) => false,
                Err(error) => panic!("a tell failed: {error}"),
            }
        });
    }
}
