//! The actor's end of a link.

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::sync::Arc;
use core::any::Any;
use core::ops::Bound::{Excluded, Unbounded};
use core::sync::atomic::Ordering::SeqCst;

use fastsgx_queue::{ChannelId, Payload, Source};

use super::text::CipherBuffer;
use super::{
    associated, nonce, serial, Cipher, Destination, Direction, Link, BULK, COUNT_SHIFT, TAG,
};
use crate::protocol::envelope::{CallChain, Envelope, Opcode, MAX_TAIL};
use crate::runtime::executor::runner::with_handler;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Encoded;
use crate::{heap, EnclaveId, Error, Failure, Result};

/// How many links an enclave accepts at once.
pub const MOST_LINKS: usize = 4096;

#[derive(Default)]
pub(crate) struct Links {
    /// A closed one stays, to tell later calls why, until it is dropped or its room is needed.
    accepted: BTreeMap<u32, Arc<Link>>,
    last: u32,
}

/// Accepts a link from `side`, and returns its number; or none, if there is no room for it.
pub fn accept(
    side: EnclaveId,
    cipher: Box<dyn Cipher>,
    peer: Box<dyn Any + Send + Sync>,
) -> Result<Option<u32>> {
    let runtime = &ThreadContext::worker()?.runtime;
    let mut links = runtime.links.lock(runtime.shared());
    if links.accepted.len() >= MOST_LINKS {
        links.accepted.retain(|_, link| link.check().is_ok());
    }
    if links.accepted.len() >= MOST_LINKS || !heap::has_room(0) {
        return Ok(None);
    }
    let mut number = links.last.wrapping_add(1);
    while links.accepted.contains_key(&number) {
        number = number.wrapping_add(1);
    }
    links.last = number;
    links.accepted.insert(number, Arc::new(Link::new(side, number, cipher, peer)));
    Ok(Some(number))
}

/// In a handler or a constructor whose call came over a link, what was verified of its caller.
pub fn peer<T: Any + Clone>() -> Option<T> {
    with_handler(|handler| handler.responder.permit.as_ref()?.link.peer().cloned())
}

impl SideRuntime {
    fn link(&self, number: u64) -> Option<Arc<Link>> {
        self.links.lock(self.shared()).accepted.get(&(number as u32)).cloned()
    }

    pub(crate) fn forget_link(&self, number: u64) {
        let link = self.links.lock(self.shared()).accepted.remove(&(number as u32));
        drop(link);
    }

    /// Forgets the links to an actor that has stopped.
    pub(crate) fn forget_links_to(&self, actor: ChannelId) {
        let mut links = self.links.lock(self.shared());
        links.accepted.retain(|_, link| link.actor.load(SeqCst) != actor.raw());
    }
}

impl ThreadContext {
    /// Forgets a link, once its actor has taken the calls that are already in its mailbox.
    pub(crate) fn unlink(&self, number: u64) {
        let Some(link) = self.runtime.link(number) else { return };
        // A second request must not add a second marker, since markers ignore the mailbox's capacity.
        if core::mem::replace(
            &mut *link.counts[Destination::Agenda as usize].lock(self.runtime.shared()),
            UNLINKED,
        ) == UNLINKED
        {
            return;
        }
        let Some(actor) = self.runtime.actor(ChannelId::from_raw(link.actor.load(SeqCst))) else {
            return self.runtime.forget_link(number);
        };
        let marker = [0, number, Opcode::Unlink.word(0, 0)];
        // If this fails the actor is stopping, and forgets its links when it has.
        let posted = self.port.borrow_mut().force_send(actor.mailbox, marker, Source::Nothing);
        if let Ok(position) = posted {
            self.announce(self.runtime.id(), actor.mailbox, position, false);
        }
    }

    /// Does that for every link from a side that has ended.
    pub(crate) fn unlink_side(&self, side: EnclaveId) {
        let next = |after| {
            let links = self.runtime.links.lock(self.runtime.shared());
            let mut rest = links.accepted.range((after, Unbounded));
            rest.find(|(_, link)| link.side == side).map(|(&number, _)| number)
        };
        let numbers = core::iter::successors(next(Unbounded), |&last| next(Excluded(last)));
        numbers.for_each(|number| self.unlink(number.into()));
    }
}

/// The run queue's count of a link that is being forgotten. No request ever has it.
const UNLINKED: u64 = u64::MAX >> 2;

