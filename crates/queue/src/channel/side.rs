//! The state that the threads of one side have in common.

use alloc::sync::Arc;

use super::counts::SideCount;
use super::entry::Entry;
use super::id::ChannelId;
use super::set_aside::SetAsideStore;
use crate::region::shared::Shared;
use crate::sync::Word;

/// The host, or one enclave: the threads that receive from one channel.
pub struct Side {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: u32,
    pub(crate) set_aside: SetAsideStore,
    /// In the side's own memory, so the host cannot take it back.
    pub(crate) stopped: Word,
}

impl Side {
    /// The side numbered `id`, whose channel is [`ChannelId::of_side`].
    pub fn new(shared: Shared, id: u32) -> Self {
        Self {
            shared: Arc::new(shared),
            id,
            set_aside: SetAsideStore::new(),
            stopped: Word::default(),
        }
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
        self.set_aside.drain(|entry| self.discard_unreceived(entry));
    }

    /// Frees a message that was set aside, and counts it as lost.
    pub(crate) fn discard_unreceived(&self, entry: &Entry) {
        self.shared.discard(entry);
        self.shared.raise_count(self.id, SideCount::DiscardedMessages, 1);
    }
}

impl Drop for Side {
    fn drop(&mut self) {
        self.discard_set_aside();
    }
}
