//! `workers-enclave`, with a heap that holds the largest message. Few tests can afford to load it.

#![no_std]

fastsgx::enclave! { start: workers_enclave::serve }
