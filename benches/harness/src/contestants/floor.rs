//! The floor of a round trip: one cache line each way, and nothing else.

use std::sync::atomic::{AtomicU64, Ordering::Release};

use super::lines::{await_word, Padded, Places};
use crate::cpus::Cpus;
use crate::{Result, Runner};

#[derive(Default)]
struct Lines {
    ping: Padded<AtomicU64>,
    pong: Padded<AtomicU64>,
}

/// The words only grow, so each is its own signal.
pub(crate) fn round_trip(cpus: Cpus) -> Result<Runner> {
    Ok(Runner::new(move |watch| {
        let places = &Places::<Lines>::new();
        let call = |number| {
            let lines = places.for_trip(number);
            lines.ping.store(number + 1, Release);
            await_word(&lines.pong, number + 2) == number + 2
        };
        watch.between_threads(cpus, call, |number| {
            let lines = places.for_trip(number);
            lines.pong.store(await_word(&lines.ping, number + 1) + 1, Release);
        })
    }))
}
