//! `rtrb` between plain threads: a ring with one producer and one consumer, which never sleep.

use std::hint::spin_loop;

use rtrb::{Consumer, Producer, RingBuffer};

use super::lines::Padded;
use crate::cpus::Cpus;
use crate::{stream, Result, Runner};

/// The same as the default capacity of our channels.
const CAPACITY: usize = 4096;

/// How many times to pause after finding the ring empty. A consumer of a stream that stays further
/// behind its producer disturbs it less.
pub(crate) const PAUSES: [(&str, u32); 2] = [("1 pause", 1), ("64 pauses", 64)];

#[inline]
fn push(producer: &mut Producer<u64>, word: u64) {
    while producer.push(word).is_err() {
        spin_loop();
    }
}

#[inline]
fn pop(consumer: &mut Consumer<u64>, pauses: u32) -> u64 {
    loop {
        match consumer.pop() {
            Ok(word) => return word,
            Err(_) => (0..pauses).for_each(|_| spin_loop()),
        }
    }
}

pub(crate) fn round_trip(cpus: Cpus) -> Result<Runner> {
    Ok(Runner::new(move |watch| {
        // Each end moves to its thread's stack, so that the two threads' ends share no cache line.
        let (mut ping, mut pings) = RingBuffer::new(CAPACITY);
        let (mut pong, mut pongs) = RingBuffer::new(CAPACITY);
        let call = |number| {
            push(&mut ping, number);
            pop(&mut pongs, 1) == number + 1
        };
        watch.between_threads(cpus, call, move |_| push(&mut pong, pop(&mut pings, 1) + 1))
    }))
}

pub(crate) fn stream(cpus: Cpus, pauses: u32) -> Result<Runner> {
    let (producer, consumer) = RingBuffer::new(CAPACITY);
    let (mut producer, mut consumer) = (Box::new(Padded(producer)), Box::new(Padded(consumer)));
    let mut senders = [move |word| push(&mut producer.as_mut().0, word)];
    let mut receivers = [move || pop(&mut consumer.as_mut().0, pauses)];
    Ok(Runner::new(move |watch| stream::between_threads(watch, cpus, &mut senders, &mut receivers)))
}
