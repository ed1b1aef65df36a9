//! What a hostile host does to the region.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fastrand::Rng;

/// Overwrites `count` words. Most of a page is idle, so it favours words that are in use.
pub fn scribble(pages: &[&[AtomicU64]], count: usize, random: &mut Rng) {
    let pick = |random: &mut Rng| {
        let tries = random.usize(..40);
        let mut any = || {
            let page = pages[random.usize(..pages.len())];
            &page[random.usize(..page.len())]
        };
        (0..tries).map(|_| any()).find(|word| word.load(Relaxed) != 0).unwrap_or_else(any)
    };
    for _ in 0..count {
        let word = pick(random);
        let value = match random.u8(..5) {
            0 => random.u64(..),
            1 => [0, 1, u32::MAX.into(), u64::MAX][random.usize(..4)],
            2 => word.load(Relaxed) ^ 1 << random.u32(..64),
            _ => pick(random).load(Relaxed),
        };
        word.store(value, Relaxed);
    }
}
