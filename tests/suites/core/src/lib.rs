//! Fixtures that load the enclaves which most tests use. `SGX_MODE` picks the back end.

mod actors;
mod rest;
mod workers;

pub use actors::ActorFixture;
pub use rest::{await_sleep, settle};
pub use workers::WorkerFixture;
