//! Finding, from any handle, what a side keeps for an actor.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use core::ops::Bound::{Excluded, Unbounded};

use spin::mutex::SpinMutex;

/// An actor's number, and a method's id or zero.
type Key = (u64, u64);

/// Weak references by key. A value is found for as long as its owners keep it.
pub(super) struct Directory<T>(SpinMutex<Entries<T>>);

struct Entries<T> {
    map: BTreeMap<Key, Weak<T>>,
    /// The map's length when dropped values were last removed from it.
    alive: usize,
}

impl<T> Default for Directory<T> {
    fn default() -> Self {
        Self(SpinMutex::new(Entries { map: BTreeMap::new(), alive: 0 }))
    }
}

impl<T> Directory<T> {
    pub(super) fn get(&self, key: Key) -> Option<Arc<T>> {
        self.0.lock().map.get(&key)?.upgrade()
    }

    pub(super) fn get_or_insert(&self, key: Key, make: impl FnOnce() -> T) -> Arc<T> {
        self.get(key).unwrap_or_else(|| {
            let fresh = Arc::new(make());
            let Entries { map, alive } = &mut *self.0.lock();
            if map.len() > 2 * *alive {
                map.retain(|_, value| value.strong_count() != 0);
                *alive = map.len();
            }
            map.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                map.insert(key, Arc::downgrade(&fresh));
                fresh
            })
        })
    }

    /// The live values. The lock is not held while the caller uses one.
    pub(super) fn iter(&self) -> impl Iterator<Item = Arc<T>> + '_ {
        let mut last = Unbounded;
        core::iter::from_fn(move || {
            let entries = self.0.lock();
            let mut rest = entries.map.range((last, Unbounded));
            let (key, value) = rest.find_map(|(key, value)| Some((*key, value.upgrade()?)))?;
            last = Excluded(key);
            Some(value)
        })
    }
}
