//! What an enclave has besides its actors: services, local state and buffers.

use alloc::sync::Arc;
use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::{Node, Thread};
use crate::{Buffer, Result};

/// Code that an enclave runs at set moments, listed under `services` in
/// [`enclave!`](crate::enclave). The hooks run on a worker, and must not block.
///
/// One value serves every load of the crate, so keep state in [`local`].
pub trait Service: Sync {
    /// Runs once, before any call is served. An error ends the enclave, as a panic does.
    fn start(&self) -> Result<()> {
        Ok(())
    }

    /// Runs whenever a worker has nothing to do and is about to sleep.
    fn before_sleep(&self) {}

    /// Runs once when the enclave is unloaded, after its actors have stopped.
    fn stop(&self) {}
}

/// The one `T` that all workers of this enclave share, as [`Worker::local`](crate::Worker::local)
/// gives it.
pub fn local<T: Default + Send + Sync + 'static>() -> Result<Arc<T>> {
    Ok(Thread::worker()?.node.locals.get())
}

/// Leases a range of the shared region, as [`Worker::buffer`](crate::Worker::buffer) does.
pub fn buffer(capacity: usize) -> Result<Buffer> {
    let thread = Thread::worker()?;
    let payload = thread.port.borrow().payload(capacity);
    payload.map(Buffer).map_err(|fault| thread.node.explain(fault, thread.node.id()))
}

impl Node {
    /// The first worker starts the services, and the others wait until it has.
    pub(crate) fn start_services(&self, thread: &Thread) -> Result<()> {
        if !self.services_begun.swap(true, SeqCst) {
            self.program.services.iter().try_for_each(|service| service.start()).map_err(
                |error| {
                    self.side.stop();
                    error
                },
            )?;
            self.services_started.store(true, SeqCst);
        }
        while !self.services_started.load(SeqCst) {
            if thread.port.borrow_mut().is_stopped() {
                return Err(crate::Error::Stopped);
            }
            self.shared().pause(Duration::from_micros(200));
        }
        Ok(())
    }
}
