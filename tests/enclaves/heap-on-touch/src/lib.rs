//! The actor of `heap-on-allocation-enclave`, in a heap that commits on touch.

#![no_std]

use heap_on_allocation_enclave::{Blocks, Store};

fastsgx::enclave! { actors: [Store as Blocks] }
