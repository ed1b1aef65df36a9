//! One-way traffic: the words 0, 1, 2 and so on, shared out among the senders.

use std::ops::Range;
use std::sync::Barrier;
use std::thread;
use std::time::Instant;

use bench_enclave::Tally;

use crate::cpus::Cpus;
use crate::stopwatch::Stopwatch;
use crate::Result;

/// Tells one plain receiver to stop.
const END: u64 = u64::MAX;

/// Has each sender `send` its share of `words` words, the first on this thread and the others on
/// threads of their own. Returns when all have, with the moment at which they were let go.
pub(crate) fn send_shares<S: Send>(
    senders: &mut [S],
    words: u64,
    send: impl Fn(&mut S, Range<u64>) -> Result<()> + Sync,
) -> Result<Instant> {
    let count = senders.len() as u64;
    let share = |index: u64| words * index / count..words * (index + 1) / count;
    let gate = Barrier::new(senders.len());
    let (first, others) = senders.split_first_mut().ok_or("a stream needs a sender")?;
    thread::scope(|scope| {
        let (gate, send) = (&gate, &send);
        let start_thread = |(index, sender)| {
            scope.spawn(move || {
                gate.wait();
                gate.wait();
                send(sender, share(index))
            })
        };
        let threads: Vec<_> = (1..).zip(others).map(start_thread).collect();
        // The clock starts after every thread exists, and before any has sent.
        gate.wait();
        let start = Instant::now();
        gate.wait();
        send(first, share(0))?;
        for thread in threads {
            thread.join().expect("a sender panicked")?;
        }
        Ok(start)
    })
}

/// Times a stream between plain threads, one for each sender and each receiver.
pub(crate) fn between_threads(
    watch: &mut Stopwatch,
    cpus: Cpus,
    senders: &mut [impl FnMut(u64) + Send],
    receivers: &mut [impl FnMut() -> u64 + Send],
) -> Result<()> {
    let ready = &Barrier::new(receivers.len() + 1);
    thread::scope(|scope| {
        let (threads, _pinned) = cpus.place(|| {
            let threads = receivers.iter_mut().map(|receive| {
                scope.spawn(move || {
                    ready.wait();
                    (tally(receive), Instant::now())
                })
            });
            threads.collect::<Vec<_>>()
        })?;
        ready.wait();
        let start = send_shares(senders, watch.iterations, |send, words| {
            words.for_each(send);
            Ok(())
        })?;
        threads.iter().for_each(|_| senders[0](END));

        let (tallies, ends): (Vec<_>, Vec<_>) =
            threads.into_iter().map(|thread| thread.join().expect("a receiver panicked")).unzip();
        watch.elapsed = ends.into_iter().fold(start, Instant::max) - start;
        check(&tallies, watch.iterations)
    })
}

fn tally(mut receive: impl FnMut() -> u64) -> Tally {
    let mut tally = Tally::default();
    loop {
        match receive() {
            END => return tally,
            word => tally.add(word),
        }
    }
}

/// Checks that the receivers saw `words` words between them, and a lone one saw them in order.
pub(crate) fn check(tallies: &[Tally], words: u64) -> Result<()> {
    let count: u64 = tallies.iter().map(|tally| tally.count).sum();
    let sum = tallies.iter().map(|tally| tally.sum).fold(0, u64::wrapping_add);
    let expected = (u128::from(words) * u128::from(words.saturating_sub(1)) / 2) as u64;
    let reordered = matches!(tallies, [only] if only.misplaced > 0);
    if count != words || sum != expected || reordered {
        return Err(format!("{words} words were sent, but the receivers saw {tallies:?}").into());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_repeated_or_reordered_word_fails_the_run() {
        let passes = |words: &[u64]| {
            let mut words = words.iter().copied();
            check(&[tally(|| words.next().unwrap_or(END))], 3).is_ok()
        };
        assert!(passes(&[0, 1, 2]));
        assert!(!passes(&[0, 1]) && !passes(&[0, 1, 1]) && !passes(&[0, 2, 1]));
    }
}
