//! Verifying takes no more heap than a session reserves for it, whatever the bytes claim.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use fastsgx_client::{Attestation, Certificate, Verifier};
use fastsgx_tls::__private::PARSING_COST;
use remote_enclave::Trust;

use crate::fixture::{certificate, now, Machine};

thread_local! {
    /// The bytes that this thread has allocated and not freed, and the most that they have been.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

/// The system's allocator, with a count for each thread.
pub struct Measured;

fn count(change: isize) {
    let (held, most) = HELD.get();
    HELD.set((held + change, most.max(held + change)));
}

#[allow(unsafe_code)]
// SAFETY: each call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for Measured {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: `alloc` got the block from `System`.
        unsafe { System.dealloc(block, layout) }
    }
}

fn most_heap<T>(work: impl FnOnce() -> T) -> usize {
    HELD.set((0, 0));
    drop(work());
    HELD.get().1 as usize
}

#[test]
fn no_length_in_a_quote_asks_for_more_than_is_reserved() {
    let der = certificate(&Machine::new().serve_http(Trust::Anyone));
    let reserved = PARSING_COST * der.len();
    assert!(
        most_heap(|| Verifier::any_test_enclave().verify_certificate(&der, now()).unwrap())
            < reserved
    );

    let parsed = Certificate::parse(&der).unwrap();
    // With no collateral, each is refused before any signature is checked.
    for offset in 0..1100 {
        let mut quote = parsed.quote().to_vec();
        quote[offset..][..4].copy_from_slice(&0xf_ffff_u32.to_le_bytes());
        let most = most_heap(|| Attestation::of(&quote, &Default::default(), now()).unwrap_err());
        assert!(most < PARSING_COST * quote.len(), "{most} bytes for a length at {offset}");
    }
}
