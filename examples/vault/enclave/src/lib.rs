#![no_std]
extern crate alloc;
use alloc::{collections::BTreeMap, vec::Vec};

#[fastsgx::interface]
pub trait Store {
    async fn put(&mut self, key: u64, value: Vec<u8>);
    async fn get(&self, key: u64) -> Option<Vec<u8>>;
}

#[derive(Default)]
pub struct Vault(BTreeMap<u64, Vec<u8>>);

impl Store for Vault {
    async fn put(&mut self, key: u64, value: Vec<u8>) {
        self.0.insert(key, value);
    }
    async fn get(&self, key: u64) -> Option<Vec<u8>> {
        self.0.get(&key).cloned()
    }
}

fastsgx::enclave! { actors: [Vault as Store] }
