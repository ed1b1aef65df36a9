//! What the back ends and the macros use. None of it is stable.

pub mod abi;

use alloc::boxed::Box;
use alloc::sync::Arc;

pub use fastsgx_queue as queue;
use queue::{ChannelId, Port, Shared, Side};

use crate::locals::Locals;
use crate::{Address, Cause, EnclaveId, Error, Image, Result, Worker};

/// The code of an enclave.
#[derive(Clone, Copy)]
pub struct Program {
    /// What each worker runs.
    pub start: fn(&mut Worker) -> Result<()>,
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
pub fn seal(shared: &Shared, enclave: EnclaveId, cause: Cause) {
    shared.seal(ChannelId::of_side(enclave.get()), cause.code());
}

/// What the workers of one enclave, or of the host, have in common.
#[derive(Clone)]
pub struct Context {
    pub(crate) locals: Arc<Locals>,
    side: Arc<Side>,
}

impl Context {
    /// The context of enclave `id`.
    pub fn new(shared: Shared, id: EnclaveId) -> Self {
        Self { locals: Arc::default(), side: Arc::new(Side::new(shared, id.get())) }
    }

    /// The enclave's side of the region.
    pub fn side(&self) -> &Side {
        &self.side
    }

    /// Drops this, and tells whether that was the last thing that could reach the region.
    pub fn release(self) -> bool {
        let shared = Arc::downgrade(self.side.shared());
        drop(self);
        shared.strong_count() == 0
    }

    /// A worker on an inbox that the host has opened. It drops `lease` after its last use of that.
    pub fn worker(&self, inbox: ChannelId, lease: Box<dyn Send + Sync>) -> Result<Worker> {
        let port = Port::new(Arc::clone(&self.side), inbox).map_err(|_| Error::Corrupt)?;
        Ok(Worker { port, context: self.clone(), _lease: lease })
    }

    /// Runs one worker of `program` to its end. Being told to stop is no error.
    pub fn run(&self, program: Program, inbox: ChannelId) -> Result<()> {
        match (program.start)(&mut self.worker(inbox, Box::new(()))?) {
            Err(Error::Stopped) => Ok(()),
            result => result,
        }
    }
}
