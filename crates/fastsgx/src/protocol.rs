//! What the words of a message mean.

pub mod abi;
pub(crate) mod envelope;

pub(crate) mod interface;
