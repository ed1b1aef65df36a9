//! Tests that need the crate's insides.

pub(crate) mod atomic {
    pub(crate) use core::sync::atomic::AtomicU64;
}
