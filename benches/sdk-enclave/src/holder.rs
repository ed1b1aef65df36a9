//! A map, or only its keys, or only its values, held as the maps example holds them.

use alloc::boxed::Box;
use alloc::vec::Vec;

use maps_structures::{HashMap, Map, TreeMap};

/// Its size is also in the EDL.
pub type Value = [u8; 1024];

pub enum Holder {
    Nothing,
    Hash(HashMap<Box<Value>>),
    Tree(TreeMap<Box<Value>>),
    /// The slot of each key, and how many slots are used.
    HashKeys(HashMap<u64>, u64),
    TreeKeys(TreeMap<u64>, u64),
    /// Its keys are slots. The boxes spare it from moving every value as it grows.
    #[allow(clippy::vec_box)]
    Values(Vec<Box<Value>>),
}

impl Holder {
    /// `role` is the EDL's `enum role`.
    pub fn new(role: u32) -> Self {
        match role {
            0 => Self::Hash(HashMap::default()),
            1 => Self::Tree(TreeMap::default()),
            2 => Self::HashKeys(HashMap::default(), 0),
            3 => Self::TreeKeys(TreeMap::default(), 0),
            4 => Self::Values(Vec::new()),
            _ => Self::Nothing,
        }
    }

    /// Returns whether the value was stored.
    pub fn put(&mut self, key: u64, value: &Value) -> bool {
        match self {
            Self::Hash(map) => put(map, key, value),
            Self::Tree(map) => put(map, key, value),
            Self::Values(all) if key == all.len() as u64 => all.push(Box::new(*value)),
            Self::Values(all) if key < all.len() as u64 => *all[key as usize] = *value,
            _ => return false,
        }
        true
    }

    pub fn get(&self, key: u64) -> Option<&Value> {
        let value = match self {
            Self::Hash(map) => map.get(key),
            Self::Tree(map) => map.get(key),
            Self::Values(all) => all.get(key as usize),
            _ => None,
        };
        value.map(Box::as_ref)
    }

    pub fn slot(&mut self, key: u64, create: bool) -> Option<u64> {
        match self {
            Self::HashKeys(slots, used) => slot(slots, used, key, create),
            Self::TreeKeys(slots, used) => slot(slots, used, key, create),
            _ => None,
        }
    }
}

fn put(map: &mut impl Map<Box<Value>>, key: u64, value: &Value) {
    match map.get_mut(key) {
        Some(held) => **held = *value,
        None => drop(map.insert(key, Box::new(*value))),
    }
}

fn slot(slots: &mut impl Map<u64>, used: &mut u64, key: u64, create: bool) -> Option<u64> {
    let found = slots.get(key).copied();
    if found.is_some() || !create {
        return found;
    }
    slots.insert(key, *used);
    *used += 1;
    Some(*used - 1)
}
