//! The counter of `actors-enclave`, under tight limits and with no log.

#![no_std]

use actors_enclave::{Counter, CounterActor};

fastsgx::enclave! { actors: [CounterActor as Counter], max_actors: 3 }
