//! The cast's player, under tight limits and with no log.

#![no_std]

use cast::{Extra, Player};

fastsgx::enclave! { actors: [Extra as Player], max_actors: 3 }
