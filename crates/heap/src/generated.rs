//! The link between trusted code and the heap that `cargo fastsgx` gave its enclave.
//!
//! The heap is in a generated crate that depends on the trusted crate. So the trusted crate cannot
//! import it, and reaches it through a symbol that the linker resolves.

use crate::Stats;

/// The stats of this enclave's heap, if its manifest sets `heap-policy`. `None` if it does not,
/// and on the embedded back end, where trusted code uses the host's allocator.
pub fn stats() -> Option<Stats> {
    #[cfg(feature = "generated")]
    {
        extern "Rust" {
            fn __fastsgx_heap_stats() -> Stats;
        }
        // SAFETY: `generated_heap!` defines it, with this signature.
        Some(unsafe { __fastsgx_heap_stats() })
    }
    #[cfg(not(feature = "generated"))]
    None
}

/// The global allocator of a generated enclave crate, which depends on `fastsgx-enclave`.
#[cfg(feature = "generated")]
#[doc(hidden)]
#[macro_export]
macro_rules! generated_heap {
    ($pages:ty = $source:expr, $size:expr, $policy:expr) => {
        #[global_allocator]
        static HEAP: ::fastsgx_enclave::ReservingAllocator<$crate::Heap<$pages>> =
            ::fastsgx_enclave::ReservingAllocator::new($crate::Heap::new($source, $size, $policy));

        #[no_mangle]
        fn __fastsgx_heap_stats() -> $crate::Stats {
            HEAP.inner().stats()
        }
    };
}
