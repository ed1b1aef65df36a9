//! The map workload of the FastSGX paper: a [`Workload`] drives any [`Store`] and checks its
//! answers, and [`EnclaveMap`] is the store that lives in enclaves.

mod client;
mod workload;

pub use client::{EnclaveMap, Layout};
pub use maps_enclave::{Structure, Value, VALUE_BYTES};
pub use workload::{Store, Timing, Workload, WrongAnswer, GET_PERCENTS, VALUE_ALIGNMENT};

/// A result whose error is only for showing.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
