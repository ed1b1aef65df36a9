//! Workers' messages. The enclave echoes each, which shows who took it and when.

use std::time::Duration;

use fastsgx::{Address, Error, Filter, Message, Worker};
use soak_enclave::digest;

use super::{is_ending, Job};
use crate::counters::Work;
use crate::delivery::{audit, AllowedLoss, Outcome};
use crate::world::CAPACITY;
use crate::Result;

/// The most messages in one send.
const BATCH: usize = 8;
/// So few sends that their echoes fit in an inbox. A sender that may wait makes no more at once.
const FEW: usize = CAPACITY / BATCH;

/// Messages that any of an enclave's workers may take, among those of other threads.
pub fn to_enclave(job: &mut Job) -> Result {
    let mut session = Session::new(job.loaded().enclave.id().into(), job)?;
    let outcome = session.converse(job);
    session.audit(if outcome.is_ok() { AllowedLoss::None } else { AllowedLoss::Any });
    outcome
}

/// Messages to a new worker, which is stopped with some still on their way.
pub fn to_worker(job: &mut Job) -> Result {
    let thread = job.loaded().enclave.new_worker()?;
    let mut session = Session::new(thread.address(), job)?;
    let outcome = session.converse(job).and_then(|()| {
        session.audit(AllowedLoss::None);
        (0..FEW).try_for_each(|_| session.send(job, true))?;
        thread.stop()?;
        let late = session.me.send(session.to, 0, 0);
        assert!(matches!(late, Err(Error::Closed { .. })), "to a stopped worker: {late:?}");
        Work::Workers.add(1);
        Ok(())
    });
    while session.receive(job, Filter::ANY).is_ok() {}
    session.audit(AllowedLoss::Last);
    outcome
}

/// What one worker of the host has sent to one address, and what has come back.
struct Session {
    /// The sender.
    me: Worker,
    /// The destination.
    to: Address,
    /// Of each message. Its word is its number, and its id the last bit of that.
    outcomes: Vec<Outcome>,
    /// Of each message's bytes.
    digests: Vec<u64>,
    /// The number of each echo, with its taker and its id, since a filter lets one id overtake.
    echoes: Vec<((Address, u64), u64)>,
}

impl Session {
    /// Starts a new worker of the host.
    fn new(to: Address, job: &Job) -> Result<Self> {
        let me = job.world.runtime.worker()?;
        Ok(Self { me, to, outcomes: Vec::new(), digests: Vec::new(), echoes: Vec::new() })
    }

    /// Sends a flood that may overflow and then a few that wait, and takes the echoes of each.
    fn converse(&mut self, job: &mut Job) -> Result {
        for (sends, may_wait) in [(job.random.usize(..100), false), (FEW, true)] {
            let first = self.outcomes.len();
            let sending = (0..sends).try_for_each(|_| self.send(job, may_wait));
            let sent = (first..self.outcomes.len()).filter(|&n| self.outcomes[n] == Outcome::Sent);
            let (odd, even): (Vec<_>, Vec<_>) = sent.partition(|n| n % 2 == 1);
            let all = self.echoes.len() + odd.len() + even.len();
            let mut receiving = Ok(());
            for (filter, goal) in [(Filter::ANY.id(1), all - even.len()), (Filter::ANY, all)] {
                while self.echoes.len() < goal {
                    if let Err(error) = self.receive(job, filter) {
                        receiving = Err(error);
                        break;
                    }
                }
            }
            sending.and(receiving)?;
            Work::Filtered.add(odd.len());
        }
        let stray = self.me.try_recv(Filter::ANY);
        assert!(matches!(stray, Err(Error::Empty)), "after the last echo: {stray:?}");
        Ok(())
    }

    /// Sends one message or one batch, in any form.
    fn send(&mut self, job: &mut Job, may_wait: bool) -> Result {
        let (bytes, first) = (job.bytes(14), self.outcomes.len() as u64);
        let (me, to, id) = (&mut self.me, self.to, first % 2);
        let one = |result: fastsgx::Result<()>| (1, result.is_ok().into(), result);
        let (count, sent, result) = match job.random.u8(..3) {
            0 if may_wait => one(me.send(to, id, (first, &bytes))),
            0 => one(me.send_timeout(to, id, (first, &bytes), Duration::from_micros(50))),
            1 => {
                let mut buffer = me.buffer(bytes.len())?;
                buffer.append(&bytes)?;
                one(me.try_send(to, id, (first, buffer)).inspect(|()| Work::Buffers.add(1)))
            }
            _ => {
                let numbers = (first..).take(job.random.usize(1..=BATCH));
                let mut batch = Vec::from_iter(numbers.map(|n| (n % 2, (n, &bytes))));
                let result = match may_wait {
                    true => me.send_batch(to, &mut batch),
                    false => me.try_send_batch(to, &mut batch),
                };
                let sent = result.map_or_else(|error| error.sent, |()| batch.len());
                Work::Batched.add(sent);
                (batch.len(), sent, result.map_err(Error::from))
            }
        };
        self.outcomes.extend((0..count).map(|n| {
            if n < sent {
                Outcome::Sent
            } else {
                Outcome::Refused
            }
        }));
        self.digests.resize(self.outcomes.len(), digest(1, &bytes));
        Work::Unsent.add(count - sent);
        match result {
            Err(Error::Full(_) | Error::TimedOut) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Takes one echo or one batch, and checks the contents. Fails only if the destination ended.
    fn receive(&mut self, job: &mut Job, filter: Filter) -> Result {
        let (filter, mut batch) = (filter.from(self.to), Vec::new());
        let result = match job.random.bool() {
            true => self.me.recv(filter).map(|message| batch.push(message)),
            false => self.me.recv_batch(filter, &mut batch, BATCH).map(drop),
        };
        assert!(result.err().is_none_or(is_ending), "a receive failed: {result:?}");
        Work::Messages.add(batch.len());
        for Message { from, id, word, bytes, .. } in batch {
            let sent = self.digests.get(word as usize).map(|&digest| (word % 2, digest));
            assert_eq!(Some((id, digest(1, &bytes.to_vec()?))), sent, "echo {word} was altered");
            self.echoes.push(((from, id), word));
        }
        Ok(result?)
    }

    /// Panics unless the echoes account for the messages.
    #[track_caller]
    fn audit(&self, excused: AllowedLoss) {
        let verdict = audit(&self.outcomes, self.echoes.iter().copied(), excused);
        assert_eq!(verdict, Ok(()), "messages to {}", self.to);
    }
}
