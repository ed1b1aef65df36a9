//! The two sides of the account of a reporter's calls: what the caller knows, and what really ran.

use std::sync::mpsc::{channel, Receiver, Sender};

use fastsgx::{Error, Failure};
use fastsgx_host::Runtime;
use soak_enclave::{Observer, ObserverRef};

use crate::counters::Work;
use crate::delivery::{audit, AllowedLoss, Outcome};
use crate::Result;

/// The actor on the host that a reporter reports to.
struct ObserverActor(Sender<u64>);

impl Observer for ObserverActor {
    async fn saw(&mut self, number: u64) {
        Work::OnHost.add(1);
        self.0.send(number).ok();
    }
}

/// One thread's numbered calls to one reporter.
pub struct Record {
    /// For the reporter to report to.
    pub observer: ObserverRef,
    /// Of each call.
    pub outcomes: Vec<Outcome>,
    /// What the observer has seen.
    seen: Receiver<u64>,
}

impl Record {
    /// Serves a new observer.
    pub fn new(runtime: &Runtime) -> Result<Self> {
        let (sender, seen) = channel();
        Ok(Self {
            observer: ObserverRef::serve(runtime, ObserverActor(sender))?,
            outcomes: Vec::new(),
            seen,
        })
    }

    /// The number of the next call.
    pub fn next(&self) -> u64 {
        self.outcomes.len() as u64
    }

    /// Notes the next call's outcome: `success`, or what its error says.
    pub fn enter<T>(&mut self, result: fastsgx::Result<T>, success: Outcome) -> fastsgx::Result<T> {
        self.outcomes.push(match result {
            Ok(_) => success,
            Err(Error::Full(_) | Error::Closed { .. })
            | Err(Error::Call { failure: Failure::Stopped, .. }) => {
                Work::Refused.add(1);
                Outcome::Refused
            }
            Err(_) => Outcome::Unknown,
        });
        result
    }

    /// Checks the answer to call `number`. Fails if the reporter could not give one.
    pub fn check(&mut self, number: u64, answer: Option<u64>, expected: u64) -> Result {
        assert_eq!(answer.ok_or("a reporter's own call failed")?, expected, "answer {number}");
        self.outcomes[number as usize] = Outcome::Answered;
        Ok(())
    }

    /// Drops the observer, and returns what it has seen once it has ended.
    pub fn into_seen(self) -> Vec<u64> {
        drop(self.observer);
        Vec::from_iter(self.seen)
    }

    /// Drops the observer, which ends once it has served its mailbox, and panics unless it saw what
    /// it should have.
    #[track_caller]
    pub fn audit(mut self, excused: AllowedLoss) {
        let outcomes = std::mem::take(&mut self.outcomes);
        let seen = self.into_seen();
        let verdict = audit(&outcomes, seen.iter().map(|&number| ((), number)), excused);
        assert_eq!(verdict, Ok(()), "calls were {outcomes:?}, and these ran: {seen:?}");
    }
}
