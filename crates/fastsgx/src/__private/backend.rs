//! What a back end needs to run a side.

pub use fastsgx_queue as queue;

pub use crate::heap::{register_reserver, reserve_last_resort, Probe, Reservation, Reserver};
pub use crate::protocol::{abi, HAS_LINKS};
pub use crate::runtime::cpu::{Cpu, CpuError, KeyRequest, Report, TargetInfo};
pub use crate::runtime::links::handshake::KeyExchange;
pub use crate::runtime::logging::FixedText;
pub use crate::runtime::program::Program;
pub use crate::runtime::side::{QueuedCall, SideRuntime, WorkerKind};
pub use crate::runtime::thread::current::ContextSlot;

/// Whether this build has links, but no AES instructions to encrypt them with. It would use tables, whose
/// timing leaks the key. A build with `std` is no real enclave, and so has nothing to leak.
pub const LINKS_LACK_AES: bool = HAS_LINKS && !cfg!(any(target_feature = "aes", feature = "std"));
