//! The encryption that a link needs.

use alloc::boxed::Box;

use crate::Result;

pub(super) const TAG_BYTES: usize = 16;

/// Which of a link's two keys to use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// The key of requests.
    Request,
    /// The key of replies.
    Reply,
}

/// Authenticated encryption under the keys of one link.
pub trait Cipher: Send + Sync {
    /// Encrypts `text` in place, and returns the tag.
    fn encrypt(&self, direction: Direction, nonce: u128, text: &mut [u8]) -> [u8; TAG_BYTES];

    /// Decrypts `text` in place. Returns whether it is authentic.
    fn decrypt(
        &self,
        direction: Direction,
        nonce: u128,

        text: &mut [u8],
        tag: &[u8; TAG_BYTES],
    ) -> bool;

    /// A cipher whose keys depend on these and on `labels`, and reveal nothing of any others. Fails if the heap is
    /// full.
    fn derive(&self, labels: [u128; 2]) -> Result<Box<dyn Cipher>>;
}
