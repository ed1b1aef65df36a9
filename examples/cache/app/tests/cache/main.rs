//! The cache: its protocols and its store with no I/O, and then the whole program.

mod client;
mod clients;
mod direct;
mod paged;
mod peers;
mod program;
mod script;
mod server;
mod splits;
mod store;
mod tls;
