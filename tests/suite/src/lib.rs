//! What the suite's test binaries share. Nothing here names a back end: `SGX_MODE` picks it.

mod child;
mod deadline;
#[allow(unsafe_code)]
pub mod os;
mod rig;
mod scribble;
mod stage;

pub use child::{assert_passed, in_child, is_child, run_child};
pub use deadline::{until, watchdog, Watchdog, BRIEFLY, PATIENCE};
pub use rig::{assert_says, call, fill, patient, words, Rig};
pub use scribble::scribble;
pub use stage::{block_on, failure, Stage};
