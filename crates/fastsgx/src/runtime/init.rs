//! Running an enclave's `init` once, before any call.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;

use super::side::SideRuntime;
use super::thread::ThreadContext;
use crate::Result;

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
