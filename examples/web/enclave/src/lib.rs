//! An enclave that keeps a running SHA-256 of each upload, in one actor each.

#![no_std]

use sha2::{Digest, Sha256};

/// One upload, which arrives in chunks.
#[fastsgx::interface]
pub trait Upload {
    /// Takes the next chunk.
    async fn write(&mut self, chunk: &[u8]);
    /// The SHA-256 of the chunks so far.
    async fn digest(&self) -> [u8; 32];
}

/// The state of one upload, whose size does not depend on the upload's.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Upload for Hasher {
    async fn write(&mut self, chunk: &[u8]) {
        self.0.update(chunk);
    }

    async fn digest(&self) -> [u8; 32] {
        self.0.clone().finalize().into()
    }
}

fastsgx::enclave! { actors: [Hasher as Upload], max_actors: 256 }
