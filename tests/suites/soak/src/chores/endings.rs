//! The ends of actors, enclaves and runtimes.

use fastsgx::{Error, Failure};
use fastsgx_host::Error::Panicked;
use fastsgx_host::{Enclave, Runtime};
use soak_enclave::{Clerk, ClerkRef, Scribe, ON_PURPOSE, PANIC};

use super::record::Record;
use super::{is_ending, perform, Job, EVERYDAY};
use crate::ledger::{Excused, Fate};
use crate::tally::Work;
use crate::world::{World, CAPACITY};
use crate::Result;

/// An actor on the host panics, and only it stops.
pub fn host_actor(job: &mut Job) -> Result {
    let mut record = Record::new(&job.world.runtime)?;
    let clerk = ClerkRef::serve(&job.world.runtime, Scribe::new(record.witness.clone()))?;
    record.enter(clerk.note(0).tell(), Fate::Sent)?;
    let failed = clerk.fail().wait();
    assert!(matches!(failed, Err(Error::Call { failure: Failure::Panicked, .. })), "{failed:?}");
    let late = record.enter(clerk.note(1).wait(), Fate::Answered);
    assert!(late.is_err_and(is_ending), "to an actor that panicked: {late:?}");
    drop(clerk);
    record.audit(Excused::None);
    Work::HostPanics.add(1);
    Ok(())
}

/// An enclave that other threads are using is unloaded, or panics in a handler or in a worker.
pub fn enclave(job: &mut Job) -> Result {
    let (runtime, site) = (&job.world.runtime, job.world.doom(&mut job.random)?);
    let (clerk, record) = backlog(runtime, &site.enclave)?;
    let way = job.random.u8(..3);
    match way {
        0 => site.enclave.unload()?,
        1 => assert!(clerk.fail().wait().is_err_and(is_ending), "a panic was not reported"),
        _ => runtime.worker()?.send(site.enclave.id(), PANIC, 0)?,
    }
    site.join();
    if way == 0 {
        record.audit(Excused::None);
        Work::Unloads.add(1);
    } else {
        record.audit(Excused::Last);
        let status = site.enclave.status();
        let asked_for = matches!(&status, Err(Panicked { text, .. }) if text.contains(ON_PURPOSE));
        assert!(asked_for, "an enclave that was told to panic says {status:?}");
        Work::Panics.add(1);
    }
    Ok(())
}

/// Another runtime starts, does some chores, and must serve what was sent as it shuts down.
pub fn runtime(job: &mut Job) -> Result {
    let world = World::new(&job.world.folder, 1)?;
    for _ in 0..4 {
        perform(EVERYDAY[job.random.usize(..EVERYDAY.len())], &world, &mut job.random);
    }
    let (_clerk, record) = backlog(&world.runtime, &world.pick(&mut job.random).enclave)?;
    world.end()?;
    record.audit(Excused::None);
    Work::Runtimes.add(1);
    Ok(())
}

/// A new clerk, with calls on their way.
fn backlog(runtime: &Runtime, enclave: &Enclave) -> Result<(ClerkRef, Record)> {
    let mut record = Record::new(runtime)?;
    let clerk = ClerkRef::spawn(enclave, record.witness.clone())?;
    for _ in 0..2 * CAPACITY {
        record.enter(clerk.note(record.next()).tell(), Fate::Sent)?;
    }
    Ok((clerk, record))
}
