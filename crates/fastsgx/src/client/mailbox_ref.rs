//! A handle on an actor of this runtime, and its form in a message.

use alloc::sync::Arc;
use core::fmt;
use core::sync::atomic::Ordering::Relaxed;

use fastsgx_queue::ChannelId;
use serde::{de, ser, Deserialize, Deserializer, Serialize, Serializer};

use super::call::{Operation, Target};
use super::owner::{Origin, Owner};
use crate::privacy::Privacy;
use crate::protocol::ids::HandleNumber;
use crate::protocol::interface::{Interface, Method};
use crate::runtime::links::caller::CallerLink;
use crate::runtime::sent_handles;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Reader;
use crate::{heap, EnclaveId, Error, Result};

/// An actor that is reached through its mailbox.
#[derive(Clone)]
pub struct MailboxRef {
    /// The side that holds this handle.
    pub(crate) runtime: Arc<SideRuntime>,
    /// The side that the actor is on.
    pub(crate) side: EnclaveId,
    pub(crate) mailbox: ChannelId,
    pub(crate) number: HandleNumber,
    pub(crate) owner: Option<Arc<Owner>>,
    pub(crate) privacy: Privacy<Arc<CallerLink>>,
}

/// In a message, marks a handle that must be attested before it is used. No mailbox's id has this bit.
const PRIVATE: u64 = 1 << 63;

impl MailboxRef {
    /// Fails only for an enclave's handle on another's actor, which takes some heap.
    pub(crate) fn new(
        side: EnclaveId,
        mailbox: ChannelId,
        runtime: Arc<SideRuntime>,
    ) -> Result<Self> {
        let number = HandleNumber(runtime.handles.fetch_add(1, Relaxed));
        let privacy = Privacy::between(runtime.id(), side, CallerLink::unopened)?;
        Ok(Self { runtime, side, mailbox, number, owner: None, privacy })
    }

    /// Makes this handle own its actor. If the heap has no room for that, the actor is stopped.
    pub(super) fn into_owning(self, interface: &Interface, origin: Origin) -> Result<Self> {
        let privacy = self.privacy.clone().for_command(interface);
        let owner = Owner::new(Self { privacy, ..self.clone() }, origin);
        let _room = heap::reserve(0)?;
        Ok(Self { owner: Some(Arc::new(owner)), ..self })
    }

    /// Where a call of `method` goes.
    #[inline(always)]
    pub(crate) fn target(&self, method: &'static Method) -> Target {
        Target {
            side: self.side,
            handle: self.number,
            operation: Operation::Call(self.mailbox, method),
        }
    }

    /// Reads what `registry::encode_found` wrote.
    pub(super) fn read_found(reader: &mut Reader<'_>) -> Result<Option<Self>> {
        let constructor_failed: bool = reader.value()?;
        if constructor_failed {
            return Ok(None);
        }
        let (side, mailbox) = reader.value()?;
        let thread = ThreadContext::current()?;
        let mut found = Self::received(&thread, side, mailbox)?;
        if let Some(link) = thread.reply_link.take() {
            found.privacy = Privacy::Attested(link);
        }
        // Another side cannot make or find an actor in this enclave, so the host has forged that reply.
        if found.privacy.is_local() && !thread.is_decoding_local() {
            return Err(Error::Corrupt);
        }
        Ok(Some(found))
    }

    /// The handle that a message names. If the message may not name that actor, the handle is like one whose
    /// actor has stopped.
    fn received(thread: &ThreadContext, side: u32, mailbox: u64) -> Result<Self> {
        let (side, mailbox) = (EnclaveId::new(side), ChannelId::from_raw(mailbox));
        let mailbox =
            if thread.may_be_named(side, mailbox) { mailbox } else { mailbox.never_opened() };
        Self::new(side, mailbox, Arc::clone(&thread.runtime))
    }
}

/// Two handles are equal if they name the same actor.
impl PartialEq for MailboxRef {
    fn eq(&self, other: &Self) -> bool {
        self.mailbox == other.mailbox && Arc::ptr_eq(&self.runtime, &other.runtime)
    }
}

impl Eq for MailboxRef {}

impl fmt::Debug for MailboxRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "actor {} of {}", self.mailbox.mailbox_number(), self.side)
    }
}

/// A link cannot travel, so the copy of an attested handle is private: it refuses every call until its
/// receiver attests it.
impl Serialize for MailboxRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let own_actor = (self.side == self.runtime.id()).then_some(self.mailbox);
        let owner = self.owner.as_ref().filter(|owner| !owner.is_detached());
        sent_handles::note(self, &self.runtime, own_actor, owner).map_err(ser::Error::custom)?;
        let mark = if self.privacy.needs_attesting() { PRIVATE } else { 0 };
        (self.side.get(), self.mailbox.raw() | mark).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for MailboxRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (side, word): (u32, u64) = Deserialize::deserialize(deserializer)?;
        let thread = ThreadContext::current().map_err(de::Error::custom)?;
        let actor = Self::received(&thread, side, word & !PRIVATE).map_err(de::Error::custom)?;
        Ok(if word & PRIVATE == 0 { actor } else { Self { privacy: Privacy::Private, ..actor } })
    }
}
