//! Calls to the `interface-enclave`, on whichever back end `SGX_MODE` picks.

mod bad_input;
mod buffered;
mod builds;
#[allow(unsafe_code)]
mod destructors;
mod fidelity;
mod hostile;
mod seams;
mod types;
mod versions;
