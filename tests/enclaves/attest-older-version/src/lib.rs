//! `attest-enclave`, at an earlier security version.

#![no_std]

use attest_enclave::{Client, ClientActor, Courier, Server, ServerActor};

fastsgx::enclave! { actors: [ClientActor as Client, ServerActor as Server, () as Courier], init: attest_enclave::init }
