//! The part of a counter that an enclave may call in the clear, and so on the host.

use alloc::vec::Vec;

use fastsgx::{EnclaveId, Handle};

use crate::{CounterRef, Hop, TextResult};

/// Some methods of [`Counter`](crate::Counter), under the same ids.
#[fastsgx::interface(public, path = "actors_enclave::counter::Counter")]
#[allow(dead_code)] // Only its handle is used.
pub trait PublicCounter {
    async fn add(&mut self, amount: u64) -> u64;
    async fn relay(&self, route: Vec<Hop>) -> TextResult<u32>;
    async fn relay_alone(&mut self, route: Vec<Hop>) -> TextResult<u32>;
}

pub(crate) fn public(counter: &CounterRef) -> PublicCounterRef {
    PublicCounterRef::__from_actor_ref(counter.__actor_ref().clone())
}

/// The same, if the counter is on the host.
pub(crate) fn if_on_host(counter: &CounterRef) -> Option<PublicCounterRef> {
    (counter.enclave() == EnclaveId::HOST).then(|| public(counter))
}

/// Calls a method of a counter on any side. It goes in the clear only to the host.
macro_rules! call_anywhere {
    ($counter:ident.$method:ident($argument:expr)) => {
        match $crate::public::if_on_host(&$counter) {
            Some(counter) => counter.$method($argument),
            None => $counter.$method($argument),
        }
    };
}
pub(crate) use call_anywhere;
