//! An enclave that uses every macro, and has no dependency called `fastsgx`.

#![no_std]

extern crate alloc;

use alloc::string::String;
use alloc::vec::Vec;

/// Has each kind of function, argument and attribute that the macros treat apart.
#[allow(missing_docs)]
#[renamed_sgx::interface(with(batches::Graphs))]
pub trait Notes {
    fn open(first: &str) -> Result<Self, String>;
    async fn append(&mut self, text: &str, bytes: &[u8], page: &[u8; 4096]);
    #[fastsgx(memoize = batches::Lru<8>)]
    async fn text(&self) -> Option<Vec<u8>>;
    #[fastsgx(attested)]
    async fn secret(&self) {}
}

/// An interface that the test can spawn, as it has no attested method.
#[allow(missing_docs)]
#[renamed_sgx::interface(with(batches::Graphs))]
pub trait Echo {
    #[fastsgx(memoize = batches::Lru<8>)]
    async fn echo(&self, text: &str) -> String {
        text.into()
    }
}

/// Has only the default methods.
#[derive(Default)]
pub struct EchoActor;

impl Echo for EchoActor {}

renamed_sgx::enclave! { actors: [EchoActor as Echo], max_actors: 4, log: Warn }
