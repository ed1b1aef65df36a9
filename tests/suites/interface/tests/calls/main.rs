//! Calls to the `interface-enclave`, on whichever back end `SGX_MODE` picks.

mod bad_input;
#[allow(unsafe_code)]
mod destructors;
mod hostile;
mod seams;
mod types;
mod versions;
