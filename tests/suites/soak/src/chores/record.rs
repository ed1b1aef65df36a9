//! The two sides of the account of a clerk's calls: what the caller knows, and what really ran.

use std::sync::mpsc::{channel, Receiver, Sender};

use fastsgx::{Error, Failure};
use fastsgx_host::Runtime;
use soak_enclave::{Witness, WitnessRef};

use crate::ledger::{audit, Excused, Fate};
use crate::tally::Work;
use crate::Result;

/// The actor on the host that a clerk reports to.
struct Diary(Sender<u64>);

impl Witness for Diary {
    async fn saw(&mut self, number: u64) {
        Work::OnHost.add(1);
        self.0.send(number).ok();
    }
}

/// One thread's numbered calls to one clerk.
pub struct Record {
    /// For the clerk to report to.
    pub witness: WitnessRef,
    /// Of each call.
    pub fates: Vec<Fate>,
    /// What the witness has seen.
    seen: Receiver<u64>,
}

impl Record {
    /// Serves a new witness.
    pub fn new(runtime: &Runtime) -> Result<Self> {
        let (diary, seen) = channel();
        Ok(Self { witness: WitnessRef::serve(runtime, Diary(diary))?, fates: Vec::new(), seen })
    }

    /// The number of the next call.
    pub fn next(&self) -> u64 {
        self.fates.len() as u64
    }

    /// Notes the next call's fate: `success`, or what its error says.
    pub fn enter<T>(&mut self, result: fastsgx::Result<T>, success: Fate) -> fastsgx::Result<T> {
        self.fates.push(match result {
            Ok(_) => success,
            Err(Error::Full(_) | Error::Closed { .. })
            | Err(Error::Call { failure: Failure::Stopped, .. }) => {
                Work::Refused.add(1);
                Fate::Refused
            }
            Err(_) => Fate::Unknown,
        });
        result
    }

    /// Checks the answer to call `number`. Fails if the clerk could not give one.
    pub fn check(&mut self, number: u64, answer: Option<u64>, expected: u64) -> Result {
        assert_eq!(answer.ok_or("a clerk's own call failed")?, expected, "answer {number}");
        self.fates[number as usize] = Fate::Answered;
        Ok(())
    }

    /// Drops the witness, which ends once it has served its mailbox, and panics unless it saw what
    /// it should have.
    #[track_caller]
    pub fn audit(self, excused: Excused) {
        drop(self.witness);
        let seen = Vec::from_iter(self.seen);
        let verdict = audit(&self.fates, seen.iter().map(|&number| ((), number)), excused);
        assert_eq!(verdict, Ok(()), "calls were {:?}, and these ran: {seen:?}", self.fates);
    }
}
