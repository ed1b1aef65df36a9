//! What each of a side's handlers and tasks is waiting for.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use core::task::Waker;

use fastsgx_queue::{ChannelId, Ticket};

use crate::lock::Lock;
use crate::privacy::Privacy;
use crate::runtime::executor::handler::HandlerContext;
use crate::runtime::side::SideRuntime;
use crate::runtime::thread::ThreadContext;
use crate::runtime::unfinished::Unfinished;
use crate::{EnclaveId, Error, Result};

/// Tells a call from every other that is awaited: its ticket as a word, or for a local call that word inverted.
/// So no call that the host forges can pass for a local one.
pub(crate) fn call_id<L>(ticket: Ticket, privacy: &Privacy<L>) -> u64 {
    if privacy.is_local() {
        !ticket.raw()
    } else {
        ticket.raw()
    }
}

/// What a wait is for. A `ticket` is a [`call_id`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Awaited {
    /// Room to send `actor` a call.
    Room { actor: ChannelId },
    /// The reply to a call that went to the mailbox of `actor`.
    Call { actor: ChannelId, ticket: u64 },
    /// The end of `actor`.
    Stop { actor: ChannelId },
    /// The reply to a request that passes every mailbox, such as a spawn.
    Reply { ticket: u64 },
    /// The end of the task with this id.
    Task { runner: u64 },
}

pub(super) struct Wait {
    /// No other wait or runner of this side ever has it.
    pub(super) id: u64,
    /// The id of the handler or the task that last polled it.
    pub(super) runner: u64,
    /// Where the awaited thing is.
    pub(super) side: EnclaveId,
    pub(super) awaited: Awaited,
    waker: Waker,
    is_deadlocked: bool,
    /// For a task, has a shutdown wait for the call. A handler does that for as long as it runs.
    _unfinished: Option<Unfinished>,
}

impl Wait {
    /// On the host, even a call to its own actor may be forwarded to another side.
    fn may_lead_out(&self, runtime: &SideRuntime) -> bool {
        self.side != runtime.id()
            || matches!(self.awaited, Awaited::Call { ticket, .. } | Awaited::Reply { ticket } if Ticket::from_raw(ticket).is_some())
    }
}

#[derive(Default)]
pub(crate) struct Waits {
    pub(super) table: Lock<WaitTable>,
    /// How many the table holds.
    count: AtomicUsize,
    last_id: AtomicU64,
}

#[derive(Default)]
pub(super) struct WaitTable {
    pub(super) entries: Vec<Option<Wait>>,
    /// The indexes of the vacant entries. It has the capacity for all of them.
    vacant: Vec<usize>,
    /// How many of the waits may lead to other sides.
    remote: u64,
}

impl Waits {
    #[inline(always)]
    pub(super) fn any(&self) -> bool {
        self.count.load(SeqCst) != 0
    }

    /// An id for a wait or a runner. It is never zero.
    pub(crate) fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, SeqCst) + 1
    }

    pub(super) fn last_id(&self) -> u64 {
        self.last_id.load(SeqCst)
    }
}

impl WaitTable {
    fn vacant_index(&mut self) -> Result<usize> {
        if let Some(index) = self.vacant.pop() {
            return Ok(index);
        }
        let index = self.entries.len();
        let room = self.entries.try_reserve(1).and(self.vacant.try_reserve(index + 1));
        room.map_err(|_| Error::OutOfMemory)?;
        self.entries.push(None);
        Ok(index)
    }

    /// Puts `wait` in an entry, and returns what was there.
    fn replace(&mut self, runtime: &SideRuntime, index: usize, wait: Option<Wait>) -> Option<Wait> {
        let is_remote =
            |wait: &Option<Wait>| wait.as_ref().is_some_and(|it| it.may_lead_out(runtime));
        let remote =
            self.remote + u64::from(is_remote(&wait)) - u64::from(is_remote(&self.entries[index]));
        if core::mem::replace(&mut self.remote, remote) != remote {
            runtime.shared().set_remote_waits(runtime.id().get(), remote);
        }
        let old = core::mem::replace(&mut self.entries[index], wait);
        runtime.deadlock.waits.count.store(self.entries.len() - self.vacant.len(), SeqCst);
        old
    }
}

