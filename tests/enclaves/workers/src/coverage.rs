//! An exact account of a stream of distinct words. Sender `s` sends `s`, `s + SENDERS` and so on.

use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many senders share the stream.
pub const SENDERS: u64 = 4;
const WORDS: usize = 1 << 24;

/// What the workers of an enclave have counted between them.
#[derive(Debug, PartialEq, Eq)]
pub struct Report {
    /// How many words, from zero up, have arrived with no gap.
    pub unbroken: u64,
    /// How many different words have arrived.
    pub distinct: u64,
    /// How many arrived again, or were out of range.
    pub spurious: u64,
    /// How many reached a worker after a later one from the same sender.
    pub overtaken: u64,
}

impl Report {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        [self.unbroken, self.distinct, self.spurious, self.overtaken].map(u64::to_le_bytes).concat()
    }

    /// Reads the answer to [`REPORT`](crate::command::REPORT).
    pub fn from_bytes(bytes: &[u8; 32]) -> Self {
        let field = |n: usize| u64::from_le_bytes(core::array::from_fn(|i| bytes[8 * n + i]));
        Self { unbroken: field(0), distinct: field(1), spurious: field(2), overtaken: field(3) }
    }
}

/// The latest word that one worker has had from each sender.
pub(crate) type Latest = [u64; SENDERS as usize];

pub(crate) struct Coverage {
    seen: Vec<AtomicU64>,
    spurious: AtomicU64,
    overtaken: AtomicU64,
}

impl Default for Coverage {
    fn default() -> Self {
        let seen = (0..WORDS / 64).map(|_| AtomicU64::new(0)).collect();
        Self { seen, spurious: AtomicU64::new(0), overtaken: AtomicU64::new(0) }
    }
}

impl Coverage {
    pub(crate) fn note(&self, word: u64, latest: &mut Latest) {
        if word < core::mem::replace(&mut latest[(word % SENDERS) as usize], word) {
            self.overtaken.fetch_add(1, Relaxed);
        }
        let bit = 1 << (word % 64);
        match self.seen.get((word / 64) as usize) {
            Some(bits) if bits.fetch_or(bit, Relaxed) & bit == 0 => {}
            _ => drop(self.spurious.fetch_add(1, Relaxed)),
        }
    }

    pub(crate) fn report(&self) -> Report {
        let groups = || self.seen.iter().map(|bits| bits.load(Relaxed));
        let full = groups().take_while(|&bits| bits == u64::MAX).count();
        let rest = groups().nth(full).map_or(0, u64::trailing_ones);
        Report {
            unbroken: 64 * full as u64 + u64::from(rest),
            distinct: groups().map(|bits| u64::from(bits.count_ones())).sum(),
            spurious: self.spurious.load(Relaxed),
            overtaken: self.overtaken.load(Relaxed),
        }
    }
}
