//! What the runtime asks of Linux.

#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) mod host_code;
#[allow(unsafe_code)]
pub(crate) mod mapping;
#[allow(unsafe_code)]
pub(crate) mod origin;
mod wakers;
#[allow(unsafe_code)]
mod yielding;