/// A future's entry in the table of waits, if it has one. Dropping it removes the entry.
#[derive(Default)]
pub(crate) struct WaitEntry(Option<(Arc<SideRuntime>, usize)>);

impl WaitEntry {
    /// Records that the running handler or task awaits something on `side`. Anywhere else this does nothing,
    /// since no actor waits for that code. Returns whether the wait has been chosen to end a deadlock.
    pub(crate) fn record(
        &mut self,
        thread: &ThreadContext,
        (side, awaited): (EnclaveId, Awaited),
        waker: &Waker,
    ) -> Result<bool> {
        let (runtime, waits) = (&thread.runtime, &thread.runtime.deadlock.waits);
        let is_task =
            |handler: &HandlerContext| handler.entry.is_none() && handler.caller.is_none();
        let runner = thread.handler.borrow().as_ref().map(|it| (it.id(waits), is_task(it)));
        if runner.is_none() || self.0.as_ref().is_some_and(|(own, _)| !Arc::ptr_eq(own, runtime)) {
            self.clear();
        }
        let Some((runner, is_task)) = runner else { return Ok(false) };
        let is_for_a_call = !matches!(awaited, Awaited::Task { .. });
        let _unfinished = (is_task && is_for_a_call).then(|| Unfinished::new(&runtime.side));
        let waker = waker.clone();
        let mut table = waits.table.lock(runtime.shared());
        let index = match &self.0 {
            Some((_, index)) => *index,
            None => self.0.insert((Arc::clone(runtime), table.vacant_index()?)).1,
        };
        let same = table.entries[index]
            .as_ref()
            .filter(|old| (old.runner, old.awaited) == (runner, awaited));
        let is_deadlocked = same.is_some_and(|old| old.is_deadlocked);
        let id = same.map_or_else(|| waits.next_id(), |old| old.id);
        let old = table.replace(
            runtime,
            index,
            Some(Wait { id, runner, side, awaited, waker, is_deadlocked, _unfinished }),
        );
        // Dropping a waker may run the user's code.
        drop(table);
        drop(old);
        Ok(is_deadlocked)
    }

    /// Whether the wait has been chosen to end a deadlock.
    pub(crate) fn is_deadlocked(&self) -> bool {
        self.0.as_ref().is_some_and(|(runtime, index)| {
            let table = runtime.deadlock.waits.table.lock(runtime.shared());
            table.entries[*index].as_ref().is_some_and(|wait| wait.is_deadlocked)
        })
    }

    /// The wait is over.
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        if self.0.is_some() {
            self.remove();
        }
    }

    #[inline(never)]
    fn remove(&mut self) {
        let Some((runtime, index)) = self.0.take() else { return };
        let mut table = runtime.deadlock.waits.table.lock(runtime.shared());
        table.vacant.push(index);
        let old = table.replace(&runtime, index, None);
        drop(table);
        drop(old);
    }
}

impl Drop for WaitEntry {
    #[inline(always)]
    fn drop(&mut self) {
        self.clear();
    }
}

impl SideRuntime {
    /// Whether a wait whose id is at most `id` is still going on.
    pub(super) fn has_wait_up_to(&self, id: u64) -> bool {
        self.deadlock
            .waits
            .table
            .lock(self.shared())
            .entries
            .iter()
            .flatten()
            .any(|wait| wait.id <= id)
    }

    /// Whether the wait with this id is for something on this side.
    pub(super) fn is_own_wait(&self, id: u64) -> bool {
        let table = self.deadlock.waits.table.lock(self.shared());
        table.entries.iter().flatten().any(|wait| wait.id == id && wait.side == self.id())
    }

    /// Has the wait with this id fail with `Deadlock`, if it is still going on.
    pub(super) fn fail_wait(&self, id: u64) {
        let mut table = self.deadlock.waits.table.lock(self.shared());
        let Some(wait) = table.entries.iter_mut().flatten().find(|wait| wait.id == id) else {
            return;
        };
        wait.is_deadlocked = true;
        let waker = wait.waker.clone();
        drop(table);
        waker.wake();
    }
}
