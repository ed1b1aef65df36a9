//! The spy, at an earlier security version.

#![no_std]

use attest_enclave::{Agent, Keeper, Mole, Safe};

fastsgx::enclave! { actors: [Mole as Agent, Safe as Keeper], init: attest_enclave::init }
