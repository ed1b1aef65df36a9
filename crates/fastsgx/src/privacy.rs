//! The one place that decides whether the bytes of a call may leave in the clear.
//!
//! Every handle, call and reply has a [`Privacy`]. Arguments and results reach the region in only two
//! ways: a link encrypts them, or they are given a [`ClearPermit`], which only this file can make.
//! A call takes its privacy from its handle, and [`Privacy::transport`] acts on it when the call is sent. A handle
//! has a link only if it came from a spawn or a lookup over one (`read_found` in `client/actor_ref.rs`).
//!
//! | What | Is encrypted | Is refused unless it is encrypted | Otherwise |
//! |---|---|---|---|
//! | A call | If its handle is attested | If its method is `attested`, or its handle is a copy of an attested one that came in a message | Local, or in the clear |
//! | A stop | If its handle is attested | If its handle is such a copy | Local, or in the clear |
//! | A spawn or a lookup | If its place is a link | If it spawns an actor that has an `attested` method | Local, or in the clear |
//! | A forwarded call | If its handle is attested | If the handler's own caller is attested, and the call would leave the enclave | Local, or in the clear |
//! | A result | If its call was | | As its caller's call went |
//!
//! A *local* call is one from an enclave to itself, and never enters the region. Nor do the arguments of any
//! call that an enclave has built and not sent.
//!
//! The host can skip the sender's checks, so the receiver makes its own: `Request::require_attested` for a method,
//! and `runtime/registry.rs` for a spawn or a stop of an actor that has an `attested` method.
//!
//! An error that fails a call from another side is in the clear. It holds nothing of the arguments or the result.
//! Workers' messages, `Buffer`s, log records and I/O are not calls: the user puts those in the region.

use crate::protocol::interface::{Interface, Method};
use crate::protocol::HAS_LINKS;
use crate::{EnclaveId, Error, Failure, Result};

/// How some bytes may travel. `L` is what encrypts them: a link for a call, and the right to reply over
/// one for a result.
#[derive(Clone, Default)]
pub(crate) enum Privacy<L> {
    /// The host may read them.
    #[default]
    Public,
    /// They go from one part of an enclave to another, in its own memory.
    Local,
    /// The host must not read them, and nothing can encrypt them. They cannot leave this side.
    Private,
    /// They leave only encrypted.
    Encrypted(L),
}

/// The right to put some arguments or a result where the host can read them.
pub(crate) struct ClearPermit(());

/// How to send some bytes.
pub(crate) enum Transport<'a, L> {
    Clear(ClearPermit),
    Local,
    Link(&'a L),
}

impl<L> Privacy<L> {
    /// How the bytes leave, or an error if they must not.
    #[inline(always)]
    pub(crate) fn transport(&self) -> Result<Transport<'_, L>> {
        match self {
            Self::Public => Ok(Transport::Clear(ClearPermit(()))),
            Self::Local => Ok(Transport::Local),
            Self::Encrypted(link) if HAS_LINKS => Ok(Transport::Link(link)),
            _ => Err(Error::failed(Failure::NotAttested)),
        }
    }

    /// The right to encode the bytes straight into the region, which saves a copy.
    #[inline(always)]
    pub(crate) fn clear_permit(&self) -> Option<ClearPermit> {
        self.is_public().then_some(ClearPermit(()))
    }

    /// As `clear_permit`, for the arguments of a call that `sender` is building, and may never send.
    #[inline(always)]
    pub(crate) fn permit_for_arguments(&self, sender: EnclaveId) -> Option<ClearPermit> {
        self.clear_permit().filter(|_| sender == EnclaveId::HOST)
    }

    /// The privacy of a handle that `holder` has on an actor of `side`, or of a lookup there.
    pub(crate) fn between(holder: EnclaveId, side: EnclaveId, link: Option<L>) -> Self {
        match link {
            Some(link) => Self::Encrypted(link),
            None if holder == side && holder != EnclaveId::HOST => Self::Local,
            None => Self::Public,
        }
    }

    /// The privacy of a spawn at a place that has this privacy.
    pub(crate) fn for_spawn(self, interface: &Interface) -> Self {
        match self {
            Self::Public if interface.is_restricted() => Self::Private,
            privacy => privacy,
        }
    }

    /// The privacy of a call of `method` through a handle that has this privacy.
    #[inline(always)]
    pub(crate) fn for_call(&self, method: &Method) -> Self
    where
        L: Clone,
    {
        match self {
            Self::Public | Self::Local if method.attested => Self::Private,
            privacy => privacy.clone(),
        }
    }

    /// Makes this the privacy of a call that is forwarded by a handler whose reply has privacy `reply`.
    pub(crate) fn inherit<M>(&mut self, reply: &Privacy<M>) {
        if self.is_public() && !reply.is_plain() {
            *self = Self::Private;
        }
    }

    #[inline(always)]
    pub(crate) fn is_public(&self) -> bool {
        matches!(self, Self::Public)
    }

    #[inline(always)]
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Local)
    }

    /// Whether it has nothing to do with a link.
    #[inline(always)]
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self, Self::Public | Self::Local)
    }

    #[inline(always)]
    pub(crate) fn link(&self) -> Option<&L> {
        match self {
            Self::Encrypted(link) if HAS_LINKS => Some(link),
            _ => None,
        }
    }

    /// Takes what encrypts. Whatever was to be encrypted stays private afterwards.
    #[inline(always)]
    pub(crate) fn take_link(&mut self) -> Option<L> {
        self.link()?;
        match core::mem::replace(self, Self::Private) {
            Self::Encrypted(link) => Some(link),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_enclave_encodes_no_arguments_into_the_region() {
        assert!(Privacy::<()>::Public.permit_for_arguments(EnclaveId::new(1)).is_none());
    }

    #[test]
    fn what_was_not_public_never_becomes_so() {
        for reply in [Privacy::Private, Privacy::Encrypted(())] {
            let mut forwarded = Privacy::<()>::Public;
            forwarded.inherit(&reply);
            assert!(forwarded.transport().is_err());
            let mut answered = reply;
            answered.take_link();
            assert!(answered.clear_permit().is_none() && answered.transport().is_err());
        }
    }
}
