//! The links that a side has accepted, and how requests come in over them. `caller.rs` has the other end.

pub(crate) mod caller;

use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::ops::Bound::{Excluded, Unbounded};

use fastsgx_queue::ChannelId;

use super::side::SideRuntime;
use super::thread::send::Fallback;
use super::thread::ThreadContext;
use crate::link::{Ciphertext, Link, LinkReplyPermit};
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::ids::LinkId;
use crate::protocol::tail::Tail;
use crate::wire::Encoded;
use crate::{EnclaveId, Error, Failure, Result};

#[derive(Default)]
pub(crate) struct Links {
    /// A closed link stays, to tell later calls why it closed, until its caller drops it or its room is
    /// needed.
    accepted: BTreeMap<LinkId, Arc<Link>>,
    #[cfg(feature = "attest")]
    last_id: LinkId,
}

/// How many links an enclave accepts at once.
#[cfg(feature = "attest")]
pub const MAX_LINKS: usize = 4096;

#[cfg(feature = "attest")]
impl Links {
    /// Keeps the link that `make` gives for an unused id, and returns that id; or none, if there is no room.
    pub(crate) fn accept(&mut self, make: impl FnOnce(LinkId) -> Link) -> Option<LinkId> {
        if self.accepted.len() >= MAX_LINKS {
            self.accepted.retain(|_, link| link.check().is_ok());
        }
        if self.accepted.len() >= MAX_LINKS {
            return None;
        }
        let _room = crate::heap::reserve_to_keep(0).ok()?;
        let mut id = LinkId(self.last_id.0.wrapping_add(1));
        while self.accepted.contains_key(&id) {
            id = LinkId(id.0.wrapping_add(1));
        }
        self.last_id = id;
        self.accepted.insert(id, Arc::new(make(id)));
        Some(id)
    }
}

impl SideRuntime {
    fn link(&self, id: LinkId) -> Option<Arc<Link>> {
        self.links.lock(self.shared()).accepted.get(&id).cloned()
    }

    /// Decrypts a request that says it came over link `id`. `arguments` holds its bytes, less the tail,
    /// and is left holding the plaintext.
    pub(crate) fn decrypt_request(
        &self,
        id: LinkId,
        request: (Destination, Envelope),
        tail: &mut Tail,
        arguments: &mut Encoded,
    ) -> Result<(Command, LinkReplyPermit)> {
        let link = self.link(id).ok_or(Error::failed(Failure::LinkClosed))?;
        let ciphertext = Ciphertext::take_from(&mut arguments.store);
        link.decrypt_request(self.shared(), request, ciphertext, tail, arguments)
    }

    pub(crate) fn forget_link(&self, id: LinkId) {
        let link = self.links.lock(self.shared()).accepted.remove(&id);
        drop(link);
    }

    /// Forgets the links to an actor that has stopped.
    pub(crate) fn forget_links_to(&self, actor: ChannelId) {
        self.links.lock(self.shared()).accepted.retain(|_, link| link.actor() != actor);
    }
}

impl ThreadContext {
    /// Forgets a link, once its actor has taken the calls that are already in its mailbox.
    pub(crate) fn unlink(&self, id: LinkId) {
        let runtime = &self.runtime;
        // The marker below ignores the mailbox's capacity, so the host must not get one for each request.
        let Some(link) = runtime.link(id).filter(|link| link.begin_unlink(runtime.shared())) else {
            return;
        };
        let Some(actor) = runtime.actor(link.actor()) else { return runtime.forget_link(id) };
        // If this fails the actor is stopping, and will forget its links when it has stopped.
        if let Ok(position) = self.post_marker(actor.mailbox, Command::Unlink { link: id }) {
            self.announce(runtime.id(), actor.mailbox, position, Fallback::Never);
        }
    }

    /// Does that for every link from a side that has ended.
    pub(crate) fn unlink_side(&self, side: EnclaveId) {
        let next = |after| {
            let links = self.runtime.links.lock(self.runtime.shared());
            let mut rest = links.accepted.range((after, Unbounded));
            rest.find(|(_, link)| link.side == side).map(|(&id, _)| id)
        };
        let ids = core::iter::successors(next(Unbounded), |&last| next(Excluded(last)));
        ids.for_each(|id| self.unlink(id));
    }
}
