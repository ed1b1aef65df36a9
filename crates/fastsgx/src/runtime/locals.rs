//! State that belongs to one load of an enclave.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;

use spin::mutex::SpinMutex;

use super::thread::ThreadContext;
use crate::{heap, Error, Result};

/// At most one value of each type.
#[derive(Default)]
pub(crate) struct Locals(SpinMutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Locals {
    pub(crate) fn take(&self) -> Vec<Arc<dyn Any + Send + Sync>> {
        core::mem::take(&mut *self.0.lock())
    }

    /// The value, if it has been made.
    pub(crate) fn find<T: Send + Sync + 'static>(&self) -> Option<Arc<T>> {
        find(&self.0.lock())
    }

    pub(crate) fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.find().unwrap_or_else(|| self.insert(T::default()))
    }

    /// As `get`, unless the heap has no room for the value.
    pub(crate) fn try_get<T: Default + Send + Sync + 'static>(&self) -> Result<Arc<T>> {
        if let Some(value) = self.find() {
            return Ok(value);
        }
        let value = T::default();
        self.0.lock().try_reserve(1).map_err(|_| Error::OutOfMemory)?;
        heap::check_room(core::mem::size_of::<T>())?;
        Ok(self.insert(value))
    }

    /// Keeps `value`, unless another thread has made one meanwhile.
    fn insert<T: Send + Sync + 'static>(&self, value: T) -> Arc<T> {
        // The user's code never runs under the lock: `fresh` is made before it and dropped after.
        let fresh = Arc::new(value);
        let mut values = self.0.lock();
        find(&values).unwrap_or_else(|| {
            values.push(fresh.clone());
            fresh.clone()
        })
    }
}

fn find<T: Send + Sync + 'static>(values: &[Arc<dyn Any + Send + Sync>]) -> Option<Arc<T>> {
    values.iter().find(|value| value.is::<T>()).cloned()?.downcast().ok()
}

/// The one `T` that all workers of this enclave share, as [`Worker::local`](crate::Worker::local)
/// gives it. The first call fails if the heap has no room for it.
pub fn local<T: Default + Send + Sync + 'static>() -> Result<Arc<T>> {
    ThreadContext::worker()?.runtime.locals.try_get()
}
