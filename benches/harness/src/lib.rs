//! Benchmarks of `fastsgx` beside its baselines.
//!
//! [`groups`] is the one list of contestants. Criterion (`cargo bench`) and the `compare` program
//! (`cargo xtask bench`) both run it, on the back end that `SGX_MODE` names.
//!
//! To add a contestant, write a function in `contestants/` that sets it up and returns a [`Runner`],
//! and name it in `registry.rs`. A runner starts its threads through `Cpus::place`, hands its
//! operation to the `Stopwatch`, and ends its threads or lets them fall asleep before it returns, so
//! that only one contestant's threads ever run.

mod contestant;
mod contestants;
mod cpus;
pub mod load;
mod registry;
mod stopwatch;
mod stream;

pub use contestant::{Bound, Contestant, Group, Runner, Sample, Target, Turn, Variant};
pub use registry::groups;

/// A result whose error is only for showing.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
