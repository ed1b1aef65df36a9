//! `fastsgx`'s actors, through the handles that `#[interface]` generates.

use std::thread;
use std::time::Duration;

use bench_actors::{PeerRef, Responder, Transfer, Upload};
use bench_enclave::Tally;
use fastsgx::Handle;
use fastsgx_host::{Enclave, Runtime};

use super::ping::Ping;
use super::tokio::{executor, in_task};
use crate::cpus::Cpus;
use crate::stopwatch::Stopwatch;
use crate::{stream, Result, Runner};

/// Longer than an idle worker spins, and than the runtime goes on watching its load.
const TIME_TO_SLEEP: Duration = Duration::from_millis(6);

/// On a busy machine, each wait for a spawn can cost a time slice.
const SPAWNS_AT_ONCE: usize = 250;

/// One actor in an enclave whose one worker sleeps between runs.
struct Fixture {
    cpus: Cpus,
    actor: PeerRef,
    enclave: Enclave,
    runtime: Runtime,
}

impl Fixture {
    /// With the worker on the peer's CPUs.
    fn new(cpus: Cpus) -> Result<Self> {
        let runtime = Runtime::from_env()?;
        let enclave = cpus.place(|| runtime.load(&bench_actors::ENCLAVE))?.0?;
        enclave.set_workers(1..=1)?;
        Ok(Self { cpus, actor: PeerRef::spawn(&enclave)?, enclave, runtime })
    }

    /// Gives the host one worker, on the caller's CPUs.
    fn staff_host(&self) -> Result<()> {
        let _pinned = self.cpus.place(|| ())?;
        Ok(self.runtime.set_workers(1..=1)?)
    }

    /// A runner that does `run` on the caller's CPUs.
    fn runner(
        self,
        mut run: impl FnMut(&PeerRef, &mut Stopwatch) -> Result<()> + 'static,
    ) -> Result<Runner> {
        thread::sleep(TIME_TO_SLEEP);
        Ok(Runner::new(move |watch| {
            // Names the whole rig, since a closure keeps only the fields that it uses.
            let fixture = &self;
            let _pinned = fixture.cpus.place(|| ())?;
            let outcome = run(&fixture.actor, watch);
            thread::sleep(TIME_TO_SLEEP);
            outcome
        }))
    }
}

/// A round trip to an actor that has `idle` others beside it.
pub(crate) fn round_trip(cpus: Cpus, idle: usize) -> Result<Runner> {
    let fixture = Fixture::new(cpus)?;
    for first in (0..idle).step_by(SPAWNS_AT_ONCE) {
        let batch = first..idle.min(first + SPAWNS_AT_ONCE);
        let spawns = batch.map(|_| PeerRef::spawn_async(&fixture.enclave).start());
        for spawn in spawns.collect::<fastsgx::Result<Vec<_>>>()? {
            spawn.wait()?.detach();
        }
    }
    fixture.runner(|actor, watch| watch.each(|number| Ok(actor.ping(number).wait()? == number + 1)))
}

pub(crate) fn shared_round_trip(cpus: Cpus) -> Result<Runner> {
    Fixture::new(cpus)?.runner(|actor, watch| {
        watch.each(|number| Ok(actor.ping_shared(number).wait()? == number + 1))
    })
}

pub(crate) fn struct_round_trip(cpus: Cpus) -> Result<Runner> {
    Fixture::new(cpus)?.runner(|actor, watch| {
        watch.each(|number| {
            let transfer = Transfer { from: number, to: 1 << 40, cents: 250 };
            Ok(actor.sum(transfer).wait()? == number + (1 << 40) + 250)
        })
    })
}

/// The enclave's actor makes the trips, to one that the host serves. The thread that asked for them
/// sleeps meanwhile, and its one call is on the clock.
pub(crate) fn to_host(cpus: Cpus) -> Result<Runner> {
    let fixture = Fixture::new(cpus)?;
    fixture.staff_host()?;
    let host = PeerRef::serve(&fixture.runtime, Responder::default())?;
    fixture.runner(move |actor, watch| {
        watch.delegated(|trips| Ok(actor.drive(host.clone(), trips).wait()?))
    })
}

