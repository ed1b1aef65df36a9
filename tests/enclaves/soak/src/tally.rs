//! An actor that counts its calls, and reports the count only as it stops.

use crate::ObserverRef;

/// Counts numbered calls.
#[fastsgx::interface]
pub trait Tally {
    /// A tally whose `on_stop` reports `index` in the high half of a word, and its count in the low.
    fn new(observer: ObserverRef, index: u32) -> Self;
    /// Counts the call, if `number` is the count so far and every byte is the low byte of that.
    async fn add(&mut self, number: u32, bytes: &[u8]);
}

/// The one implementation of [`Tally`].
pub struct TallyActor {
    observer: ObserverRef,
    index: u32,
    count: u32,
}

impl Tally for TallyActor {
    fn new(observer: ObserverRef, index: u32) -> Self {
        Self { observer, index, count: 0 }
    }

    async fn add(&mut self, number: u32, bytes: &[u8]) {
        let is_right = number == self.count && bytes.iter().all(|&byte| byte == number as u8);
        // After a wrong call, no later one is right.
        self.count = if is_right { number + 1 } else { u32::MAX };
    }

    async fn on_stop(&mut self) {
        self.observer.saw(u64::from(self.index) << 32 | u64::from(self.count)).await.ok();
    }
}
