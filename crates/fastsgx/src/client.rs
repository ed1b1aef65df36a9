//! Handles, and the calls that they make.

pub(crate) mod actor_ref;
pub(crate) mod call;
pub(crate) mod handle;
