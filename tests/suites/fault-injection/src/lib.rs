//! Changing the machine that `tests/support/emulator` emulates.
//!
//! Each change holds for the whole process, so a test makes it in a child, with `test_helpers::in_child`.

#![allow(unsafe_code)]

use std::ffi::CStr;

/// The emulator's function `name`.
///
/// # Safety
///
/// `F` must be its type.
unsafe fn function<F>(name: &CStr) -> F {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        assert!(!address.is_null(), "this needs the emulation; run `cargo xtask test --emulated`");
        std::mem::transmute_copy(&address)
    }
}

macro_rules! functions {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $kind:ty)?) $(-> $result:ty)? = $symbol:literal;)*) => {$(
        $(#[$doc])*
        pub fn $name($($argument: $kind)?) $(-> $result)? {
            // SAFETY: the emulator's `machine` module defines it with this type.
            let function: extern "C" fn($($kind)?) $(-> $result)? = unsafe { function($symbol) };
            function($($argument)?)
        }
    )*};
}

functions! {
    /// Destroys the memory of every enclave, as a power transition does.
    fn lose_enclaves() = c"emulator_lose_enclaves";
    /// Sets the CPUSVN, and returns the one before. A lower number is older microcode.
    fn set_microcode(version: u8) -> u8 = c"emulator_set_microcode";
    /// Says whether enclaves that are loaded from now on find SGX2.
    fn set_sgx2(present: bool) = c"emulator_set_sgx2";
    /// Has the driver refuse a page whenever running enclaves have this many added ones.
    fn limit_added_pages(pages: usize) = c"emulator_limit_added_pages";
    /// How many pages the driver has added to running enclaves, and has not got back.
    fn added_pages() -> usize = c"emulator_added_pages";
}
