//! An enclave whose `init` fails.

#![no_std]

use actors_enclave::{Counter, CounterActor};

fastsgx::enclave! { actors: [CounterActor as Counter], init: || Err(fastsgx::Error::OutOfRange) }
