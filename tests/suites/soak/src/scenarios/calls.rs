//! Calls to actors, in every form and direction.

use std::time::{Duration, Instant};

use fastsgx::{EnclaveId, Error, Handle};
use soak_enclave::{digest, Reporter, ReporterActor, ReporterRef, Route};

use super::record::Record;
use super::{is_ending, Job};
use crate::counters::Work;
use crate::delivery::{AllowedLoss, Outcome};
use crate::world::CAPACITY;
use crate::Result;

/// Calls to one reporter.
pub fn direct(job: &mut Job) -> Result {
    with_reporter(job, |job, reporter, record| {
        let mut pending = Vec::new();
        for _ in 0..job.random.usize(..60) {
            let (number, bytes) = (record.next(), job.bytes(14));
            let (call, expected) = (reporter.ask(number, &bytes), digest(number, &bytes));
            let (work, result) = match job.random.u8(..6) {
                0 => (Work::Waited, call.wait()),
                1 => (Work::Awaited, test_helpers::block_on(call)),
                2 => {
                    pending.push((number, record.enter(call.start(), Outcome::Sent)?, expected));
                    continue;
                }
                3 => {
                    drop(record.enter(call.start(), Outcome::Sent)?);
                    Work::Dropped.add(1);
                    continue;
                }
                _ => {
                    record.enter(reporter.note(number).tell(), Outcome::Sent)?;
                    Work::TextResult.add(1);
                    continue;
                }
            };
            let answer = record.enter(result, Outcome::Unknown)?;
            record.check(number, answer, expected)?;
            work.add(1);
        }
        overwhelm(job, reporter, record)?;
        job.random.shuffle(&mut pending);
        for (number, call, expected) in pending {
            record.check(number, call.wait()?, expected)?;
            Work::Started.add(1);
        }
        Ok(())
    })
}

/// Calls a reporter that sleeps, so that calls time out and its mailbox fills.
fn overwhelm(job: &mut Job, reporter: &ReporterRef, record: &mut Record) -> Result {
    let (time, start) = (Duration::from_micros(job.random.u64(..3000)), Instant::now());
    let sleep = reporter.sleep(time).start()?;
    for turn in 0..job.random.usize(..3 * CAPACITY) {
        let number = record.next();
        if turn % CAPACITY != 0 {
            match record.enter(reporter.note(number).try_tell(), Outcome::Sent) {
                Err(Error::Full(_)) => {}
                other => other?,
            }
            continue;
        }
        let call = reporter.ask(number, &[]).timeout(Duration::from_micros(job.random.u64(..200)));
        let result = if job.random.bool() { call.wait() } else { test_helpers::block_on(call) };
        match record.enter(result, Outcome::Unknown) {
            Err(Error::Full(_)) => {}
            Err(Error::TimedOut) => Work::TimedOut.add(1),
            other => record.check(number, other?, digest(number, &[]))?,
        }
    }
    sleep.wait()?.ok_or("a timer failed")?;
    assert!(start.elapsed() >= time, "a timer of {time:?} was early");
    Work::Timers.add(1);
    Ok(())
}

/// Calls that a reporter in an enclave passes to another, anywhere.
pub fn relayed(job: &mut Job) -> Result {
    with_reporter(job, |job, reporter, record| {
        let front = ReporterRef::spawn(&job.loaded().enclave, record.observer.clone())?;
        let routes = [Route::Awaited, Route::Forwarded, Route::Attested];
        let routes = &routes[..if reporter.enclave() == EnclaveId::HOST { 2 } else { 3 }];
        for _ in 0..job.random.usize(..20) {
            let route = routes[job.random.usize(..routes.len())];
            let (number, bytes) = (record.next(), job.bytes(14));
            let result = front.pass(reporter.clone(), route, number, &bytes).wait();
            let answer = record.enter(result, Outcome::Unknown)?;
            let attested = route == Route::Attested;
            record.check(number, answer, digest(number, &bytes) ^ u64::from(attested))?;
            Work::Attested.add(attested.into());
            Work::Forwarded.add((route == Route::Forwarded).into());
            let between = ![EnclaveId::HOST, front.enclave()].contains(&reporter.enclave());
            Work::Between.add(between.into());
        }
        Ok(())
    })
}

/// Runs `body` with a new reporter, in an enclave or on the host. Then stops the reporter while still
/// calling it, and audits all its calls.
fn with_reporter(job: &mut Job, body: fn(&mut Job, &ReporterRef, &mut Record) -> Result) -> Result {
    let mut record = Record::new(&job.world.runtime)?;
    let loaded = (job.random.u8(..4) != 0).then(|| job.loaded());
    let reporter = match &loaded {
        Some(loaded) => ReporterRef::spawn(&loaded.enclave, record.observer.clone())?,
        None => {
            ReporterRef::serve(&job.world.runtime, ReporterActor::new(record.observer.clone()))?
        }
    };
    let outcome = body(job, &reporter, &mut record);
    let stopping = reporter.stop().start();
    for _ in 0..8 {
        // These race with the stop. Each that is accepted must run.
        let result = record.enter(reporter.note(record.next()).tell(), Outcome::Sent);
        assert!(result.err().is_none_or(is_ending), "to a stopping actor: {result:?}");
    }
    let stopped = stopping.and_then(|call| call.wait());
    match loaded.filter(|loaded| loaded.is_retired()) {
        Some(loaded) => {
            // Until then, a call that was refused could still run unseen.
            loaded.join();
            record.audit(AllowedLoss::Last);
        }
        None => {
            stopped.expect("nothing has ended this actor");
            record.audit(AllowedLoss::None);
            Work::Actors.add(1);
        }
    }
    outcome
}