/// An actor in a second enclave, on the caller's CPUs, makes the trips over a link: with a word, or
/// with `len` bytes.
pub(crate) fn attested(cpus: Cpus, len: Option<usize>) -> Result<Runner> {
    let fixture = Fixture::new(cpus)?;
    let pinned = cpus.place(|| ())?;
    let caller = fixture.runtime.load(&bench_actors::ENCLAVE)?;
    caller.set_workers(1..=1)?;
    let driver = PeerRef::spawn(&caller)?;
    drop(pinned);
    driver.befriend(fixture.actor.clone()).wait()?;
    fixture.runner(move |_, watch| {
        watch.delegated(|trips| {
            let call = len
                .map_or_else(|| driver.drive_friend(trips), |len| driver.feed_friend(len, trips));
            Ok(call.wait()?)
        })
    })
}

/// A tokio task makes the trips. The host's worker, which wakes it, shares its CPU.
pub(crate) fn awaited(cpus: Cpus) -> Result<Runner> {
    let (fixture, executor) = (Fixture::new(cpus)?, executor()?);
    fixture.staff_host()?;
    fixture.runner(move |actor, watch| {
        watch.delegated(|trips| {
            let actor = actor.clone();
            in_task(&executor, async move {
                let mut right = 0;
                for word in 0..trips {
                    right += u64::from(actor.ping(word).await? == word + 1);
                }
                Ok(right)
            })
        })
    })
}

pub(crate) fn stream(cpus: Cpus) -> Result<Runner> {
    Fixture::new(cpus)?.runner(|actor, watch| {
        // Wakes the worker, off the clock.
        actor.end().wait()?;
        let start = stream::send_shares(&mut [actor], watch.iterations, |actor, mut words| {
            Ok(words.try_for_each(|word| actor.item(word).tell())?)
        })?;
        let tally = Tally::from_bytes(actor.end().wait()?);
        watch.elapsed = start.elapsed();
        stream::check(&[tally], watch.iterations)
    })
}

/// A call takes its `Vec`, so making one for each call is on the clock.
pub(crate) fn owned_bytes(cpus: Cpus, len: usize) -> Result<Runner> {
    payload(cpus, len, |actor, bytes| actor.digest(bytes.to_vec()).wait())
}

/// As `owned_bytes`, with the `Vec` in a struct.
pub(crate) fn bytes_in_struct(cpus: Cpus, len: usize) -> Result<Runner> {
    payload(cpus, len, |actor, bytes| {
        actor.digest_upload(Upload { id: 7, bytes: bytes.to_vec() }).wait()
    })
}

pub(crate) fn borrowed_bytes(cpus: Cpus, len: usize) -> Result<Runner> {
    payload(cpus, len, |actor, bytes| actor.digest_slice(bytes).wait())
}

fn payload(
    cpus: Cpus,
    len: usize,
    digest: impl Fn(&PeerRef, &[u8]) -> fastsgx::Result<u64> + 'static,
) -> Result<Runner> {
    let mut ping = Ping::new(len);
    Fixture::new(cpus)?.runner(move |actor, watch| {
        watch.each(|number| {
            let (bytes, expected) = ping.stamped(number);
            Ok(digest(actor, bytes)? == expected)
        })
    })
}

/// Each call finds the worker asleep. With `fallback` the caller goes in, and otherwise wakes it.
pub(crate) fn rare_call(cpus: Cpus, fallback: bool, gap: Duration) -> Result<Runner> {
    let fixture = Fixture::new(cpus)?;
    fixture.enclave.set_fallback(fallback);
    fixture.runner(move |actor, watch| {
        watch.spaced(gap, |number| Ok(actor.ping(number).wait()? == number + 1))
    })
}
