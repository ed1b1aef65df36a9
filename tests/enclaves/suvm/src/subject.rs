//! A store that the host drives step by step, so that it can look and meddle between steps.

use alloc::string::{String, ToString};
use alloc::vec::Vec;

use fastsgx_suvm::{Allocation, BalloonRef, Store, Vector};

use crate::{cached, PAGE};

/// Every byte that a [`Subject`] writes is one of these, plus a number that the host chooses.
pub const MARKER: [u8; 8] = *b"k7#Qz!9w";

/// The ways to reach bytes. They are plain numbers, so that they can be arguments.
pub struct Via;

impl Via {
    /// Copying through the cache.
    pub const CACHE: u8 = 0;
    /// Copying past it.
    pub const DIRECT: u8 = 1;
    /// A guard.
    pub const GUARD: u8 = 2;
}

/// A vector of bytes in a store with pages of 4 KiB, and small allocations beside it.
#[fastsgx::interface]
pub trait Subject {
    /// Makes the store, and a vector of `pages`.
    fn open(pages: usize, cache_pages: usize, unit: usize, headroom: usize) -> Self;
    /// Writes the marker plus `add`.
    async fn write(&mut self, offset: usize, len: usize, add: u8, via: u8) -> Result<(), String>;
    /// Whether the bytes are the marker plus `add`.
    async fn holds(&self, offset: usize, len: usize, add: u8, via: u8) -> Result<bool, String>;
    /// Empties the cache of the vector's pages.
    async fn evict(&mut self);
    /// Frees the vector's pages, and takes this many.
    async fn renew(&mut self, pages: usize) -> Result<(), String>;
    /// Frees all but this many of the vector's pages.
    async fn truncate(&mut self, pages: usize);
    /// Makes up to `count` allocations of the marker. Returns how many, and why there were no more.
    async fn keep(&mut self, count: usize, len: usize) -> (usize, Option<String>);
    /// How many of those allocations can be read. It panics if one is wrong.
    async fn readable(&self) -> usize;
    /// Frees all but the first `count` of them.
    async fn release(&mut self, count: usize);
    /// The bytes that are used, cached and bookkeeping, and the cache's limit.
    async fn sizes(&self) -> (usize, usize, usize, usize);
    /// Offers the cache to a budget.
    async fn offer(&mut self, least: usize, most: usize);
    /// Writes the marker to the region in the clear, to show that a search would find it.
    async fn leak(&self) -> Vec<u8>;
}

pub struct SubjectActor {
    store: Store,
    bytes: Vector<u8>,
    kept: Vec<Allocation>,
    balloon: Option<BalloonRef>,
}

fn marked(offset: usize, len: usize, add: u8) -> Vec<u8> {
    let word: [u8; 8] = core::array::from_fn(|i| MARKER[(offset + i) % 8].wrapping_add(add));
    let mut bytes = word.repeat(len.div_ceil(8));
    bytes.truncate(len);
    bytes
}

impl Subject for SubjectActor {
    fn open(pages: usize, cache_pages: usize, unit: usize, headroom: usize) -> Self {
        let store = cached(cache_pages).unit_bytes(unit).headroom_bytes(headroom).build().unwrap();
        Self { bytes: store.vector(pages * PAGE).unwrap(), store, kept: Vec::new(), balloon: None }
    }

    async fn write(&mut self, offset: usize, len: usize, add: u8, via: u8) -> Result<(), String> {
        let bytes = marked(offset, len, add);
        match via {
            Via::CACHE => self.bytes.write_at(offset, &bytes),
            Via::DIRECT => self.bytes.write_direct(offset, &bytes),
            _ => self.bytes.page_mut(offset).map(|mut page| page[..len].copy_from_slice(&bytes)),
        }
        .map_err(|error| error.to_string())
    }

    async fn holds(&self, offset: usize, len: usize, add: u8, via: u8) -> Result<bool, String> {
        let mut bytes = alloc::vec![0; len];
        match via {
            Via::CACHE => self.bytes.read_at(offset, &mut bytes),
            Via::DIRECT => self.bytes.read_direct(offset, &mut bytes),
            _ => self.bytes.page(offset).map(|page| bytes.copy_from_slice(&page[..len])),
        }
        .map_err(|error| error.to_string())?;
        Ok(bytes == marked(offset, len, add))
    }

    async fn evict(&mut self) {
        let limit = self.store.stats().cache_limit_bytes;
        self.store.set_cache_bytes(0);
        self.store.vector::<u8>(1).unwrap().get(0).unwrap();
        self.store.set_cache_bytes(limit);
    }

    async fn renew(&mut self, pages: usize) -> Result<(), String> {
        self.bytes.truncate(0);
        self.bytes.resize(pages * PAGE).map_err(|error| error.to_string())
    }

    async fn truncate(&mut self, pages: usize) {
        self.bytes.truncate(pages * PAGE);
    }

    async fn keep(&mut self, count: usize, len: usize) -> (usize, Option<String>) {
        let bytes = marked(0, len, 0);
        self.kept.reserve_exact(count);
        for made in 0..count {
            match self.store.alloc_from(&bytes) {
                Ok(allocation) => self.kept.push(allocation),
                Err(error) => return (made, Some(error.to_string())),
            }
        }
        (count, None)
    }

    async fn readable(&self) -> usize {
        let read = self.kept.iter().filter_map(|allocation| allocation.to_vec().ok());
        read.inspect(|bytes| assert!(*bytes == marked(0, bytes.len(), 0))).count()
    }

    async fn release(&mut self, count: usize) {
        self.kept.truncate(count);
        self.kept.shrink_to_fit();
    }

    async fn sizes(&self) -> (usize, usize, usize, usize) {
        let stats = self.store.stats();
        (stats.used_bytes, stats.cached_bytes, stats.bookkeeping_bytes, stats.cache_limit_bytes)
    }

    async fn offer(&mut self, least: usize, most: usize) {
        assert!(self.store.offer_cache(0..=most).is_err());
        self.balloon = Some(self.store.offer_cache(least..=most).unwrap());
    }

    async fn leak(&self) -> Vec<u8> {
        marked(0, 1000, 0)
    }
}
