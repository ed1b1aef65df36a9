//! A lock for short work. An enclave has only one that spins.

use core::ops::DerefMut;

#[cfg(not(feature = "std"))]
use spin::mutex::SpinMutex as Mutex;
#[cfg(feature = "std")]
use std::sync::Mutex;

#[derive(Default)]
pub(crate) struct Lock<T>(Mutex<T>);

impl<T> Lock<T> {
    /// No user code runs under it, so a poisoned one still guards whole data.
    pub(crate) fn lock(&self) -> impl DerefMut<Target = T> + '_ {
        let guard = self.0.lock();
        #[cfg(feature = "std")]
        let guard = guard.unwrap_or_else(std::sync::PoisonError::into_inner);
        guard
    }
}
