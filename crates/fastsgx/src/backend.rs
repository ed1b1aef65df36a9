//! What the back ends and the macros use. None of it is stable.

pub mod extension;
pub mod memo;
pub mod parcel;

pub use alloc::boxed::Box;
pub use alloc::string::String;
pub use alloc::vec::Vec;

pub use cpu::random;
pub use fastsgx_queue as queue;
use queue::{ChannelId, Shared};
pub use {log, serde};

pub use crate::client::actor_ref::{ActorRef, Descriptor};
pub use crate::protocol::abi;
pub use crate::protocol::interface::{Interface, Method};
pub use crate::runtime::actor::dispatch::{
    ActorValue, Constructed, LocalReply, ReplyEncoder, Request, Serve, Spawnable,
};
pub use crate::runtime::actor::passing::{split, Passing};
pub use crate::runtime::cpu;
pub use crate::runtime::logging::{FixedText, LogRecord};
pub use crate::runtime::program::Program;
pub use crate::runtime::side::{Platform, SideRuntime};
pub use crate::runtime::thread::{set_slot_finder, ContextSlot, ThreadContext};
pub use crate::{heap, link};
use crate::{Address, Cause, EnclaveId, Image};

/// Whether a spawn can tell each of `actors` from the others, which it does by their constructors' ids.
pub const fn are_distinct(actors: &[Spawnable]) -> bool {
    let (mut pair, count) = (0, actors.len());
    while pair < count * count {
        let (one, other) = (pair / count, pair % count);
        if one < other
            && actors[one].interface.constructor.id == actors[other].interface.constructor.id
        {
            return false;
        }
        pair += 1;
    }
    true
}

/// Makes an [`Image`]. Without the embedded back end it keeps no reference to the code.
pub const fn image(
    name: &'static str,
    version: &'static str,
    program: Program,
    manifest: &'static str,
) -> Image {
    Image {
        name,
        version,
        embedded: if cfg!(feature = "embedded") { Some((program, manifest)) } else { None },
    }
}

/// The code and the manifest of an image, if they were kept.
pub fn embedded(image: &Image) -> Option<(Program, &'static str)> {
    image.embedded
}

/// The address of the worker of `enclave` whose inbox is `inbox`.
pub fn address(enclave: EnclaveId, inbox: ChannelId) -> Address {
    Address { enclave, channel: inbox }
}

/// Refuses further messages to `enclave`, and tells their senders why.
pub fn refuse_sends(shared: &Shared, enclave: EnclaveId, cause: Cause) {
    shared.refuse_sends(ChannelId::of_side(enclave.get()), cause.code());
}
