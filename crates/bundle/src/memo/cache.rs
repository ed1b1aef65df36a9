//! The enclave's side of a cache: filling it, invalidating it, and checking it against its digest.
//!
//! Only `verify` reads the region. Everything else is decided from trusted memory.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::hash::Hasher;
use core::sync::atomic::{AtomicU64, Ordering::SeqCst};

use fastsgx::backend::heap;
use fastsgx::backend::memo::{lease, PrivateValues};
use fastsgx::backend::queue::window::Lease;
use fastsgx::backend::{random, Method};
use fastsgx::{Error, Result};
use siphasher::sip::SipHasher13;
use spin::mutex::SpinMutex;

use super::index::{filled, Index};
use super::slots::{self, Plan, BODY, FLOOR, LENGTHS, STAMP};

/// How many slots are verified before others get a turn at the lock.
const BATCH: usize = 64;

/// What [`verify`](crate::verify) has found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// Whether this check found a cache altered.
    pub altered: bool,
    /// How often any check has, this one and those before a sleep included.
    pub detections: u64,
}

pub(super) struct Cache {
    pub(super) method: &'static Method,
    plan: Plan,
    lease: Lease,
    /// With its key, and nothing written. Neither the key nor a tag ever leaves the enclave.
    hasher: SipHasher13,
    /// Counts invalidations, under the lock.
    changes: AtomicU64,
    books: SpinMutex<Books>,
}

struct Books {
    index: Index,
    /// The digest: for each slot, the tag of what was written there, or zero if it is empty.
    tags: Vec<u64>,
    /// The latest stamp.
    stamp: u64,
    floor: u64,
    detections: u64,
}

/// A call whose answer may be cached.
pub struct Fill<'a> {
    cache: &'a Cache,
    /// The host's choice.
    slot: u32,
    key: PrivateValues,
    /// As it was before the handler began.
    changes: u64,
}

impl Cache {
    /// None on the host, or for want of memory. The method is then called as if it had no cache.
    #[cold]
    pub(super) fn new(method: &'static Method, plan: Plan) -> Option<Box<Self>> {
        let warn =
            |error| log::warn!("`{}::{}` has no cache: {error}", method.interface, method.name);
        Self::try_new(method, plan).map_err(warn).ok()
    }

    fn try_new(method: &'static Method, plan: Plan) -> Result<Box<Self>> {
        let mut key = [0; 16];
        random(&mut key)?;
        let tables = Index::new(plan.slots).zip(filled(plan.slots)).filter(|_| heap::has_room(0));
        let (index, tags) = tables.ok_or(Error::OutOfMemory)?;
        let books = SpinMutex::new(Books { index, tags, stamp: 0, floor: 0, detections: 0 });
        let (lease, hasher) = (lease(8 * plan.start(plan.slots))?, SipHasher13::new_with_key(&key));
        let cache =
            Box::new(Self { method, plan, lease, hasher, changes: AtomicU64::new(0), books });
        cache.wipe(&mut cache.books.lock());
        Ok(cache)
    }

    #[inline]
    pub(super) fn begin(&self, slot: u32, key: PrivateValues) -> Fill<'_> {
        Fill { cache: self, slot, key, changes: self.changes.load(SeqCst) }
    }

    /// The tag of a slot's words. It is never zero.
    #[inline(always)]
    fn tag(&self, words: impl Iterator<Item = u64>) -> u64 {
        let mut hasher = self.hasher;
        words.for_each(|word| hasher.write_u64(word));
        hasher.finish() | 1
    }

    fn empty(&self, index: &Index, tags: &mut [u64], slot: usize) {
        self.lease.store(self.plan.start(slot) + STAMP, 0);
        index.remove(slot);
        tags[slot] = 0;
    }

    /// Drops the answer to `key`, from however many slots the host has had it put in.
    pub(super) fn invalidate(&self, key: &PrivateValues) {
        let (hash, Books { index, tags, .. }) = (slots::hash(key), &mut *self.books.lock());
        index.find_all(hash).for_each(|slot| self.empty(index, tags, slot));
        self.count_change();
    }

    pub(super) fn clear(&self) {
        self.raise_floor(&mut self.books.lock());
    }

    fn raise_floor(&self, books: &mut Books) {
        books.floor = books.stamp;
        self.lease.store(FLOOR, books.floor);
        self.count_change();
    }

    /// Turns away the fills that have begun. As a fence, it also shows every reader the stores before.
    fn count_change(&self) {
        self.changes.fetch_add(1, SeqCst);
    }

    /// As `clear`, for a block that may hold anything.
    fn wipe(&self, books: &mut Books) {
        (0..self.plan.slots).for_each(|slot| self.empty(&books.index, &mut books.tags, slot));
        self.raise_floor(books);
    }

    /// The tag of what a slot holds now. Each word is read once.
    fn read_tag(&self, slot: usize) -> u64 {
        let load = |index| self.lease.window().load(self.plan.start(slot) + index);
        let stamp = load(STAMP);
        if stamp == 0 {
            return 0;
        }
        let lengths = load(LENGTHS);
        let count = slots::count(lengths as u32) + slots::count((lengths >> 32) as u32);
        self.tag(
            [stamp, lengths].into_iter().chain((BODY..).take(count.min(self.plan.body)).map(load)),
        )
    }

    pub(super) fn verify(&self) -> Verification {
        let altered = (0..self.plan.slots).step_by(BATCH).any(|first| {
            let books = self.books.lock();
            let mut batch = books.tags.iter().enumerate().skip(first).take(BATCH);
            self.lease.window().load(FLOOR) != books.floor
                || batch.any(|(slot, &tag)| self.read_tag(slot) != tag)
        });
        let mut books = self.books.lock();
        if altered {
            books.detections += 1;
            self.wipe(&mut books);
        }
        let verification = Verification { altered, detections: books.detections };
        drop(books);
        if altered {
            log::warn!(
                "the cache of `{}::{}` was altered",
                self.method.interface,
                self.method.name
            );
        }
        verification
    }
}

impl Fill<'_> {
    /// Caches `answer`, if it fits and nothing was invalidated meanwhile. Returns the cache's name.
    pub(super) fn finish(self, answer: Option<&PrivateValues>) -> u32 {
        let Self { cache, slot, key, changes } = self;
        let count = |bytes: &PrivateValues| bytes.bytes().len().div_ceil(8);
        let answer = answer.filter(|answer| count(&key) + count(answer) <= cache.plan.body);
        let books = &mut *cache.books.lock();
        if let Some(answer) = answer.filter(|_| cache.changes.load(SeqCst) == changes) {
            // The host chose it. Unlike a comparison, this bounds it even under speculation.
            let slot = (slot % cache.plan.slots as u32) as usize;
            let lengths = u64::from(slots::lengths(answer)) << 32 | u64::from(slots::lengths(&key));
            let words =
                || [lengths].into_iter().chain(slots::words(&key)).chain(slots::words(answer));
            let start = cache.plan.start(slot);
            books.stamp += 1;
            cache.lease.store(start + STAMP, 0);
            words()
                .enumerate()
                .for_each(|(index, word)| cache.lease.store(start + LENGTHS + index, word));
            cache.lease.store(start + STAMP, books.stamp);
            books.tags[slot] = cache.tag([books.stamp].into_iter().chain(words()));
            books.index.assign(slot, slots::hash(&key));
        }
        cache.lease.name()
    }
}
