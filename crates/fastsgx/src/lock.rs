//! A lock for the runtime's own short critical sections. No user code runs under one.

use core::time::Duration;

use fastsgx_queue::Shared;
use spin::mutex::{SpinMutex, SpinMutexGuard};

#[derive(Default)]
pub(crate) struct Lock<T>(SpinMutex<T>);

pub(crate) type Guard<'a, T> = SpinMutexGuard<'a, T>;

impl<T> Lock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline(always)]
    pub(crate) fn lock(&self, shared: &Shared) -> Guard<'_, T> {
        self.0.try_lock().unwrap_or_else(|| self.contend(shared))
    }

    /// A holder that takes long has lost its CPU, perhaps to this very thread.
    #[cold]
    fn contend(&self, shared: &Shared) -> Guard<'_, T> {
        loop {
            for _ in 0..256 {
                core::hint::spin_loop();
                if let Some(guard) = (!self.0.is_locked()).then(|| self.0.try_lock()).flatten() {
                    return guard;
                }
            }
            shared.pause(Duration::from_micros(20));
        }
    }
}
