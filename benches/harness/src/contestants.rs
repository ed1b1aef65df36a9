//! The contestants: one module for each mechanism.

pub(crate) mod actors;
pub(crate) mod aes_gcm;
pub(crate) mod bundle;
pub(crate) mod cache;
pub(crate) mod crossbeam;
pub(crate) mod floor;
pub(crate) mod heap;
pub(crate) mod hotcalls;
mod lines;
pub(crate) mod maps;
#[allow(unsafe_code)]
pub(crate) mod one_line;
pub(crate) mod ours;
pub(crate) mod paper_queue;
#[allow(unsafe_code)]
pub(crate) mod payload_floor;
mod ping;
pub(crate) mod rtrb;
pub(crate) mod sdk;
pub(crate) mod service;
pub(crate) mod suvm;
pub(crate) mod tls;
pub(crate) mod tokio;
mod worker_map;
