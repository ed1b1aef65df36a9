//! `attest-enclave`, as another product.

#![no_std]

use attest_enclave::{Client, ClientActor, Server, ServerActor};

fastsgx::enclave! { actors: [ClientActor as Client, ServerActor as Server], init: attest_enclave::init }
