//! The one place that decides whether the bytes of a call may leave in the clear.
//!
//! Every handle, call and reply has a [`Privacy`]. Arguments and results reach the region in only two
//! ways: a link encrypts them, or they are given a [`ClearPermit`], which only this file can make.
//! A handle gets its privacy from [`Privacy::between`], and a call gets it from its handle and its method.
//! [`Privacy::transport`] acts on it when the call is sent.
//!
//! | The handle is held by | Its actor is in | Its calls are | If the trait is `public` |
//! |---|---|---|---|
//! | The host | Any side | In the clear | The same |
//! | An enclave | That enclave | *Local*: they never enter the region | The same |
//! | An enclave | Another enclave | Encrypted, over a link that the first call makes | In the clear |
//! | An enclave | The host | Refused | In the clear |
//! | An enclave, which has attested it | Any enclave | Encrypted, over the link that attesting made | The same |
//!
//! Spawns, lookups and stops follow the same table, except that a lookup or a stop may always go to the host,
//! since neither holds any of the user's values. A result or an error goes as its call went. The arguments of a
//! call that an enclave has built and not sent never enter the region.
//!
//! These are refused unless the handle is attested: a call of an `attested` method, a spawn of an actor that has
//! one, a call through a copy of an attested handle that came in a message, and forwarding an attested caller out
//! of the enclave. The host can skip the sender's checks, so the receiver makes its own:
//! `Request::require_attested` for a method, and `runtime/registry.rs` for a spawn or a stop.
//!
//! A call between two machines never enters the region either. `fastsgx-remote` puts it in a TLS connection that ends
//! inside the enclave, where it goes on as a local call (`runtime/remote.rs`).
//!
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
    /// They would go from an enclave to the host, and nothing says that they may.
    ToHost,
    /// They need an attested link, and have none. They cannot leave this side.
    Private,
    /// They leave only encrypted, over a link that was made by default.
    Encrypted(L),
    /// They leave only encrypted, over a link that both enclaves chose with a policy.
    Attested(L),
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
            Self::Encrypted(link) | Self::Attested(link) if HAS_LINKS => Ok(Transport::Link(link)),
            Self::Encrypted(_) => Err(Error::failed(Failure::LinksOff)),
            Self::ToHost => Err(Error::failed(Failure::NotPublic)),
            Self::Private | Self::Attested(_) => Err(Error::failed(Failure::NotAttested)),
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

    /// The privacy of a handle that `holder` has on an actor of `side`, unless that is attested.
    pub(crate) fn between(
        holder: EnclaveId,
        side: EnclaveId,
        new_link: impl FnOnce() -> Result<L>,
    ) -> Result<Self> {
        Ok(match (holder, side) {
            (EnclaveId::HOST, _) => Self::Public,
            (_, EnclaveId::HOST) => Self::ToHost,
            _ if holder == side => Self::Local,
            _ => Self::Encrypted(new_link()?),
        })
    }

    /// The privacy of a call of `method` through a handle that has this privacy.
    #[inline(always)]
    pub(crate) fn for_call(&self, method: &Method) -> Self
    where
        L: Clone,
    {
        match self {
            Self::Attested(_) => self.clone(),
            _ if method.attested => Self::Private,
            Self::ToHost | Self::Encrypted(_) if method.is_public => Self::Public,
            _ => self.clone(),
        }
    }

    /// The privacy of a spawn at a place that has this privacy.
    pub(crate) fn for_spawn(self, interface: &Interface) -> Self {
        match self {
            Self::Local | Self::Attested(_) => self,
            _ if interface.is_restricted() => Self::Private,
            Self::ToHost | Self::Encrypted(_) if interface.constructor.is_public => Self::Public,
            _ => self,
        }
    }

    /// The same for a lookup, a stop or a detach, which hold none of the user's values.
    pub(crate) fn for_command(self, interface: &Interface) -> Self {
        match self {
            Self::ToHost => Self::Public,
            Self::Encrypted(_) if interface.constructor.is_public => Self::Public,
            _ => self,
        }
    }

    /// Makes this the privacy of a call that is forwarded by a handler whose reply has privacy `reply`.
    pub(crate) fn inherit<M>(&mut self, reply: &Privacy<M>) {
        if reply.needs_attesting() {
            self.require_attested();
        }
    }

    /// Lets the bytes leave the enclave only over an attested link.
    pub(crate) fn require_attested(&mut self) {
        if !matches!(self, Self::Local | Self::Attested(_)) {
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

    /// Whether the bytes may go only where a policy allows.
    #[inline(always)]
    pub(crate) fn needs_attesting(&self) -> bool {
        matches!(self, Self::Private | Self::Attested(_))
    }

    /// What encrypts them, however it was made.
    #[inline(always)]
    pub(crate) fn link(&self) -> Option<&L> {
        match self {
            Self::Encrypted(link) | Self::Attested(link) if HAS_LINKS => Some(link),
            _ => None,
        }
    }

    #[inline(always)]
    pub(crate) fn attested_link(&self) -> Option<&L> {
        self.link().filter(|_| matches!(self, Self::Attested(_)))
    }

    /// Takes what encrypts. Whatever was to be encrypted stays private afterwards.
    #[inline(always)]
    pub(crate) fn take_link(&mut self) -> Option<L> {
        self.link()?;
        match core::mem::replace(self, Self::Private) {
            Self::Encrypted(link) | Self::Attested(link) => Some(link),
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
    fn only_the_hosts_handles_are_public() {
        for (holder, side) in (0..9).map(|pair| (pair / 3, pair % 3)) {
            let privacy = Privacy::between(EnclaveId::new(holder), EnclaveId::new(side), || Ok(()));
            assert_eq!(privacy.unwrap().is_public(), holder == 0);
        }
    }

    #[test]
    fn what_was_attested_never_becomes_less() {
        for reply in [Privacy::Private, Privacy::Attested(())] {
            for mut forwarded in [Privacy::Public, Privacy::Encrypted(())] {
                forwarded.inherit(&reply);
                assert!(forwarded.transport().is_err());
            }
            let mut answered = reply;
            answered.take_link();
            assert!(answered.clear_permit().is_none() && answered.transport().is_err());
        }
    }
}
