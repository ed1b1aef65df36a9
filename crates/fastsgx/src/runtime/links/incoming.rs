//! The handles' links that lead to one actor. They are under its lock.
//!
//! The first call over such a link opens it, so no handshake is needed. That call holds the link's number, from
//! which both ends derive its keys. A caller's numbers rise in the order in which its calls enter the mailbox, so
//! an opening that the host repeats is refused. A handle's next link has the same id, and takes the place of its
//! last, so the host cannot deliver that one's calls late.

use alloc::collections::BTreeMap;
use alloc::sync::Arc;

use fastsgx_queue::ChannelId;

use super::{BySide, LINK_CLOSED};
use crate::link::{Link, LinkReplyPermit};
use crate::protocol::chain::CallChain;
use crate::protocol::command::{Command, Destination};
use crate::protocol::envelope::Envelope;
use crate::protocol::ids::LinkId;
use crate::runtime::side::SideRuntime;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Failure, Result};

#[derive(Default)]
pub(crate) struct IncomingLinks(BySide<SessionLinks>);

struct SessionLinks {
    session: LinkId,
    last_number: u64,
    links: BTreeMap<LinkId, Arc<Link>>,
}

impl IncomingLinks {
    #[inline]
    pub(crate) fn get(&self, side: EnclaveId, id: LinkId) -> Option<&Arc<Link>> {
        self.0.get(side)?.links.get(&id)
    }

    /// Decrypts the first call over a link, which says it came from `side`, and opens that link.
    #[inline(never)]
    pub(crate) fn open(
        &mut self,
        runtime: &SideRuntime,
        (side, id): (EnclaveId, LinkId),
        (mailbox, envelope): (ChannelId, Envelope),
        chain: &mut CallChain,
        arguments: &mut Encoded,
    ) -> Result<(Command, LinkReplyPermit)> {
        let number = arguments.store.pop_word().ok_or(Error::failed(Failure::Altered))?;
        let session = runtime.session_from(side).ok_or(LINK_CLOSED)?;
        let known = self.0.get(side).filter(|known| known.session == session.id);
        if number <= known.map_or(0, |known| known.last_number) {
            return Err(Error::failed(Failure::OutOfOrder));
        }
        let link = session.derive(id, mailbox, number)?;
        // The host can have any number of links opened, and can keep them from being forgotten.
        let link = heap::reserve_to_keep(0).map(|_room| Arc::new(link))?;
        let request = (Destination::Mailbox(mailbox), envelope);
        let decrypted =
            Arc::clone(&link).decrypt_request(runtime.shared(), request, chain, arguments);
        // A call that is too large for the heap leaves its link open for those behind it.
        if link.check().is_ok() {
            self.keep(&session, number, link)?;
        }
        decrypted
    }

    fn keep(&mut self, session: &Link, number: u64, link: Arc<Link>) -> Result<()> {
        if self.0.get(session.side).is_none() {
            let links =
                SessionLinks { session: session.id, last_number: 0, links: BTreeMap::new() };
            self.0.insert(session.side, links)?;
        }
        let known = self.0.get_mut(session.side).ok_or(LINK_CLOSED)?;
        (known.session, known.last_number) = (session.id, number);
        let _room = heap::reserve(0)?;
        known.links.insert(link.id, link);
        Ok(())
    }

    /// Forgets a link that its caller has dropped.
    pub(crate) fn forget(&mut self, side: EnclaveId, id: LinkId) {
        self.0.get_mut(side).map(|known| known.links.remove(&id));
    }

    /// Forgets all that it knows of a session that has been removed.
    pub(super) fn forget_session(&mut self, session: &Link) {
        if self.0.get(session.side).is_some_and(|known| known.session == session.id) {
            self.0.remove(session.side);
        }
    }
}
