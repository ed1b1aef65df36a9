//! The actor of `growing`, in a heap that commits on touch.

#![no_std]

use growing::{Blocks, Store};

fastsgx::enclave! { actors: [Store as Blocks] }
