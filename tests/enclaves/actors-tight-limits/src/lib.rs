//! The cast's player, under tight limits and with no log.

#![no_std]

use actors_enclave::{Extra, Player};

fastsgx::enclave! { actors: [Extra as Player], max_actors: 3 }
