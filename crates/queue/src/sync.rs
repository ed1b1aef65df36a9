//! The one place where tests swap the atomics.
//!
//! Every load and every read-modify-write in this crate is `SeqCst`, which x86-64 gives at no cost
//! beyond the instruction itself. So the protocols can be read as interleavings. A plain store is
//! `Release`: it pairs with the load that reads it, and may be passed by a later load. Wherever
//! that would matter, the code swaps instead.

#[cfg(not(test))]
pub(crate) use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::{Release, SeqCst};

#[cfg(test)]
pub(crate) use crate::tests::atomic::AtomicU64;

/// A word of memory that several threads use.
#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Word(pub(crate) AtomicU64);

impl Word {
    #[inline(always)]
    pub(crate) fn load(&self) -> u64 {
        self.0.load(SeqCst)
    }

    #[inline(always)]
    pub(crate) fn store(&self, value: u64) {
        #[cfg(not(all(test, loom)))]
        self.0.store(value, Release);
        // loom lets a later load return an earlier compare-and-swap's value in place of a plain
        // store's, which neither Rust nor a CPU allows. A swap has a definite order among the word's
        // writes. It has no fence, so a later load can still pass it.
        #[cfg(all(test, loom))]
        self.0.swap(value, Release);
    }

    #[inline(always)]
    pub(crate) fn swap(&self, value: u64) -> u64 {
        fenced(self.0.swap(value, SeqCst))
    }

    /// Replaces `old` with `new`, and tells whether it did.
    #[inline(always)]
    pub(crate) fn cas(&self, old: u64, new: u64) -> bool {
        fenced(self.0.compare_exchange(old, new, SeqCst, SeqCst).is_ok())
    }

    #[inline(always)]
    pub(crate) fn add(&self, value: u64) -> u64 {
        fenced(self.0.fetch_add(value, SeqCst))
    }

    #[inline(always)]
    pub(crate) fn sub(&self, value: u64) -> u64 {
        fenced(self.0.fetch_sub(value, SeqCst))
    }

    #[inline(always)]
    pub(crate) fn set_bits(&self, bits: u64) -> u64 {
        fenced(self.0.fetch_or(bits, SeqCst))
    }

    #[inline(always)]
    pub(crate) fn clear_bits(&self, bits: u64) {
        fenced(self.0.fetch_and(!bits, SeqCst));
    }
}

/// loom models `SeqCst` only as a fence, so there a read-modify-write is followed by the fence
/// that it is on x86-64.
#[inline(always)]
fn fenced<T>(result: T) -> T {
    #[cfg(all(test, loom))]
    loom::sync::atomic::fence(SeqCst);
    result
}
