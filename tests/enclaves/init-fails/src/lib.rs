//! An enclave whose `init` fails.

#![no_std]

use actors_enclave::{Extra, Player};

fastsgx::enclave! { actors: [Extra as Player], init: || Err(fastsgx::Error::OutOfRange) }
