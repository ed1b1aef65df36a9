//! A map as actors: [`Pairs`] in one enclave, or [`Keys`] in one and [`Values`] in another.
//!
//! Split in two, a get goes from the caller to the keys, on to the values, and back the same way.
//! Calls between the two enclaves are attested and encrypted, with no code here, so the host can
//! neither read nor alter them. It is the caller, and so still sees what it puts and gets. It spawns
//! the values, and can call those too.

#![no_std]

extern crate alloc;

use alloc::boxed::Box;

use alloc::vec::Vec;

use maps_structures::{HashMap, Map, TreeMap};
use serde::{Deserialize, Serialize};

fastsgx::enclave! { actors: [PairHolder as Pairs, KeyHolder as Keys, ValueHolder as Values] }

/// The size of every value.
pub const VALUE_BYTES: usize = 1024;

/// What a key maps to. The interfaces write the array out, which makes its bytes move in bulk.
pub type Value = [u8; VALUE_BYTES];

/// Which data structure holds the keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Structure {
    /// A chained hash map.
    Hash,
    /// A red-black tree map.
    Tree,
}

type AnyMap<V> = Box<dyn Map<V> + Send + Sync>;

impl Structure {
    fn empty<V: Send + Sync + 'static>(self) -> AnyMap<V> {
        match self {
            Self::Hash => Box::new(HashMap::default()),
            Self::Tree => Box::new(TreeMap::default()),
        }
    }
}

/// A whole map.
#[fastsgx::interface]
pub trait Pairs {
    /// An empty one.
    fn new(structure: Structure) -> Self;
    /// Stores `value` under `key`.
    async fn put(&mut self, key: u64, value: &[u8; VALUE_BYTES]);
    /// The value under `key`.
    async fn get(&self, key: u64) -> Option<[u8; VALUE_BYTES]>;
    /// Returns once every earlier put has been applied.
    async fn flush(&self);
}

struct PairHolder(AnyMap<Box<Value>>);

impl Pairs for PairHolder {
    fn new(structure: Structure) -> Self {
        Self(structure.empty())
    }

    async fn put(&mut self, key: u64, value: &Value) {
        match self.0.get_mut(key) {
            Some(old) => **old = *value,
            None => drop(self.0.insert(key, Box::new(*value))),
        }
    }

    async fn get(&self, key: u64) -> Option<Value> {
        self.0.get(key).map(|value| **value)
    }

    // Calls start in order, and none starts while a `&mut self` call runs.
    async fn flush(&self) {}
}

/// The front of a split map, which knows only the slot of each key's value.
#[fastsgx::interface]
pub trait Keys {
    /// An empty one, which keeps its values in `values`. Those must be empty too.
    fn new(structure: Structure, values: ValuesRef) -> Self;
    /// Stores `value` under `key`.
    async fn put(&mut self, key: u64, value: &[u8; VALUE_BYTES]);
    /// The value under `key`.
    async fn get(&self, key: u64) -> Option<[u8; VALUE_BYTES]>;
    /// Returns once every earlier put has been applied.
    async fn flush(&self);
}

struct KeyHolder {
    slots: AnyMap<usize>,
    used: usize,
    values: ValuesRef,
}

impl Keys for KeyHolder {
    fn new(structure: Structure, values: ValuesRef) -> Self {
        Self { slots: structure.empty(), used: 0, values }
    }

    async fn put(&mut self, key: u64, value: &Value) {
        let slot = self.slots.get(key).copied().unwrap_or(self.used);
        // Nobody waits for a put. If the values have gone, the next get or flush says so.
        let sent = self.values.put(slot, value).tell_async().await;
        if sent.is_ok() && slot == self.used {
            self.slots.insert(key, slot);
            self.used += 1;
        }
    }

    async fn get(&self, key: u64) -> Option<Value> {
        let slot = *self.slots.get(key)?;
        // Our caller gets the value when it comes, and this actor is free for its next call at once.
        self.values.get(slot).forward().await
    }

    async fn flush(&self) {
        self.values.flush().forward().await
    }
}

/// The back of a split map: values in slots numbered from zero.
#[fastsgx::interface]
pub trait Values {
    /// Stores `value` in a slot that is in use, or in the first that is not. Ignores any other.
    async fn put(&mut self, slot: usize, value: &[u8; VALUE_BYTES]);
    /// The value in `slot`.
    async fn get(&self, slot: usize) -> Option<[u8; VALUE_BYTES]>;
    /// Returns once every earlier put has been applied.
    async fn flush(&self);
}

/// Each value is boxed, so that growing needs no second copy of them all in the enclave's heap.
#[derive(Default)]
#[allow(clippy::vec_box)]
struct ValueHolder(Vec<Box<Value>>);

impl Values for ValueHolder {
    async fn put(&mut self, slot: usize, value: &Value) {
        if slot == self.0.len() {
            self.0.push(Box::new(*value));
        } else if let Some(old) = self.0.get_mut(slot) {
            **old = *value;
        }
    }

    async fn get(&self, slot: usize) -> Option<Value> {
        self.0.get(slot).map(|value| **value)
    }

    async fn flush(&self) {}
}
