//! State that belongs to one load of an enclave.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;

use spin::mutex::SpinMutex;

/// At most one value of each type.
#[derive(Default)]
pub(crate) struct Locals(SpinMutex<Vec<Arc<dyn Any + Send + Sync>>>);

impl Locals {
    pub(crate) fn take(&self) -> Vec<Arc<dyn Any + Send + Sync>> {
        core::mem::take(&mut *self.0.lock())
    }

    pub(crate) fn get<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let find = |values: &[Arc<dyn Any + Send + Sync>]| {
            values.iter().find(|value| value.is::<T>()).cloned()?.downcast().ok()
        };
        if let Some(value) = find(&self.0.lock()) {
            return value;
        }
        // The user's code never runs under the lock: `fresh` is made before it and dropped after.
        let fresh = Arc::new(T::default());
        let mut values = self.0.lock();
        find(&values).unwrap_or_else(|| {
            values.push(fresh.clone());
            fresh.clone()
        })
    }
}
