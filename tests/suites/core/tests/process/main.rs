//! The tests that measure a whole process. Each runs in a child of its own.

mod actors;
mod memory;
mod scheduling;
mod system_calls;
mod threads;
