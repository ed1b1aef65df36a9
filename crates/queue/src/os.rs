//! What the queues need from the operating system.

use core::time::Duration;

/// What the queues need from the operating system. In an enclave each call is a transition, and
/// its outcome is the host's to choose.
pub trait Os: Send + Sync {
    /// Sleeps while the low half of word number `word` of the region equals `expected`, until a
    /// wake or the timeout. May return early for no reason.
    fn sleep(&self, word: usize, expected: u32, timeout: Option<Duration>);

    /// Wakes the thread that sleeps on word number `word`.
    fn wake(&self, word: usize);

    /// Lets any other thread have this CPU, and tells whether one took it.
    fn yield_cpu(&self) -> Yield {
        Yield::Switched(Duration::MAX)
    }

    /// The time since some fixed moment. It decides timeouts only.
    fn now(&self) -> Duration;
}

/// What came of [`Os::yield_cpu`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// No other thread wanted the CPU. How long it took to find that out says nothing: a system
    /// call straight after leaving an enclave can be slower than a switch of threads.
    Alone,
    /// Another thread ran, and this one was without the CPU for so long.
    Switched(Duration),
}
