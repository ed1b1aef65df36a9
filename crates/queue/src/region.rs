//! The region: the memory that the host and its enclaves share, and what lies where in it.

#[allow(unsafe_code)]
pub(crate) mod access;
pub(crate) mod layout;
pub(crate) mod shared;
pub(crate) mod thread;
