//! The files that the build script made.

use std::sync::OnceLock;

use sgx_types::sgx_status_t;

use crate::{Mode, Result};

#[allow(warnings, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]
pub(crate) mod sys {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub(crate) fn path(stem: &str, mode: Mode, extension: &str) -> String {
    let mode = if mode == Mode::Simulation { "_sim" } else { "" };
    format!("{}/{stem}{mode}.{extension}", env!("OUT_DIR"))
}

/// The host library. It is never closed, since Intel's loader keeps pointers into it.
pub(crate) fn open(mode: Mode) -> Result<&'static sys::Host> {
    static HOSTS: [OnceLock<Result<sys::Host>>; 2] = [const { OnceLock::new() }; 2];
    // SAFETY: the bindings were generated from this library's headers.
    let open = || Ok(unsafe { sys::Host::new(path("host", mode, "so")) }?);
    let host = HOSTS[mode as usize].get_or_init(open).as_ref();
    let remedy = match mode {
        Mode::Simulation => "run this through `cargo fastsgx`",
        Mode::Hardware => "install Intel's loader, `libsgx-urts`",
    };
    host.map_err(|error| format!("{error}; {remedy}").into())
}

#[inline]
pub(crate) fn check(status: sys::sgx_status_t) -> Result<()> {
    if status == sys::SGX_SUCCESS {
        return Ok(());
    }
    let name = sgx_status_t::from_repr(status).map(|known| format!(" ({known:?})"));
    Err(format!("Intel's SDK returned {status:#x}{}", name.unwrap_or_default()).into())
}
