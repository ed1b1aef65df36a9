//! Fixtures that load the enclaves which most tests use. `SGX_MODE` picks the back end.

mod actors;
mod workers;

pub use actors::ActorFixture;
pub use workers::WorkerFixture;
