//! The two maps of the FastSGX paper's evaluation. They know nothing of messages, so any enclave
//! can hold them.

#![no_std]

extern crate alloc;

mod hash;
mod tree;

pub use hash::HashMap;
pub use tree::TreeMap;

/// A map from 8-byte keys to values.
pub trait Map<V> {
    /// The value under `key`.
    fn get(&self, key: u64) -> Option<&V>;

    /// The value under `key`, to change in place.
    fn get_mut(&mut self, key: u64) -> Option<&mut V>;

    /// Puts `value` under `key`, and returns the value that it replaces.
    fn insert(&mut self, key: u64, value: V) -> Option<V>;
}

#[cfg(test)]
mod tests {
    use alloc::collections::BTreeMap;

    use super::*;

    fn agrees_with_btree_map<M: Map<u32> + Default>() {
        for (seed, keys) in [(1, 1), (2, 50), (3, 5_000), (4, u64::MAX)] {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut map, mut model) = (M::default(), BTreeMap::new());
            for value in 0..20_000 {
                let key = random.u64(..keys);
                match random.u8(..3) {
                    0 => assert_eq!(map.insert(key, value), model.insert(key, value)),
                    1 => assert_eq!(map.get(key), model.get(&key)),
                    _ => {
                        let swap = |old| core::mem::replace(old, value);
                        assert_eq!(map.get_mut(key).map(swap), model.get_mut(&key).map(swap));
                    }
                }
            }
            assert!(model.iter().all(|(&key, value)| map.get(key) == Some(value)), "seed {seed}");
        }
    }

    #[test]
    fn the_hash_map_agrees_with_btree_map() {
        agrees_with_btree_map::<HashMap<u32>>();
    }

    #[test]
    fn the_tree_map_agrees_with_btree_map() {
        agrees_with_btree_map::<TreeMap<u32>>();
    }
}
