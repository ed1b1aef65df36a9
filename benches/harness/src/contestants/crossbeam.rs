//! `crossbeam-channel` between plain threads, in each tuning that its users would try.

use std::hint::spin_loop;

use crossbeam_channel::{bounded, unbounded, Receiver, Sender};

use crate::cpus::Cpus;
use crate::{stream, Result, Runner};

/// The same as the default capacity of our channels.
const CAPACITY: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Tuning {
    bounded: bool,
    spinning: bool,
}

/// The tunings for threads that outnumber CPUs, where a spinner would only waste its time slice.
pub(crate) const BLOCKING: [(&str, Tuning); 2] = [
    ("bounded, blocking", Tuning { bounded: true, spinning: false }),
    ("unbounded, blocking", Tuning { bounded: false, spinning: false }),
];

pub(crate) fn all() -> impl Iterator<Item = (&'static str, Tuning)> {
    BLOCKING.into_iter().chain([
        ("bounded, spinning", Tuning { bounded: true, spinning: true }),
        ("unbounded, spinning", Tuning { bounded: false, spinning: true }),
    ])
}

impl Tuning {
    fn channel(self) -> (Sender<u64>, Receiver<u64>) {
        if self.bounded {
            bounded(CAPACITY)
        } else {
            unbounded()
        }
    }

    #[inline]
    fn recv(self, receiver: &Receiver<u64>) -> u64 {
        if !self.spinning {
            return receiver.recv().expect("the runner holds a sender");
        }
        loop {
            match receiver.try_recv() {
                Ok(word) => return word,
                Err(_) => spin_loop(),
            }
        }
    }
}

#[inline]
fn send(sender: &Sender<u64>, word: u64) {
    sender.send(word).expect("the runner holds a receiver");
}

pub(crate) fn round_trip(cpus: Cpus, tuning: Tuning) -> Result<Runner> {
    let ((ping, pings), (pong, pongs)) = (tuning.channel(), tuning.channel());
    Ok(Runner::new(move |watch| {
        let call = |number| {
            send(&ping, number);
            tuning.recv(&pongs) == number + 1
        };
        let (pong, pings) = (pong.clone(), pings.clone());
        watch.between_threads(cpus, call, move |_| send(&pong, tuning.recv(&pings) + 1))
    }))
}

/// A stream with `threads` senders and as many receivers.
pub(crate) fn stream(cpus: Cpus, tuning: Tuning, threads: usize) -> Result<Runner> {
    let (sender, receiver) = tuning.channel();
    let mut senders = vec![move |word| send(&sender, word); threads];
    let mut receivers = vec![move || tuning.recv(&receiver); threads];
    Ok(Runner::new(move |watch| stream::between_threads(watch, cpus, &mut senders, &mut receivers)))
}
