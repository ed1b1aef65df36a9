//! Which heap an enclave gets, and what that asks of its generated crate and of its signature.

use fastsgx_host::settings::{Commit, HeapPolicy, Settings};
use fastsgx_host::Backend;

pub const CRATE: &str = "fastsgx-heap";

/// Beside a heap of ours, what the SDK's `malloc` keeps for its bridges and for C code; and what its
/// memory manager gets of the user region, besides the signer's own allowance.
const MARGIN: usize = 1 << 20;

#[derive(Clone, Copy)]
pub struct Heap {
    bytes: usize,
    policy: Option<HeapPolicy>,
    backend: Backend,
}

impl Heap {
    pub fn new(settings: &Settings, backend: Backend) -> Self {
        Self { bytes: settings.heap, policy: settings.heap_policy, backend }
    }

    fn uses_sgx2(self) -> bool {
        self.backend == Backend::Hardware && self.policy.is_some_and(|policy| policy.sgx2)
    }

    /// What the user must know of a policy that is not static.
    pub fn caveat(self) -> Option<&'static str> {
        self.policy.filter(|policy| policy.commit != Commit::Static)?;
        Some(match (self.backend, self.uses_sgx2()) {
            (_, true) => {
                "this image loads only on SGX2, and the SGX2 heap has not yet run on hardware"
            }
            (Backend::Hardware, _) => "the heap is static; set `heap-sgx2 = true` to let it grow",
            _ => "the heap is static, because the simulator lacks SGX2",
        })
    }

    /// The features of our crate, if the enclave links it.
    pub fn features(self) -> Option<Vec<&'static str>> {
        self.policy?;
        Some(["generated"].into_iter().chain(self.uses_sgx2().then_some("sgx2")).collect())
    }

    /// The source that defines the global allocator, unless that is the SDK's.
    pub fn allocator(self) -> Option<String> {
        let HeapPolicy { commit, preallocate, batch, neighbours, lazy_free, .. } = self.policy?;
        let pages = match self.uses_sgx2() {
            true => "fastsgx_heap::Sgx2 = fastsgx_heap::Sgx2::new()",
            false => {
                "fastsgx_heap::__private::Fixed<'static, fastsgx_enclave::standalone::Heap> = \
                 fastsgx_heap::__private::Fixed::new(&fastsgx_enclave::standalone::Heap)"
            }
        };
        Some(format!(
            "fastsgx_heap::generated_heap!({pages}, {}, \
             fastsgx_heap::Policy::new(fastsgx_heap::Commit::{commit:?}).preallocate_bytes({preallocate})\
             .batch({batch}).neighbours({neighbours}).lazy_free_bytes({lazy_free}));\n",
            self.bytes
        ))
    }

    /// The SDK's own heap, which is committed at load. A static heap of ours is a block of it.
    pub fn sdk_bytes(self) -> usize {
        match self.policy {
            None => self.bytes,
            Some(_) if self.uses_sgx2() => MARGIN,
            Some(_) => self.bytes + MARGIN,
        }
    }

    /// The addresses that the SDK's memory manager may hand out.
    pub fn user_region_bytes(self) -> usize {
        if self.uses_sgx2() {
            self.bytes + MARGIN
        } else {
            0
        }
    }
}
