//! Host threads that sleep for a reply from an enclave, and waking them in batches.
//!
//! A worker must leave its enclave to wake a caller, so a queue of sleeping callers would cost a transition each.
//! When many are queued, only one in [`BATCH`] asks the worker to wake it. The others join a list in the host's own
//! memory, and to the worker they seem to be polling. Whoever a worker has woken then wakes those in the list whose
//! replies have come.
//!
//! The monitor does the same every millisecond while the list holds anyone, so a reply waits no longer than that, even
//! if no other comes. A thread also looks for itself after [`PATIENCE`], so a waker that stalls only delays it. It
//! then leaves the list if its enclave has stopped answering, and so the monitor goes back to sleep too.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastsgx::__private::backend::queue::{ChannelId, Shared, Ticket, SIDES};
use fastsgx::EnclaveId;
use rustix::thread::futex;

use crate::lock;

const BATCH: u64 = 8;
/// A caller is queued if this many sleep, and as many were answered during its own last sleep. A wait of up to a batch
/// is then small beside its wait in the queue. A quick caller beside others whose calls are long is not queued.
const QUEUED: u64 = 2 * BATCH;
/// How long a thread stays in the list while its enclave answers no sleeper.
const PATIENCE: Duration = Duration::from_millis(100);

thread_local! {
    /// How many other sleepers were answered during this thread's last sleep.
    static ANSWERED_MEANWHILE: Cell<Option<u64>> = const { Cell::new(None) };
}

pub(crate) struct Sleepers {
    sides: Box<[Counts]>,
    list: Mutex<Vec<Listed>>,
}

/// The sleeps for one side's replies. They only guide a choice, so they are relaxed.
#[derive(Default)]
struct Counts {
    begun: AtomicU64,
    ended: AtomicU64,
    /// [`ANSWERED_MEANWHILE`] of the last sleep to end, for a thread that has yet to sleep.
    answered_meanwhile: AtomicU64,
}

struct Listed {
    side: EnclaveId,
    ticket: Ticket,
    /// Its thread's futex. It becomes one as this leaves the list.
    is_woken: Arc<AtomicU32>,
}

impl Default for Sleepers {
    fn default() -> Self {
        Self { sides: (0..SIDES).map(|_| Counts::default()).collect(), list: Mutex::default() }
    }
}

impl Sleepers {
    fn counts(&self, side: EnclaveId) -> &Counts {
        &self.sides[side.get() as usize % SIDES]
    }

    /// Whether any thread sleeps for a reply from `side`.
    pub(crate) fn any_for(&self, side: EnclaveId) -> bool {
        let counts = self.counts(side);
        counts.begun.load(Relaxed) != counts.ended.load(Relaxed)
    }

    /// Runs `sleep`, which asks to be woken and sleeps unless the reply is there. A caller that is queued first
    /// waits in the list, for at most `limit`.
    pub(crate) fn sleep(
        &self,
        shared: &Shared,
        (side, ticket): (EnclaveId, Ticket),
        limit: Option<Duration>,
        sleep: &mut dyn FnMut(),
    ) {
        let counts = self.counts(side);
        let (ended, number) = (counts.ended.load(Relaxed), counts.begun.fetch_add(1, Relaxed));
        let meanwhile = ANSWERED_MEANWHILE.get().unwrap_or(counts.answered_meanwhile.load(Relaxed));
        let is_queued =
            side != EnclaveId::HOST && number.saturating_sub(ended).min(meanwhile) >= QUEUED;
        let joins_list = is_queued && number % BATCH != 0;
        if joins_list {
            self.wait_in_list(shared, (side, ticket), limit);
        }
        sleep();
        let meanwhile = counts.ended.fetch_add(1, Relaxed) - ended;
        ANSWERED_MEANWHILE.set(Some(meanwhile));
        counts.answered_meanwhile.store(meanwhile, Relaxed);
        if !joins_list && self.any_for(side) {
            self.wake_answered(shared);
        }
    }

    fn wait_in_list(
        &self,
        shared: &Shared,
        (side, ticket): (EnclaveId, Ticket),
        limit: Option<Duration>,
    ) {
        let is_woken = Arc::new(AtomicU32::new(0));
        lock(&self.list).push(Listed { side, ticket, is_woken: Arc::clone(&is_woken) });
        // The monitor declares its sleep before it looks at the list, so it either sees this entry or is woken.
        shared.call_monitor();
        let (start, ended) = (Instant::now(), &self.counts(side).ended);
        while !shared.is_answered(ticket) {
            let left = limit.map_or(PATIENCE, |limit| limit.saturating_sub(start.elapsed()));
            let timeout = futex::Timespec::try_from(left.min(PATIENCE)).ok();
            let before = ended.load(Relaxed);
            let _ = futex::wait(&is_woken, futex::Flags::PRIVATE, 0, timeout.as_ref());
            if is_woken.load(Relaxed) != 0 {
                return;
            } else if left <= PATIENCE && limit.is_some() || ended.load(Relaxed) == before {
                break;
            }
        }
        lock(&self.list).retain(|listed| !Arc::ptr_eq(&listed.is_woken, &is_woken));
    }

    /// Wakes each thread in the list that has its reply, or whose wait must fail. Returns whether any is left.
    pub(crate) fn wake_answered(&self, shared: &Shared) -> bool {
        let has_ended = |side: EnclaveId| shared.has_ended(ChannelId::of_side(side.get()));
        let (mut list, mut due) = (lock(&self.list), Vec::new());
        list.retain(|listed| {
            let is_due = shared.is_answered(listed.ticket)
                || has_ended(listed.side)
                || has_ended(EnclaveId::HOST);
            due.extend(is_due.then(|| Arc::clone(&listed.is_woken)));
            !is_due
        });
        let is_any_left = !list.is_empty();
        drop(list);
        for is_woken in due {
            is_woken.store(1, Relaxed);
            let _ = futex::wake(&is_woken, futex::Flags::PRIVATE, 1);
        }
        is_any_left
    }
}
