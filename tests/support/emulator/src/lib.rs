//! An emulation of SGX for the tests: it runs an `SGX_MODE=HW` image, with Intel's hardware runtime,
//! in a plain process. It protects nothing, and its keys are public. See `docs/emulation.md`.
//!
//! The library is preloaded under the name of Intel's loader, and plays three parts:
//!
//! | Part | Modules |
//! |---|---|
//! | Intel's loader | `loader`, `image`, `enclave`, `slots` |
//! | The kernel and its driver | `device`, `memory`, `signals` |
//! | The CPU, whose `ENCLU` instruction traps | `trap`, `thread`, `keys` |
//!
//! Tests change the emulated machine through `machine`.

#![allow(unsafe_code)]

mod device;
mod enclave;
mod image;
mod keys;
mod loader;
mod machine;
mod memory;
mod signals;
mod slots;
mod status;
mod thread;
mod trap;

/// Whether this process asked for the emulation. Without that, the library offers no SGX.
fn is_enabled() -> bool {
    std::env::var_os("FASTSGX_EMULATION").is_some_and(|value| value == "1")
}
