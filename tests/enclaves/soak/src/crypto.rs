//! An actor that encrypts, on several workers at once.

use alloc::vec::Vec;

use fastsgx_attest::{seal, unseal, SealTo};
use fastsgx_suvm::Store;

/// Keeps bytes from the host. `None` is a failure.
#[fastsgx::interface]
pub trait Crypto {
    /// Seals `secret`.
    async fn seal(&self, secret: &[u8]) -> Option<Vec<u8>>;
    /// Opens what any load has sealed.
    async fn unseal(&self, sealed: &[u8]) -> Option<Vec<u8>>;
    /// Stores `bytes` in allocations of `piece` bytes, and reads them back. Also returns how many
    /// misses the store had meanwhile.
    async fn page(&self, bytes: &[u8], piece: usize) -> Option<(Vec<u8>, u64)>;
}

/// The one [`Crypto`], whose store caches only eight pages.
pub(crate) struct CryptoActor(Store);

impl Default for CryptoActor {
    fn default() -> Self {
        let settings = Store::builder().capacity_bytes(8 << 20).cache_bytes(32 << 10);
        let store = settings.build().expect("the settings are valid");
        // A store keeps four empty chunks. Taken now, they cannot pass for a leak later.
        drop(store.vector::<u8>(4 << 20).expect("the region has room"));
        Self(store)
    }
}

impl Crypto for CryptoActor {
    async fn seal(&self, secret: &[u8]) -> Option<Vec<u8>> {
        seal(SealTo::Enclave, "soak", secret).ok()
    }

    async fn unseal(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        unseal(SealTo::Enclave, "soak", sealed).ok()
    }

    async fn page(&self, bytes: &[u8], piece: usize) -> Option<(Vec<u8>, u64)> {
        let (before, mut vector) = (self.0.stats().misses, self.0.vector(0).ok()?);
        let pieces = bytes.chunks(piece).map(|piece| self.0.alloc_from(piece).ok());
        let pieces: Vec<_> = pieces.collect::<Option<_>>()?;
        fastsgx::yield_now().await;
        for piece in pieces {
            vector.extend_from_slice(&piece.to_vec().ok()?).ok()?;
        }
        let mut copy = alloc::vec![0; vector.len()];
        vector.read_direct(0, &mut copy).ok()?;
        Some((copy, self.0.stats().misses - before))
    }
}
