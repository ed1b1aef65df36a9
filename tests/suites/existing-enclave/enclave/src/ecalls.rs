//! The ecalls of `tally.edl`.

use core::sync::atomic::Ordering::Relaxed;

use crate::{add, notify, runtime, TOTAL};

#[no_mangle]
extern "C" fn tally_add(amount: u64) -> u64 {
    add(amount)
}

#[no_mangle]
extern "C" fn tally_publish() {
    notify(TOTAL.load(Relaxed));
}

#[no_mangle]
extern "C" fn tally_allocations() -> u64 {
    runtime::ALLOCATIONS.load(Relaxed)
}

#[no_mangle]
extern "C" fn tally_address() -> u64 {
    TOTAL.as_ptr() as u64
}

#[no_mangle]
extern "C" fn tally_panic() {
    panic!("an ecall was told to panic");
}
