//! The functions of `baseline.edl`. The SDK's bridges have copied every buffer into the enclave, unless
//! it is `[user_check]`.

#![no_std]
#![allow(unsafe_code)]

extern crate alloc;

// Shared as a file, because its own crate would bring fastsgx along.
#[allow(dead_code)] // Only the host stamps a payload.
#[path = "../../enclave/src/digest.rs"]
mod digest;
mod holder;
mod runtime;
mod server;

use holder::{Holder, Value};
use runtime::is_outside;

static HOLDER: spin::Mutex<Holder> = spin::Mutex::new(Holder::Nothing);

#[no_mangle]
extern "C" fn ecall_hold(role: u32) {
    *HOLDER.lock() = Holder::new(role);
}

macro_rules! timed_functions {
    ($ping:ident, $digest:ident, $lend:ident, $put:ident, $get:ident, $slot:ident) => {
        #[no_mangle]
        extern "C" fn $ping(word: u64) -> u64 {
            word.wrapping_add(1)
        }

        #[no_mangle]
        unsafe extern "C" fn $digest(bytes: *const u8, len: usize) -> u64 {
            if len == 0 || bytes.is_null() {
                return digest::digest(&[]);
            }
            // SAFETY: the bridge passes its own copy, of `len` bytes.
            digest::digest(unsafe { core::slice::from_raw_parts(bytes, len) })
        }

        #[no_mangle]
        extern "C" fn $lend(word: u64, bytes: *const u8, len: usize) -> u64 {
            word.wrapping_add(is_outside(bytes, len).into())
        }

        #[no_mangle]
        extern "C" fn $put(key: u64, value: Option<&Value>) -> bool {
            value.is_some_and(|value| HOLDER.lock().put(key, value))
        }

        #[no_mangle]
        extern "C" fn $get(key: u64, value: Option<&mut Value>) -> bool {
            value.zip(HOLDER.lock().get(key)).map(|(value, held)| *value = *held).is_some()
        }

        #[no_mangle]
        extern "C" fn $slot(key: u64, create: u8) -> u64 {
            HOLDER.lock().slot(key, create != 0).unwrap_or(u64::MAX)
        }
    };
}

timed_functions!(ecall_ping, ecall_digest, ecall_lend, ecall_put, ecall_get, ecall_slot);
timed_functions!(
    switchless_ping,
    switchless_digest,
    switchless_lend,
    switchless_put,
    switchless_get,
    switchless_slot
);