/// The proof that a call came over a link, and the right to encrypt one reply to it. If it is dropped
/// unused the call has failed, and the link closes.
pub(crate) struct LinkReplyPermit {
    link: Arc<Link>,
    serial: u64,
    /// For a stop, how many calls were sent to the mailbox before it.
    awaits: Option<u64>,
    settled: bool,
}

impl Drop for LinkReplyPermit {
    fn drop(&mut self) {
        if !self.settled {
            self.link.close(Failure::LinkClosed);
        }
    }
}

/// Checks and decrypts the next request from `mailbox`, or else from the run queue. Its tail has been taken
/// off. Returns its subject.
pub(crate) fn open(
    thread: &ThreadContext,
    mailbox: Option<ChannelId>,
    envelope: Envelope,
    arguments: &mut Encoded,
    tail: &CallChain,
) -> Result<(u64, LinkReplyPermit)> {
    let word = envelope.0.word;
    let link = thread.runtime.link(word).ok_or(Error::failed(Failure::LinkClosed))?;
    let mut permit = LinkReplyPermit { link, serial: 0, awaits: None, settled: false };
    // Before the count moves, or the link's own actor could meanwhile run the call after this one.
    mailbox.into_iter().try_for_each(|mailbox| permit.check_actor(mailbox))?;
    let (link, destination) = (&*permit.link, Destination::of(mailbox));
    let mut text = CipherBuffer::EMPTY;
    text.take(&mut arguments.store)?;
    let tag = text.pop().ok_or_else(|| link.close(Failure::Altered))?;
    text.push(envelope.subject().to_le_bytes());

    let mut count = link.counts[destination as usize].lock(thread.runtime.shared());
    link.check()?;
    if word >> COUNT_SHIFT != u64::from(*count as u16) {
        return Err(link.close(Failure::OutOfOrder));
    }
    let (serial, mut bytes) = (serial(*count, destination, envelope.ticket()), [0; 8 * MAX_TAIL]);
    let associated = associated(tail, &mut bytes);
    if !link.cipher.decrypt(Direction::Request, nonce(word, serial), associated, text.bytes(), &tag)
    {
        return Err(link.close(Failure::Altered));
    }
    *count += 1;
    drop(count);

    let subject = text.pop().map_or(0, u64::from_le_bytes);
    if envelope.opcode() == Some(Opcode::Stop) {
        permit.awaits = text.pop().map(u64::from_le_bytes);
    }
    let head_len =
        (word & BULK != 0).then(|| text.pop().map_or(u32::MAX, u32::from_le_bytes) as usize);
    arguments.head_len = head_len.unwrap_or(text.bytes().len());
    text.put_back(&mut arguments.store);
    permit.serial = serial;
    Ok((subject, permit))
}

impl LinkReplyPermit {
    /// Ties the link to the actor that its first request has spawned or found.
    pub(crate) fn bind(&self, actor: ChannelId) -> Result<()> {
        let bound = self.link.actor.compare_exchange(0, actor.raw(), SeqCst, SeqCst);
        bound.map(drop).map_err(|_| Error::failed(Failure::Misused))
    }

    /// Fails if the host has brought the call to an actor that is not the link's.
    pub(crate) fn check_actor(&self, actor: ChannelId) -> Result<()> {
        match self.link.actor.load(SeqCst) == actor.raw() {
            true => Ok(()),
            false => Err(self.link.close(Failure::Altered)),
        }
    }

    /// Fails if the link has closed since the call came.
    pub(crate) fn check(&self) -> Result<()> {
        self.link.check()
    }

    /// The call has succeeded, and wants no reply.
    pub(crate) fn settle(mut self) {
        self.settled = true;
    }

    #[inline(always)]
    pub(crate) fn encrypt_reply(
        self,
        thread: &ThreadContext,
        result: &mut Encoded,
        payload: &mut Payload,
    ) -> Result<()> {
        if let Some(sent) = self.awaits {
            self.link.check()?;
            if *self.link.counts[Destination::Mailbox as usize].lock(thread.runtime.shared()) < sent
            {
                return Err(self.link.close(Failure::OutOfOrder));
            }
        }
        thread.make_room(payload, result.store.len() + TAG)?;
        let mut text = CipherBuffer::EMPTY;
        text.take(&mut result.store)?;
        let nonce = nonce(result.head_len as u64, self.serial);
        let tag = self.link.cipher.encrypt(Direction::Reply, nonce, &[], text.bytes());

        text.write(tag, &[], payload).map_err(|_| Error::failed(Failure::Unencodable))?;
        self.settle();
        Ok(())
    }
}
