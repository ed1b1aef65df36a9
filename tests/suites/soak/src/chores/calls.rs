//! Calls to actors, in every form and direction.

use std::time::{Duration, Instant};

use fastsgx::{EnclaveId, Error, Handle};
use soak_enclave::{digest, Clerk, ClerkRef, Route, Scribe};

use super::record::Record;
use super::{is_ending, Job};
use crate::ledger::{Excused, Fate};
use crate::tally::Work;
use crate::world::CAPACITY;
use crate::Result;

/// Calls to one clerk.
pub fn direct(job: &mut Job) -> Result {
    with_clerk(job, |job, clerk, record| {
        let mut pending = Vec::new();
        for _ in 0..job.random.usize(..60) {
            let (number, bytes) = (record.next(), job.bytes(14));
            let (call, expected) = (clerk.ask(number, &bytes), digest(number, &bytes));
            let (work, result) = match job.random.u8(..6) {
                0 => (Work::Waited, call.wait()),
                1 => (Work::Awaited, test_helpers::block_on(call)),
                2 => {
                    pending.push((number, record.enter(call.start(), Fate::Sent)?, expected));
                    continue;
                }
                3 => {
                    drop(record.enter(call.start(), Fate::Sent)?);
                    Work::Dropped.add(1);
                    continue;
                }
                _ => {
                    record.enter(clerk.note(number).tell(), Fate::Sent)?;
                    Work::Told.add(1);
                    continue;
                }
            };
            let answer = record.enter(result, Fate::Unknown)?;
            record.check(number, answer, expected)?;
            work.add(1);
        }
        overwhelm(job, clerk, record)?;
        job.random.shuffle(&mut pending);
        for (number, call, expected) in pending {
            record.check(number, call.wait()?, expected)?;
            Work::Started.add(1);
        }
        Ok(())
    })
}

/// Calls a clerk that naps, so that calls time out and its mailbox fills.
fn overwhelm(job: &mut Job, clerk: &ClerkRef, record: &mut Record) -> Result {
    let (time, start) = (Duration::from_micros(job.random.u64(..3000)), Instant::now());
    let nap = clerk.nap(time).start()?;
    for turn in 0..job.random.usize(..3 * CAPACITY) {
        let number = record.next();
        if turn % CAPACITY != 0 {
            match record.enter(clerk.note(number).try_tell(), Fate::Sent) {
                Err(Error::Full(_)) => {}
                other => other?,
            }
            continue;
        }
        let call = clerk.ask(number, &[]).timeout(Duration::from_micros(job.random.u64(..200)));
        let result = if job.random.bool() { call.wait() } else { test_helpers::block_on(call) };
        match record.enter(result, Fate::Unknown) {
            Err(Error::Full(_)) => {}
            Err(Error::TimedOut) => Work::TimedOut.add(1),
            other => record.check(number, other?, digest(number, &[]))?,
        }
    }
    nap.wait()?.ok_or("a timer failed")?;
    assert!(start.elapsed() >= time, "a timer of {time:?} was early");
    Work::Timers.add(1);
    Ok(())
}

/// Calls that a clerk in an enclave passes to another, anywhere.
pub fn relayed(job: &mut Job) -> Result {
    with_clerk(job, |job, clerk, record| {
        let front = ClerkRef::spawn(&job.site().enclave, record.witness.clone())?;
        let routes = [Route::Awaited, Route::Forwarded, Route::Attested];
        let routes = &routes[..if clerk.enclave() == EnclaveId::HOST { 2 } else { 3 }];
        for _ in 0..job.random.usize(..20) {
            let route = routes[job.random.usize(..routes.len())];
            let (number, bytes) = (record.next(), job.bytes(14));
            let result = front.pass(clerk.clone(), route, number, &bytes).wait();
            let answer = record.enter(result, Fate::Unknown)?;
            let attested = route == Route::Attested;
            record.check(number, answer, digest(number, &bytes) ^ u64::from(attested))?;
            Work::Attested.add(attested.into());
            Work::Forwarded.add((route == Route::Forwarded).into());
            let between = ![EnclaveId::HOST, front.enclave()].contains(&clerk.enclave());
            Work::Between.add(between.into());
        }
        Ok(())
    })
}

/// Runs `body` with a new clerk, in an enclave or on the host. Then stops the clerk while still
/// calling it, and audits all its calls.
fn with_clerk(job: &mut Job, body: fn(&mut Job, &ClerkRef, &mut Record) -> Result) -> Result {
    let mut record = Record::new(&job.world.runtime)?;
    let site = (job.random.u8(..4) != 0).then(|| job.site());
    let clerk = match &site {
        Some(site) => ClerkRef::spawn(&site.enclave, record.witness.clone())?,
        None => ClerkRef::serve(&job.world.runtime, Scribe::new(record.witness.clone()))?,
    };
    let outcome = body(job, &clerk, &mut record);
    let stopping = clerk.stop().start();
    for _ in 0..8 {
        // The actor may end before it takes one of these, but never runs one that it refused.
        let result = record.enter(clerk.note(record.next()).tell(), Fate::Unknown);
        assert!(result.err().is_none_or(is_ending), "to a stopping actor: {result:?}");
    }
    let stopped = stopping.and_then(|call| call.wait());
    match site.filter(|site| site.is_doomed()) {
        Some(site) => {
            // Until then, a call that was refused could still run unseen.
            site.join();
            record.audit(Excused::Last);
        }
        None => {
            stopped.expect("nothing has ended this actor");
            record.audit(Excused::None);
            Work::Actors.add(1);
        }
    }
    outcome
}
