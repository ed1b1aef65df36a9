//! Filling the heap, and telling a full heap from any other failure.

use alloc::vec::Vec;
use core::hint::black_box;

use serde::{Deserialize, Serialize};

/// Holds all of the heap but some room, until it is dropped.
#[derive(Default)]
pub struct Filler(Vec<Vec<u8>>);

impl Filler {
    pub fn leaving(room: usize) -> Self {
        let mut filler = Self(Vec::with_capacity(4096));
        let spared = black_box(Vec::<u8>::with_capacity(room));
        for size in (0..20).rev().map(|shift| 1 << shift) {
            loop {
                let mut block = Vec::new();
                if block.try_reserve_exact(size).is_err() {
                    break;
                }
                assert!(filler.0.len() < filler.0.capacity(), "the heap has no limit");
                filler.0.push(black_box(block));
            }
        }
        drop(spared);
        filler
    }
}

/// A function said that the heap was full. Any other error is a panic, which the test reports.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Full;

macro_rules! full_if {
    ($($error:ty: $full:pat,)*) => {$(
        impl From<$error> for Full {
            #[track_caller]
            fn from(error: $error) -> Self {
                assert!(matches!(error, $full), "{error}");
                Self
            }
        }
    )*};
}

full_if! {
    fastsgx::Error: fastsgx::Error::OutOfMemory,
    fastsgx_io::Error: fastsgx_io::Error::OutOfMemory,
    fastsgx_suvm::Error: fastsgx_suvm::Error::OutOfMemory
        | fastsgx_suvm::Error::Core(fastsgx::Error::OutOfMemory),
    // The other end of a handshake has the same heap.
    fastsgx_attest::Error: fastsgx_attest::Error::Core(fastsgx::Error::OutOfMemory)
        | fastsgx_attest::Error::Refused(fastsgx_attest::Objection::Full),
    fastsgx_bundle::Error: fastsgx_bundle::Error::Core(fastsgx::Error::OutOfMemory)
        | fastsgx_bundle::Error::Halted {
            reason: fastsgx_bundle::Reason::Failed(fastsgx::Error::OutOfMemory),
            ..
        },
}
