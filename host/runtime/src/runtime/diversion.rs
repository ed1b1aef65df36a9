//! Letting a host thread sleep in something other than its futex, such as `epoll_wait`.

use std::sync::Arc;

use crate::os::mapping::Mapping;
use crate::Runtime;

/// Ends a diversion when it is dropped, which must be before its worker is.
pub struct Diversion(Arc<Mapping>, usize);

impl Drop for Diversion {
    fn drop(&mut self) {
        self.0.wakers.remove(self.1);
    }
}

impl Runtime {
    /// Makes whoever wakes word number `word` of the region call `wake` instead.
    #[doc(hidden)]
    pub fn __divert(&self, word: usize, wake: impl Fn() + Send + Sync + 'static) -> Diversion {
        self.inner.mapping.wakers.insert(word, Arc::new(wake));
        Diversion(Arc::clone(&self.inner.mapping), word)
    }
}
