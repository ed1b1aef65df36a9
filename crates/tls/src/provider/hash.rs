//! SHA-2, and HMAC over it.

use alloc::boxed::Box;
use core::marker::PhantomData;

use hmac::digest::Digest;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use rustls::crypto::hash::{Context, Hash, HashAlgorithm, Output};
use rustls::crypto::hmac::{Key, Tag};
use sha2::{Sha256, Sha384};

pub(super) static SHA_256: Sha2<Sha256> = Sha2(HashAlgorithm::SHA256, PhantomData);
pub(super) static SHA_384: Sha2<Sha384> = Sha2(HashAlgorithm::SHA384, PhantomData);

pub(super) struct Sha2<D>(HashAlgorithm, PhantomData<fn() -> D>);

impl<D: Digest + Clone + Send + Sync + 'static> Hash for Sha2<D> {
    fn start(&self) -> Box<dyn Context> {
        Box::new(Hashing(D::new()))
    }

    fn hash(&self, data: &[u8]) -> Output {
        Output::new(&D::digest(data))
    }

    fn output_len(&self) -> usize {
        <D as Digest>::output_size()
    }

    fn algorithm(&self) -> HashAlgorithm {
        self.0
    }
}

struct Hashing<D>(D);

impl<D: Digest + Clone + Send + Sync + 'static> Context for Hashing<D> {
    fn fork_finish(&self) -> Output {
        Output::new(&self.0.clone().finalize())
    }

    fn fork(&self) -> Box<dyn Context> {
        Box::new(Self(self.0.clone()))
    }

    fn finish(self: Box<Self>) -> Output {
        Output::new(&self.0.finalize())
    }

    fn update(&mut self, data: &[u8]) {
        Digest::update(&mut self.0, data);
    }
}

impl<D: EagerHash + 'static> rustls::crypto::hmac::Hmac for Sha2<D>
where
    Hmac<D>: Clone + Send + Sync,
{
    fn with_key(&self, key: &[u8]) -> Box<dyn Key> {
        Box::new(HmacKey(Hmac::<D>::new_from_slice(key).expect("HMAC takes a key of any length")))
    }

    fn hash_output_len(&self) -> usize {
        <D as Digest>::output_size()
    }
}

struct HmacKey<M>(M);

impl<M: Mac + Clone + Send + Sync> Key for HmacKey<M> {
    fn sign_concat(&self, first: &[u8], middle: &[&[u8]], last: &[u8]) -> Tag {
        let mut mac = self.0.clone();
        for part in [&[first], middle, &[last]].into_iter().flatten() {
            mac.update(part);
        }
        Tag::new(&mac.finalize().into_bytes())
    }

    fn tag_len(&self) -> usize {
        M::output_size()
    }
}
