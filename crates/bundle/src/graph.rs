//! The sender's side of a graph: building it, and running it.

mod blocks;
mod builder;
mod codec;
mod record;
mod run;
mod signature;
mod value;

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use fastsgx::__private::codegen::{Bytes, Decode, Descriptor, Encode, Method, Reader};
use fastsgx::Handle;

pub use self::blocks::{Branch, Lists};
pub use self::builder::Builder;
use self::codec::Codec;
pub use self::codec::Data;
pub use self::record::Recorder;
pub use self::run::Run;
pub use self::signature::{Inputs, Outputs, Signature};
pub use self::value::{Operand, Value, Var};
use crate::encoding::Sink;
use crate::error::{Error, Flaw, Result, Site};
use crate::table::Table;

/// The handle of an interface that is declared `with(Graphs)`.
pub trait Bundled: Handle {
    /// The interface's methods, as calls to add to a graph.
    type Calls<'g>: Copy;

    #[doc(hidden)]
    const __TABLE: Table;
    #[doc(hidden)]
    fn __calls(recorder: Recorder<'_>) -> Self::Calls<'_>;
}

type Take<R> = fn(&[Codec], &mut Reader<'_>) -> fastsgx::Result<R>;
type Put<'a> = &'a dyn Fn(&Codec, &mut Sink<'_>) -> fastsgx::Result<()>;

/// Calls, and the logic between them, that an actor runs in one crossing. It can be run any number of
/// times, from any thread, on any actor of its interface.
///
/// `S` lists its inputs and outputs, as in `Graph<AccountRef, fn(Vec<u64>, bool) -> u64>`.
pub struct Graph<H, S: Signature> {
    plan: Arc<Plan>,
    take: Take<S::Output>,
    handle: PhantomData<fn(H)>,
}

/// The part of a graph that does not depend on its types.
struct Plan {
    entry: &'static Method,
    /// The interface's methods, for errors.
    methods: &'static [Method],
    /// The encoded graph. Each run adds its inputs after this.
    request: Vec<u8>,
    limit: usize,
    /// In the order declared, each with its index among the arguments of `run`.
    inputs: Vec<(usize, Codec)>,
    outputs: Vec<Codec>,
    /// One for each instruction.
    sites: Vec<Site>,
    /// A method that it calls, if any, that is for attested callers.
    restricted: Option<&'static str>,
}

impl Plan {
    fn refusal(&self, flaw: Flaw, instruction: u16) -> Error {
        Error::Refused { flaw, at: self.sites.get(usize::from(instruction)).copied() }
    }

    fn request(&self, attested: bool, inputs: &[Put<'_>]) -> Result<Vec<u8>> {
        // The enclave would refuse it too, but by then its inputs would have gone in the clear.
        if self.restricted.is_some() && !attested {
            let at = self.sites.iter().find(|site| site.method == self.restricted).copied();
            return Err(Error::Refused { flaw: Flaw::NotAttested, at });
        }
        let mut bytes = Vec::new();
        let room = bytes.try_reserve_exact(self.request.len() + 8 * inputs.len());
        room.map_err(|_| fastsgx::Error::OutOfMemory)?;
        let mut sink = Sink { bytes: &mut bytes, limit: self.limit };
        sink.extend(&self.request)?;
        self.inputs.iter().try_for_each(|(index, codec)| inputs[*index](codec, &mut sink))?;
        Ok(bytes)
    }
}

impl<H: Bundled, S: Signature> Graph<H, S> {
    fn new(plan: Arc<Plan>, take: Take<S::Output>) -> Self {
        Self { plan, take, handle: PhantomData }
    }

    fn send(&self, actor: &H, inputs: &[Put<'_>]) -> Run<S::Output> {
        let (actor_ref, method) = (actor.__actor_ref(), self.plan.entry);
        let call = self.plan.request(actor_ref.is_attested(), inputs).map(|request| {
            let descriptor = Descriptor { method, decode: |reader| Bytes::decode(reader) };
            actor_ref.call(descriptor, |writer| Bytes::encode(&request, writer))
        });
        Run { call, plan: Arc::clone(&self.plan), take: self.take }
    }
}

impl<H, S: Signature> Clone for Graph<H, S> {
    fn clone(&self) -> Self {
        Self { plan: Arc::clone(&self.plan), ..*self }
    }
}

impl<H, S: Signature> fmt::Debug for Graph<H, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} instructions for {})", self.plan.sites.len(), self.plan.entry.interface)
    }
}

/// The encoded graph without its inputs, for tests that alter it.
#[cfg(feature = "testing")]
pub fn request_of<H, S: Signature>(graph: &Graph<H, S>) -> &[u8] {
    &graph.plan.request
}
