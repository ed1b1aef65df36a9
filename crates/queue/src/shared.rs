//! One side's view of the region, and the state that the side's threads have in common.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::time::Duration;

use crate::aside::Aside;
use crate::channel::ChannelId;
use crate::layout::Layout;
use crate::region::{Offset, Region};
use crate::sync::Word;

/// What the queues need from the operating system. In an enclave each call is a transition, and
/// its outcome is the host's to choose.
pub trait Os: Send + Sync {
    /// Sleeps while the low half of word number `word` of the region equals `expected`, until a
    /// wake or the timeout. May return early for no reason.
    fn sleep(&self, word: usize, expected: u32, timeout: Option<Duration>);

    /// Wakes the thread that sleeps on word number `word`.
    fn wake(&self, word: usize);

    /// Lets any other thread have this CPU, and tells whether one took it.
    fn give_way(&self) -> Yield {
        Yield::Switched(Duration::MAX)
    }

    /// The time since some fixed moment. It decides timeouts only.
    fn now(&self) -> Duration;
}

/// What came of [`Os::give_way`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yield {
    /// No other thread wanted the CPU. How long it took to find that out says nothing: a system call
    /// straight after leaving an enclave can be slower than a switch of threads.
    Alone,
    /// Another thread ran, and this one was without the CPU for so long.
    Switched(Duration),
}

/// One side's view of the region.
pub struct Shared {
    // Declared before `os`, which may own the mapping.
    pub(crate) region: Region,
    pub(crate) layout: Layout,
    pub(crate) os: Box<dyn Os>,
    pub(crate) ledger: Option<Offset>,
}

impl Shared {
    /// Joins a region to its layout, unless their lengths differ.
    pub fn new(region: Region, layout: Layout, os: Box<dyn Os>) -> Option<Self> {
        (region.words() == layout.words()).then_some(Self { region, layout, os, ledger: None })
    }

    /// The map of the region.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The operating system, as this side reaches it.
    pub fn os(&self) -> &dyn Os {
        &*self.os
    }

    #[inline(always)]
    pub(crate) fn at(&self, at: Offset) -> &Word {
        self.region.at(at)
    }
}

/// The host, or one enclave: the threads that receive from one channel.
pub struct Side {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: u32,
    pub(crate) aside: Aside,
    /// In the side's own memory, so the host cannot take it back.
    pub(crate) stopped: Word,
}

impl Side {
    /// The side numbered `id`, whose channel is [`ChannelId::of_side`].
    pub fn new(shared: Shared, id: u32) -> Self {
        Self { shared: Arc::new(shared), id, aside: Aside::new(), stopped: Word::default() }
    }

    /// This side's number.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// This side's view of the region.
    pub fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(crate) fn channel(&self) -> ChannelId {
        ChannelId::of_side(self.id)
    }

    /// Makes every receive and every wait on this side fail from now on. Neither allocates nor
    /// wakes anyone, so a panic handler can call it.
    pub fn stop(&self) {
        self.stopped.swap(1);
    }

    /// Whether [`stop`](Self::stop) was called.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.stopped.load() != 0
    }

    /// Throws away the messages that were set aside, freeing their payloads.
    pub fn discard_set_aside(&self) {
        self.aside.drain(|entry| self.shared.discard(entry));
    }
}

impl Drop for Side {
    fn drop(&mut self) {
        self.discard_set_aside();
    }
}
