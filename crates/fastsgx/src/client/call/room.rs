//! Finding room for a call: in the region for its arguments, and in its mailbox.

use alloc::sync::Arc;

use fastsgx_queue::{ChannelId, Deadline, Fault, Payload, Wait, WaitList};

use super::send::{Posted, SendOptions};
use super::{RawCall, Target};
use crate::privacy::Privacy;
use crate::protocol::command::Destination;
use crate::runtime::links::caller::CallerLink;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::wire::Store;
use crate::Result;

/// Room for `len` bytes of arguments. They go straight into the region if their privacy allows that, and it
/// has plenty of room. Otherwise they stay in the heap until they are sent, so that a call which is waiting,
/// or was never sent, keeps no other from going.
#[inline(never)]
pub(super) fn store_for_arguments(
    runtime: &Arc<SideRuntime>,
    privacy: &Privacy<Arc<CallerLink>>,
    len: usize,
) -> Result<Store> {
    let Some(permit) = privacy.permit_for_arguments(runtime.id()) else {
        return Store::private(len);
    };
    ThreadContext::with(runtime, |thread| {
        let spare = thread.port.borrow().spare_payload(len);
        match spare {
            Ok(payload) => Ok(Store::shared(payload, permit)),
            Err(Fault::Exhausted) => Store::private(len).or_else(|error| {
                thread.allocate(len).map(|payload| Store::shared(payload, permit)).or(Err(error))
            }),
            Err(fault) => Err(runtime.explain(fault, runtime.id())),
        }
    })
}

impl Target {
    /// Room in the region for a request that is about to go to `destination`. Fails with `Full` if it
    /// must wait.
    #[inline(never)]
    pub(super) fn allocate(
        self,
        thread: &ThreadContext,
        destination: Destination,
        capacity: usize,
    ) -> Result<Payload> {
        let channel = match destination {
            Destination::Mailbox(mailbox) => mailbox,
            Destination::RunQueue => ChannelId::run_queue(self.side.get()),
        };
        let payload = thread.port.borrow_mut().payload_for(WaitList::payloads(channel), capacity);
        payload.map_err(|fault| self.explain_send(thread, fault))
    }
}

impl RawCall {
    /// Sends a call that has just been refused with `Full`, when its turn comes.
    #[cold]
    #[inline(never)]
    pub(super) fn send_in_turn(
        &mut self,
        thread: &ThreadContext,
        options: SendOptions<'_>,
    ) -> Result<Posted> {
        let (deadline, target) = (options.deadline, self.target);
        let each_try = SendOptions { deadline: &mut Deadline::new(Wait::Never), ..options };
        let sent = thread.retry_in_turn(deadline, || self.try_send(thread, &each_try));
        sent.map_err(|fault| target.explain_send(thread, fault))?
    }
}
