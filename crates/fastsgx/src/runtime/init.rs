//! What an enclave has besides its actors: its `init`, local state and buffers.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::side::SideRuntime;
use super::thread::ThreadContext;
use crate::{Buffer, Result};

/// The one `T` that all workers of this enclave share, as [`Worker::local`](crate::Worker::local)
/// gives it. The first call fails if the heap has no room for it.
pub fn local<T: Default + Send + Sync + 'static>() -> Result<Arc<T>> {
    ThreadContext::worker()?.runtime.locals.try_get()
}

/// Leases a range of the shared region, as [`Worker::buffer`](crate::Worker::buffer) does.
pub fn buffer(capacity: usize) -> Result<Buffer> {
    let thread = ThreadContext::worker()?;
    let payload = thread.port.borrow().payload(capacity);
    payload.map(Buffer).map_err(|fault| thread.runtime.explain(fault, thread.runtime.id()))
}

impl SideRuntime {
    /// The first worker runs `init`, and the others wait until it has.
    pub(crate) fn initialize(&self, thread: &ThreadContext) -> Result<()> {
        if !self.init_begun.swap(true, SeqCst) {
            if let Some(Err(error)) = self.program.init.map(|init| init()) {
                self.side.stop();
                return Err(error);
            }
            self.init_done.store(true, SeqCst);
        }
        while !self.init_done.load(SeqCst) {
            if thread.port.borrow_mut().is_stopped() {
                return Err(crate::Error::Stopped);
            }
            self.shared().pause(Duration::from_micros(200));
        }
        Ok(())
    }
}
