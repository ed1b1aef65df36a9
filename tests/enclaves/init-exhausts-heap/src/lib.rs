//! An enclave whose `init` needs more than its heap.

#![no_std]

extern crate alloc;

fn init() -> fastsgx::Result<()> {
    core::hint::black_box(alloc::vec![1_u8; 1 << 20]);
    Ok(())
}

fastsgx::enclave! { init: init }
