//! Marking work that a shutdown must wait for, though no worker is running it.

use alloc::sync::Arc;

use fastsgx_queue::{Side, SideCount};

/// Makes an unload or a shutdown wait for as long as it lives. One that ends all the same reports it.
pub struct Unfinished {
    side: Arc<Side>,
    count: SideCount,
}

impl Unfinished {
    pub(crate) fn new(side: &Arc<Side>) -> Self {
        let shared = side.shared();
        let count = SideCount::unfinished(shared.count(side.id(), SideCount::Generation));
        shared.raise_count(side.id(), count, 1);
        Self { side: Arc::clone(side), count }
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.side.shared().lower_count(self.side.id(), self.count);
    }
}
