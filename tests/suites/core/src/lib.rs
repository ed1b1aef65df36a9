//! Fixtures that load the enclaves which most tests use. `SGX_MODE` picks the back end.

mod rig;
mod stage;

pub use rig::Rig;
pub use stage::Stage;
